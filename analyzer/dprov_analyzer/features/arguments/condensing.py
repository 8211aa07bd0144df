"""Reduce the goldens' arguments to what they agree on, and to the choices that recur among them.

What is new in each run gives way to a leaf with no key, so a baseline is the same when an unchanged agent
is recorded again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.features.arguments.actions import FLAGS
from dprov_analyzer.features.arguments.cut_off import CUT
from dprov_analyzer.features.arguments.defaults import default_key
from dprov_analyzer.features.arguments.leaves import (
    HAS_CREDENTIAL,
    Leaf,
    Type,
    is_named,
    key_of,
    tables_around,
)
from dprov_analyzer.features.arguments.run_date import AS_OF
from dprov_analyzer.features.arguments.sources import SOURCE
from dprov_analyzer.features.arguments.tokens import Tokens
from dprov_analyzer.features.calls import Call, leaves_of
from dprov_analyzer.features.digests import canonical

# A field with more values than this holds data, not choices.
_MAX_CHOICES: Final = 50


def condense_calls(goldens: Sequence[Sequence[Call]]) -> None:
    """Rewrite the leaves and defaults of one step's calls, given for each golden that has any."""
    every = [call for calls in goldens for call in calls]
    defaults = _drop_defaults(every)
    for call in every:
        call.defaults = defaults
    if len(goldens) == 1:
        for call in every:
            # One golden's time stamp is kept as a digest, which its aliases would give away.
            call.leaves = tuple(
                replace(leaf, aliases=()) if leaf.type is Type.FRESH else leaf for leaf in call.leaves or ()
            )
        return
    # By field, each golden's leaves.
    fields: defaultdict[str, list[list[Leaf]]] = defaultdict(lambda: [[] for _ in goldens])
    for index, calls in enumerate(goldens):
        for leaf in leaves_of(calls):
            fields[leaf.field][index].append(leaf)
    rewritten: dict[int, Leaf] = {}
    for field, leaves in fields.items():
        is_required = is_named(field, every[0].policy.require_arguments)
        is_kept = is_required or field == CUT or (field == FLAGS and bool(every[0].tool))
        rewritten.update(_condensed(leaves, is_kept=is_kept))
    tables = _keyed_by_data(fields, len(goldens))
    for call in every:
        condensed = (_collapsed(rewritten[id(leaf)], tables) for leaf in call.leaves or ())
        call.leaves = tuple(_without_repeats(condensed))


def _drop_defaults(calls: Sequence[Call]) -> dict[str, str]:
    """Leave out each default that some call leaves out, and return those defaults."""
    # A long history can cost a span its list of tools.
    declared = dict(sorted({item for call in calls for item in call.defaults.items()}, reverse=True))
    if not declared:
        return {}
    holders = Counter(field for call in calls for field in {leaf.field for leaf in call.leaves or ()})
    defaults = {field: key for field, key in sorted(declared.items()) if holders[field] < len(calls)}
    for call in calls:
        call.leaves = without_defaults(call.leaves or (), defaults)
    return defaults


def without_defaults(leaves: Sequence[Leaf], defaults: dict[str, str]) -> tuple[Leaf, ...]:
    if not defaults:
        return tuple(leaves)
    places: dict[tuple[str | int, ...], list[Leaf]] = {}
    for leaf in leaves:
        if leaf.field in defaults and leaf.value is not None:
            is_item = isinstance(leaf.path[-1], int)
            places.setdefault(leaf.path[:-1] if is_item else leaf.path, []).append(leaf)
    spelled_out = {
        id(leaf)
        for own in places.values()
        if default_key([leaf.value for leaf in own]) == defaults[own[0].field]
        for leaf in own
    }
    return tuple(leaf for leaf in leaves if id(leaf) not in spelled_out)


