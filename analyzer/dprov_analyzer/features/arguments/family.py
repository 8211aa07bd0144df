"""Compare the arguments of a step's calls with the goldens', field by field."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice, pairwise
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.compare.findings import Affects
from dprov_analyzer.features.arguments.comparing import ENOUGH_GOLDENS, ActionFieldCheck, FieldCheck, Values
from dprov_analyzer.features.arguments.condensing import without_defaults
from dprov_analyzer.features.arguments.cut_off import CUT
from dprov_analyzer.features.arguments.leaves import Leaf, Type, is_named, tables_around
from dprov_analyzer.features.arguments.traits import argument_traits
from dprov_analyzer.features.calls import Call, leaves_of
from dprov_analyzer.features.model import Cell, Difference, Doubt, Feature, Trait, Unchecked
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.reading import Reading
from dprov_otel.dialects.switches import content_switch

# Of a step that differs in more fields than this, only the most severe are reported.
_MAX_DIFFERENCES: Final = 20
_WORDING: Final = (Type.TEXT, Type.NAME, Type.FRESH)


class Arguments:
    """One step's calls in one run, without failed attempts. `known` are those with captured arguments."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.known = [call for call in calls if call.leaves is not None]

    @cached_property
    def _identity(self) -> list[object]:
        def identity(leaf: Leaf) -> object:
            return leaf.field, len(leaf.path), leaf.key, leaf.aliases, leaf.template, leaf.facts

        return [call.leaves and list(map(identity, call.leaves)) for call in self.calls]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arguments) and self._identity == other._identity

    __hash__ = None  # type: ignore[assignment]

    @cached_property
    def cut(self) -> list[Call]:
        """The calls whose arguments a length limit cut off."""
        return [call for call in self.known if any(leaf.field == CUT for leaf in call.leaves or ())]


def is_compared(call: Call) -> bool:
    return not (call.is_failed and call.is_optional)


def _read(reading: Reading) -> dict[str, Arguments]:
    found = {key: list(filter(is_compared, calls)) for key, calls in reading.by_subject.items()}
    return {key: Arguments(calls) for key, calls in found.items() if calls}


def _compare(cell: Cell[Arguments]) -> Iterator[Difference | Doubt]:
    if cell.edit.unchecked:
        return
    if cell.reading and (doubt := _doubt(cell, cell.reading)):
        yield Doubt(doubt)
    goldens = [arguments for arguments in cell.goldens if arguments.known]
    if not (goldens and cell.value.known) or cell.value in goldens:
        return
    checks = list(_field_checks(cell, goldens))
    found = list(filter(None, (check.difference() for check in checks)))
    found.sort(key=lambda difference: difference.severity is not None)
    if not (found and found[0].severity is None):
        found[:0] = islice(_whole_calls(cell, goldens, checks), 1)
    yield from found[:_MAX_DIFFERENCES]


def _field_checks(cell: Cell[Arguments], goldens: Sequence[Arguments]) -> Iterator[FieldCheck]:
    sides = [cell.value, *goldens]
    first = cell.value.known[0]
    policy = first.policy
    defaults = dict(first.defaults)
    for call in (arguments.known[0] for arguments in goldens):
        # A field that every golden spells out has no default among theirs.
        defaults |= call.defaults
    fields = _by_field(sides, defaults)
    known = [leaf for arguments in goldens for leaf in leaves_of(arguments.known)]
    free = {leaf.field for leaf in known if leaf.type is Type.ANY} | set(cell.edit.ignore)
    # Goldens of an older file may hold as prose what is now read as a table.
    prose = {leaf.field for leaf in known if leaf.type is Type.TEXT}
    # Of a call that was cut off, only the keys before the cut are known.
    seen = [{leaf.path[:1] for leaf in call.leaves or ()} for side in sides for call in side.cut]
    # An alias may name its arguments differently.
    is_renamed = all(first.step.name != call.step.name for call in goldens[0].known)
    is_effect = any(call.is_effect for side in sides for call in side.known)
    # A graph node is given the whole state, ids and all, so it can be strict only by argument.
    is_node = first.step.origin == "node"
    is_strict = bool(policy.state_changing) and not (is_node or first.tool or first.has_actions)
    check = ActionFieldCheck if first.tool else FieldCheck
    for field, (now, *before) in fields.items():
        is_required = is_named(field, policy.require_arguments)
        around = ["", *tables_around(field)] if field else []
        top = next(leaf.path[:1] for values in (now, *before) for leaf in values.leaves)
        if (
            field == CUT
            or (not is_required and is_named(field, policy.ignore_arguments))
            or not free.isdisjoint((field, *around))
            or not prose.isdisjoint(around)
            or any(top not in keys for keys in seen)
            or (is_renamed and not (now.leaves and any(values.leaves for values in before)))
            or (is_node and not is_required)
        ):
            continue
        yield check(
            field,
            now,
            before,
            cell.reading,
            is_effect=is_effect,
            is_strict=is_strict or is_required,
            is_required=is_required,
        )


