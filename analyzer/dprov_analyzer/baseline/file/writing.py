"""Turn a baseline that was learned from runs into the tables of its file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import msgspec
from msgspec.structs import replace

from dprov_analyzer.baseline.file.document import (
    ArgumentNotes,
    Document,
    PathTable,
    StepTable,
    field_counts,
    learned_tables,
    with_edit,
)
from dprov_analyzer.baseline.file.outline import calls_in, lines_of, renumbered, usual_number
from dprov_analyzer.baseline.file.values import is_plain, written
from dprov_analyzer.baseline.model import VERSION, Baseline, Golden
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.arguments.family import ARGUMENTS
from dprov_analyzer.features.arguments.leaves import tables_around
from dprov_analyzer.features.arguments.sources import SOURCE
from dprov_analyzer.features.calls import Call
from dprov_analyzer.features.digests import Hidden, canonical
from dprov_analyzer.features.model import NO_EDIT, Edit
from dprov_otel.dialects.values import as_text
from dprov_otel.sharing import redact_text


def tables_of(baseline: Baseline, policy: Policy, *, with_text: bool) -> dict[str, Any]:
    """Turn a baseline into TOML tables. `with_text` adds facts, one answer and the prompts as text."""
    arguments = _ArgumentLists(baseline.edits)
    goldens = [
        [_named(call, policy) for call in renumbered(golden.run, golden.calls)] for golden in baseline.goldens
    ]
    for call in chain(*goldens):
        arguments.add(call)
    # The goldens of each distinct path, which is whether the run failed and the lines of its steps.
    paths: dict[tuple[bool, tuple[str, ...]], list[Golden]] = {}
    for golden, calls in zip(baseline.goldens, goldens, strict=True):
        lines = tuple(lines_of(calls, arguments.numbers(calls)))
        paths.setdefault((golden.run.failed, lines), []).append(golden)
    learned = learned_tables([calls_in(lines, arguments.listed) for _, lines in paths], baseline.lens)
    steps = {
        key: with_edit(
            replace(learned.get(key, StepTable()), arguments=arguments.listed.get(key, [])),
            baseline.edits.get(key),
        )
        for key in dict.fromkeys((*learned, *arguments.listed, *baseline.edits))
    }

    # Equal facts may be spelled in several ways, and are written in the first.
    spellings: dict[Hidden, str] = {}

    def spelled(hidden: Hidden) -> str:
        is_shown = with_text and redact_text(hidden.text) == hidden.text
        return spellings.setdefault(hidden, hidden.written(with_text=is_shown))

    values = [golden.values for golden in chain(*paths.values())]
    observed, by_golden = _columns(msgspec.to_builtins(values, enc_hook=spelled))
    answer = as_text(baseline.answers[0]) if with_text and baseline.answers else ""
    document = Document(
        version=VERSION,
        context=baseline.context,
        strict=baseline.strict,
        features=tuple(values[0]),
        answer=tuple(redact_text(answer).splitlines()),
        paths=[
            PathTable(runs=len(takers), failed=failed, steps=list(lines))
            for (failed, lines), takers in paths.items()
        ],
        steps=steps,
        observed=({ARGUMENTS.name: notes} if (notes := arguments.notes()) else {}) | observed,
        by_golden=by_golden,
        setups={agent: replace(setup, prompt="") for agent, setup in baseline.setups.items()},
        usage=baseline.usage,
    )
    tables: dict[str, Any] = msgspec.to_builtins(document)
    for agent, setup in baseline.setups.items():
        if with_text and setup.prompt:
            tables["setups"][agent]["prompt"] = redact_text(setup.prompt).split("\n")
    return tables


def _named(call: Call, policy: Policy) -> Call:
    """Write a step under the name that its alias stands for."""
    name = call.key if call.tool else policy.name_of(call.step.name)
    return replace(call, step=replace(call.step, name=name))


def _columns(goldens: Sequence[dict[str, dict[str, Any]]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split the goldens' values into `observed`, which all have, and `by_golden`."""
    observed: dict[str, Any] = {}
    by_golden: dict[str, Any] = {}
    for name in goldens[0]:
        for subject in sorted({subject for values in goldens for subject in values[name]}):
            holders: dict[bytes, tuple[Any, list[str]]] = {}
            for number, values in enumerate(goldens, 1):
                if (value := values[name].get(subject)) is not None:
                    holders.setdefault(canonical(value), (value, []))[1].append(str(number))
            (first, numbers), *_ = holders.values()
            if len(numbers) == len(goldens):
                observed.setdefault(name, {})[subject] = first
            else:
                by_golden.setdefault(name, {})[subject] = {
                    " ".join(numbers): value for value, numbers in holders.values()
                }
    return observed, by_golden


class _ArgumentLists:
    """The distinct arguments of each step, which the paths refer to by number."""

    def __init__(self, edits: Mapping[str, Edit]) -> None:
        self._edits = edits
        self.listed: dict[str, list[Any]] = {}
        self._numbers: dict[tuple[str, bytes], int] = {}
        self._aliases: dict[str, dict[str, tuple[str, ...]]] = {}
        self._defaults: dict[str, dict[str, str]] = {}

    def add(self, call: Call) -> None:
        """Replace a call's arguments by their spelling in the file, and list them if they are new."""
        if call.leaves is None:
            call.step = replace(call.step, arguments=None)
            return
        ignored = set(self._edits.get(call.key, NO_EDIT).ignore)
        leaves = [
            leaf for leaf in call.leaves if ignored.isdisjoint((leaf.field, *tables_around(leaf.field)))
        ]
        call.step = replace(call.step, arguments=written(leaves))
        if (identity := (call.key, canonical(call.step.arguments))) not in self._numbers:
            self.listed.setdefault(call.key, []).append(call.step.arguments)
            self._numbers[identity] = len(self.listed[call.key])
        self._defaults[call.key] = dict(call.defaults)
        for leaf in leaves:
            # The aliases of a date would give away a date that is hidden.
            if leaf.aliases and (leaf.aliases[0].startswith(SOURCE) or is_plain(leaf)):
                self._aliases.setdefault(call.key, {}).setdefault(leaf.key, leaf.aliases)

    def numbers(self, calls: Sequence[Call]) -> list[int | None]:
        """Give the number of each call's arguments, or None where it is the usual one."""
        successes, found = Counter[str](), []
        for call in calls:
            step = replace(call.step, status="ok") if call.has_actions else call.step
            successes[call.key] += not step.failed
            number = self._numbers.get((call.key, canonical(step.arguments)), 0)
            usual = usual_number(step, successes[call.key], len(self.listed.get(call.key, ())))
            found.append(None if number == usual else number)
        return found

    def notes(self) -> dict[str, Any]:
        notes = {
            key: ArgumentNotes(field_counts(listed), self._aliases.get(key, {}), self._defaults[key])
            for key, listed in self.listed.items()
        }
        return {key: note for key, note in notes.items() if note != ArgumentNotes()}
