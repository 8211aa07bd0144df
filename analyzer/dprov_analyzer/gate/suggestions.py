"""Settings under which goldens would fail each other less often."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Final

from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.features.arguments.comparing import CHANGED
from dprov_analyzer.features.arguments.family import ARGUMENTS
from dprov_analyzer.features.arguments.leaves import Type, is_named
from dprov_analyzer.features.steps import STEPS
from dprov_otel.vocabulary import Priority

# Lowering every step that is ever skipped would quiet the gate by leaving it nothing to judge.
_MAX_LOWERED: Final = 3
# A step or an argument is worth checking if the goldens agree on it in more than this share of cases.
_AGREEING_SHARE: Final = 1 / 3


def suggest(cases: Sequence[GoldenRows], policy: Policy) -> dict[str, StepPolicy]:
    """Suggest settings for the noisiest steps first, but none for an effect."""
    noise = Counter[str]()
    for rows in cases:
        noise.update({signal.subject: round(sum(found.scores)) for signal, found in rows.variation.items()})
    calls = [call for rows in cases for reading in rows.readings for call in reading.calls]
    eligible = {call.key for call in calls} - {call.key for call in calls if call.is_effect}
    renamed = {pair for rows in cases for pair in _alternatives(rows) if eligible.issuperset(pair)}
    aliases, fields = _aliases(renamed, policy), _noisy_fields(cases)
    noise.update(fields.keys())
    names = [name for name, _ in noise.most_common() if name in eligible]
    incidental = _incidental(cases).difference(*renamed)
    lowered = [name for name in names if name in incidental][:_MAX_LOWERED]
    found = {
        name: StepPolicy(priority=Priority.STRUCTURAL)
        if name in lowered
        else StepPolicy(aliases=aliases.get(name, ()), ignore_arguments=fields.get(name, ()))
        for name in names
    }
    return {name: settings for name, settings in found.items() if settings != StepPolicy()}


def with_suggestions(policy: Policy, suggestions: dict[str, StepPolicy]) -> Policy:
    steps = dict(policy.steps)
    for name, suggested in suggestions.items():
        old = steps.get(name, StepPolicy())
        steps[name] = replace(suggested.over(old), aliases=suggested.aliases + old.aliases)
    return Policy(steps, policy.only_state_changing)


def _alternatives(rows: GoldenRows) -> Iterator[tuple[str, str]]:
    """Find pairs of steps that get the same arguments, and that no golden takes both of."""
    tables = [row[ARGUMENTS] for row in rows.rows]
    optional = {
        key: table[key] for table in tables for key in table if not all(key in other for other in tables)
    }
    for name, other in combinations(sorted(optional), 2):
        is_alike = optional[name].known and optional[name] == optional[other]
        if is_alike and not any(name in table and other in table for table in tables):
            yield name, other


def _aliases(renamed: set[tuple[str, str]], policy: Policy) -> dict[str, tuple[str, ...]]:
    """Turn renames into aliases. Skip an alias that is taken already, or that has aliases of its own."""
    found: dict[str, tuple[str, ...]] = {}
    claimed: set[str] = set()
    for name, alias in sorted(renamed):
        if not (claimed & {name, alias} or policy.of(alias).aliases):
            found[name] = (*found.get(name, ()), alias)
            claimed.add(alias)
    return found


def varying_fields(rows: GoldenRows) -> dict[str, set[str]]:
    """Find, for each step, the fields in which its goldens make different choices."""
    found: dict[str, set[str]] = {}
    for signal in rows.variation:
        if signal.kind is CHANGED:
            found.setdefault(signal.subject, set()).add(signal.detail)
    for call in (call for reading in rows.readings for call in reading.calls):
        for leaf in call.leaves or ():
            if not leaf.key and leaf.type not in (Type.TEXT, Type.FRESH):
                found.setdefault(call.key, set()).add(leaf.field or "argument")
    return found


def _noisy_fields(cases: Sequence[GoldenRows]) -> dict[str, tuple[str, ...]]:
    """Find, for each step, the arguments that vary in most cases, as a request's id does."""
    compared, varied = Counter[str](), Counter[tuple[str, str]]()
    for rows in cases:
        holders = Counter(
            key for row in rows.rows for key, arguments in row[ARGUMENTS].items() if arguments.known
        )
        compared.update(key for key, count in holders.items() if count > 1)
        varied.update(
            (key, field)
            for key, fields in varying_fields(rows).items()
            for field in fields
            if not is_named(field, rows.policy.of(key).ignore_arguments)
        )
    found: dict[str, tuple[str, ...]] = {}
    for (key, field), count in sorted(varied.items()):
        if compared[key] - count <= compared[key] * _AGREEING_SHARE:
            found[key] = (*found.get(key, ()), "*" if field == "argument" else field)
    return found


def _incidental(cases: Sequence[GoldenRows]) -> set[str]:
    """Find the steps that most cases can do without. A golden that did nothing does not show that."""
    taken, required = Counter[str](), Counter[str]()
    for rows in cases:
        steps = ({key for key, tally in row[STEPS].items() if key and tally.is_critical} for row in rows.rows)
        active = list(filter(None, steps))
        for key in set().union(*active):
            taken[key] += 1
            required[key] += all(key in keys for keys in active)
    return {key for key, count in taken.items() if required[key] <= count * _AGREEING_SHARE}