def _by_field(sides: Sequence[Arguments], defaults: dict[str, str]) -> dict[str, list[Values]]:
    """Gather each field's values on every side, without the defaults that are spelled out."""
    # Some instrumentations drop the name of a sole argument.
    names = {leaf.field for side in sides for leaf in leaves_of(side.known)} - {""}
    sole = names.pop() if len(names) == 1 else ""
    given: defaultdict[str, list[list[tuple[Call, list[Leaf]]]]] = defaultdict(lambda: [[] for _ in sides])
    for index, side in enumerate(sides):
        for call in side.known:
            own: dict[str, list[Leaf]] = {}
            for leaf in without_defaults(call.leaves or (), defaults):
                leaf = replace(leaf, path=(sole, *leaf.path), field=sole) if sole and not leaf.field else leaf
                own.setdefault(leaf.field, []).append(leaf)
            for field, leaves in own.items():
                given[field][index].append((call, leaves))
    return {
        field: [Values(side.known, own) for side, own in zip(sides, given[field], strict=True)]
        for field in sorted(given)
    }


def _whole_calls(
    cell: Cell[Arguments], goldens: Sequence[Arguments], checks: Sequence[FieldCheck]
) -> Iterator[Difference]:
    """Find right values in the wrong calls, and calls of a tool that changes state in another order."""
    now = cell.value.known
    if len(now) < 2 or (now[0].tool and not now[0].is_effect):
        return
    agreed = {check.field: check for check in checks if check.is_agreed and check.tells_calls_apart}

    def leaves_in(call: Call, field: str) -> list[Leaf]:
        return [leaf for leaf in call.leaves or () if leaf.field == field]

    def signatures(calls: Sequence[Call]) -> dict[tuple[object, ...], Call]:
        """Map each distinct combination of the agreed fields' values to its first call."""
        found: dict[tuple[object, ...], Call] = {}
        for call in reversed(calls):
            fields = {leaf.field for leaf in call.leaves or ()} & (agreed.keys() - call.defaults.keys())
            if values := [
                (field, agreed[field].tokens_of(leaves_in(call, field))) for field in sorted(fields)
            ]:
                found[tuple(values)] = call
        return found

    made, known = signatures(now), [signatures(arguments.known) for arguments in goldens]
    new = [key for key in made if all(key not in calls for calls in known)]
    lost = [key for key in known[0] if key not in made and all(key in calls for calls in known)]
    if new and lost:
        call, old = made[new[-1]], known[0][max(lost, key=lambda key: len({*key} & {*new[-1]}))]
        for field, check in agreed.items():
            before, after = leaves_in(old, field), leaves_in(call, field)
            if check.tokens_of(before) != check.tokens_of(after):
                yield check.report(call, check.changes(before, after))
    elif now[0].policy.state_changing and not now[0].tool:
        in_order = sorted(made.items(), key=lambda item: item[1].step.seq)
        for (first, call), (second, other) in pairwise(in_order):
            was_after = all(
                first in calls and second in calls and calls[second].step.precedes(calls[first].step)
                for calls in known
            )
            if was_after and call.step.precedes(other.step):
                says, seq = f"{call.step.name} now comes before another of its calls", call.step.seq
                yield Difference(REORDERED, call.key, says, call.key, seq=seq, affects=Affects.OUTCOME)