def _condensed(goldens: Sequence[Sequence[Leaf]], *, is_kept: bool) -> Iterator[tuple[int, Leaf]]:
    """Yield `(id(leaf), its replacement)` for the leaves of one field. `is_kept` keeps every value."""
    every = sorted(
        (leaf for leaves in goldens for leaf in leaves), key=lambda leaf: (not leaf.aliases, leaf.key)
    )
    tokens, alike = Tokens(every), dict[int, list[Leaf]]()
    token_of = {id(leaf): tokens.of(leaf) for leaf in every}
    for leaf in every:
        alike.setdefault(token_of[id(leaf)], []).append(leaf)
    held = [{token_of[id(leaf)] for leaf in leaves} for leaves in goldens if leaves]
    counts = Counter(token for own in held for token in own)
    is_agreed = all(count == len(goldens) for count in counts.values())
    # Goldens share a time when they ran together, and so will the next runs.
    is_transient = any(_changes_over_time(leaf) for leaf in every)
    # Where most goldens have a value of their own, as with a request's id, a new one says nothing.
    has_own = sum(any(counts[token] == 1 for token in own) for own in held)
    is_closed = 2 * has_own <= len(held) and len(counts) <= _MAX_CHOICES and not is_transient
    facts = set.intersection(*({fact for leaf in leaves for fact in leaf.facts} for leaves in goldens))
    for token, leaves in alike.items():
        is_shared = counts[token] == len(goldens) and not _changes_over_time(leaves[0])
        usual = _usual(leaves) if is_kept or is_agreed or is_closed or is_shared else None
        for leaf in leaves:
            own_facts = tuple(fact for fact in leaf.facts if fact in facts or fact == HAS_CREDENTIAL)
            if usual:
                yield id(leaf), replace(usual, path=leaf.path, facts=own_facts)
            else:
                type_ = Type.TEXT if leaf.type is Type.NAME else leaf.type
                template = leaf.template if type_ is Type.FRESH else ""
                yield id(leaf), Leaf(leaf.path, leaf.field, type_, "", None, (), template, own_facts)


def _changes_over_time(leaf: Leaf) -> bool:
    is_date = bool(leaf.aliases) and not leaf.aliases[0].startswith(SOURCE)
    return is_date or leaf.type in (Type.TEXT, Type.FRESH)


def _usual(leaves: Sequence[Leaf]) -> Leaf:
    """Pick one spelling for leaves that are the same value, with the aliases that they all have."""
    first = min(leaves, key=lambda leaf: (leaf.type is not Type.NUMBER, canonical(leaf.value)))
    aliases = tuple(alias for alias in first.aliases if all(alias in leaf.aliases for leaf in leaves))
    if aliases[1:] and AS_OF not in aliases[-1]:
        # The goldens are equally far from their own dates, so any of them may say when it ran.
        aliases += tuple(alias for alias in first.aliases if AS_OF in alias)
    if aliases and any(leaf.key != first.key for leaf in leaves):
        return Leaf(first.path, first.field, Type.IDENTIFIER, key_of(aliases[0]), aliases[0], aliases[1:])
    return replace(first, aliases=aliases, origin=None)


def _keyed_by_data(fields: dict[str, list[list[Leaf]]], goldens: int) -> set[str]:
    """Find the tables in which no field is in every golden, and each golden has a field of its own."""
    owners: dict[str, set[int]] = {}
    steady = set()
    for field, leaves in fields.items():
        holders = [index for index, own in enumerate(leaves) if own]
        for table in tables_around(field):
            if len(holders) == goldens:
                steady.add(table)
            elif len(holders) == 1:
                owners.setdefault(table, set()).update(holders)
    return {table for table, indexes in owners.items() if len(indexes) == goldens} - steady


def _collapsed(leaf: Leaf, tables: set[str]) -> Leaf:
    """Replace a leaf inside one of these tables by the table as a whole."""
    table = next((name for name in tables_around(leaf.field) if name in tables), None) if tables else None
    if table is None:
        return leaf
    keys = [index for index, key in enumerate(leaf.path) if isinstance(key, str)]
    return Leaf(leaf.path[: keys[min(table.count("."), len(keys) - 1)] + 1], table, Type.ANY, "")


def _without_repeats(leaves: Iterator[Leaf]) -> Iterator[Leaf]:
    """Keep one leaf for all of a list's values that vary, since such a list may vary in length."""
    seen = set()
    for leaf in leaves:
        identity = leaf.field, leaf.type, leaf.template, leaf.facts
        if leaf.key or identity not in seen:
            yield leaf
        if not leaf.key:
            seen.add(identity)