def capture_advice(reading: Reading) -> str:
    return f"switch content capture on: see {content_switch(span.scope.name for span in reading.run.spans)}"


def _doubt(cell: Cell[Arguments], reading: Reading) -> str:
    """Say which arguments that matter cannot be seen, if any."""
    now, first = cell.value, cell.value.calls[0]
    name, policy = first.step.name, first.policy
    were_known = any(arguments.known for arguments in cell.goldens)
    is_wanted = policy.require_arguments or (policy.state_changing and were_known)
    if is_wanted and len(now.known) < len(now.calls):
        return f"the arguments of {name} were not captured in the candidate; {capture_advice(reading)}"
    if policy.require_arguments:
        # A baseline keeps the values that vary only of the fields that were required when it was written.
        known = leaves_of(call for arguments in cell.goldens for call in arguments.known)
        dropped = (leaf.field for leaf in known if not leaf.key and leaf.type is not Type.ANY)
        if not were_known or any(is_named(field, policy.require_arguments) for field in dropped):
            lack = f"the goldens lack the arguments of {name} that the settings require"
            return f"{lack}; write the baselines again"
    for side, one, other in (("the candidate", now, cell.goldens[0]), ("the goldens", cell.goldens[0], now)):
        if any(_hides_what_matters(call, other) for call in one.cut):
            return (
                f"the arguments of {name} are cut off in {side}; raise or unset "
                "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT, "
                "or the limit of your instrumentation or collector"
            )
    return ""


def _hides_what_matters(cut: Call, other: Arguments) -> bool:
    """Whether the part of a call that was cut off may hold an argument that is compared."""
    policy, leaves = cut.policy, cut.leaves or ()
    is_judged = cut.is_critical and cut.is_choice and "*" not in policy.ignore_arguments
    if not (is_judged or policy.require_arguments):
        return False
    seen = {leaf.field.partition(".")[0] for leaf in leaves}
    required = (pattern.partition(".")[0] for pattern in policy.require_arguments)
    lost = (leaf for leaf in leaves_of(other.known) if leaf.field.partition(".")[0] not in seen)
    return (
        any(leaf.field == CUT and leaf.value for leaf in leaves)
        or bool(policy.state_changing)
        or not all(any(fnmatchcase(key, pattern) for key in seen) for pattern in required)
        or any(
            leaf.type not in _WORDING and not is_named(leaf.field, policy.ignore_arguments) for leaf in lost
        )
    )


def _unchecked(subject: str, goldens: Sequence[Arguments]) -> Iterator[Unchecked]:
    calls = [call for arguments in goldens for call in arguments.calls if call.is_critical and call.is_choice]
    if not calls or calls[0].step.role not in ("tool", "action", "retrieval"):
        return
    is_effect, policy = calls[0].is_effect, calls[0].policy
    if all(call.leaves is None for call in calls):
        yield Unchecked("argument", subject, "", "switch content capture on", is_effect)
    fields: dict[str, list[Leaf]] = {}
    for leaf in leaves_of(calls):
        fields.setdefault(leaf.field, []).append(leaf)
    # The types whose values are not compared.
    free: tuple[Type, ...] = _WORDING
    if is_effect:
        free = (Type.TEXT,) if len(goldens) >= ENOUGH_GOLDENS else (Type.TEXT, Type.FRESH)
    for field, leaves in sorted(fields.items()):
        if is_named(field, policy.require_arguments):
            continue
        if is_named(field, policy.ignore_arguments):
            remedy = "take it out of `ignore_arguments`"
        elif any(
            leaf.facts or (leaf.key and (leaf.type not in free or policy.state_changing)) for leaf in leaves
        ):
            continue
        elif all(leaf.key for leaf in leaves):
            remedy = "list it in `require_arguments`"
        else:
            remedy = "the goldens differ in it, so add a `query` rule on it"
        yield Unchecked("argument", subject, field, remedy, is_effect)


def _traits(subject: str, arguments: Arguments) -> Iterator[Trait] | None:
    return argument_traits(subject, arguments.known) if arguments.known and not arguments.cut else None


ARGUMENTS: Final = Feature("arguments", _read, _compare, unchecked=_unchecked, traits=_traits)
