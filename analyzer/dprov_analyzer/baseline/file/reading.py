"""Build a baseline from the tables of its file."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from dprov_analyzer.baseline.file.document import ArgumentNotes, Document, PathTable, edits_in
from dprov_analyzer.baseline.file.outline import calls_in
from dprov_analyzer.baseline.file.values import read_leaves, written
from dprov_analyzer.baseline.model import MAX_GOLDENS, Baseline, Golden
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.arguments.family import ARGUMENTS
from dprov_analyzer.features.calls import Call, Lens, has_only_model_calls
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.model import Edit
from dprov_analyzer.features.table import FEATURES
from dprov_analyzer.runs.fingerprint import path_fingerprint
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.values import structured


def baseline_of(document: Document, source: str) -> Baseline:
    """Build a baseline from a parsed file. Raise ValueError if it is inconsistent."""
    paths = paths_in(document)
    notes = _converted(document.observed.get(ARGUMENTS.name, {}), dict[str, ArgumentNotes], ARGUMENTS.name)
    lens = Lens(model_calls=judges_model_calls(paths))
    edits = edits_in(document.steps, paths, lens, {key: note.fields for key, note in notes.items()})
    for call in (call for calls in paths for call in calls if call.step.arguments is not None):
        note = notes.get(call.key, ArgumentNotes())
        call.leaves, call.defaults = read_leaves(call.step.arguments, note.aliases), note.defaults
    return assembled(document, paths, _stored_values(document), lens, edits, source)


def paths_in(document: Document) -> list[list[Call]]:
    if document.size > MAX_GOLDENS:
        raise ValueError(f"paths: they add up to more than the limit of {MAX_GOLDENS:,} runs")
    arguments = {key: table.arguments for key, table in document.steps.items()}
    return [calls_in(path.steps, arguments) for path in document.paths]


def judges_model_calls(paths: Sequence[Sequence[Call]]) -> bool:
    runs = (Run(id="", steps=tuple(call.step for call in calls)) for calls in paths)
    # The settings may have made the goldens' other steps less than critical.
    has_model_calls = any(call.step.role == "llm" for calls in paths for call in calls)
    return has_model_calls or all(has_only_model_calls(run, Policy()) for run in runs)


def assembled(
    document: Document,
    paths: Sequence[list[Call]],
    values: Sequence[Any],
    lens: Lens,
    edits: Mapping[str, Edit],
    source: str,
) -> Baseline:
    """Build the baseline. Each golden gets its path's calls, and its own item of `values`."""
    goldens: list[Golden] = []
    for table, calls in zip(document.paths, paths, strict=True):
        run = _outline(document.context, table, calls, edits)
        goldens += [Golden(run, calls, own) for own in values[len(goldens) : len(goldens) + table.runs]]
    answers = (structured("\n".join(document.answer)),) if document.answer else ()
    return Baseline(
        document.context,
        tuple(goldens),
        lens,
        document.usage,
        document.setups,
        answers,
        edits,
        document.strict,
        source,
        document.version,
    )


def _outline(context: str, table: PathTable, calls: Sequence[Call], edits: Mapping[str, Edit]) -> Run:
    """Make the run that reports show for a path."""
    for call in calls:
        if call.leaves is not None:
            call.step = replace(call.step, arguments=written(call.leaves, edits.get(call.key, Edit()).ignore))
    steps = tuple(call.step for call in calls)
    fingerprint = path_fingerprint([call.step for call in calls if not call.tool])
    return Run(id="baseline", context=context, failed=table.failed, fingerprint=fingerprint, steps=steps)


def _stored_values(document: Document) -> list[dict[str, dict[str, Any]]]:
    """Read each golden's values by feature, and skip features that this release does not know."""
    size = document.size
    goldens: list[dict[str, dict[str, Any]]] = [{} for _ in range(size)]
    for feature in FEATURES:
        if not (feature.stored_as and feature.name in document.features):
            continue
        shared = {
            subject: _converted(value, feature.stored_as, feature.name)
            for subject, value in document.observed.get(feature.name, {}).items()
        }
        for golden in goldens:
            golden[feature.name] = dict(shared)
        for subject, values in document.by_golden.get(feature.name, {}).items():
            for numbers, value in values.items():
                own = _converted(value, feature.stored_as, feature.name)
                for number in numbers.split():
                    if not (number.isascii() and number.isdecimal() and 0 < int(number) <= size):
                        raise ValueError(f"by_golden.{feature.name}: there is no golden {number!r}")
                    goldens[int(number) - 1][feature.name][subject] = own
    return goldens


def _converted(value: Any, type_: Any, name: str) -> Any:
    try:
        return msgspec.convert(value, type_, dec_hook=lambda _, written: Hidden.parse(written))
    except msgspec.ValidationError as error:
        raise ValueError(f"observed.{name}: {error}") from None
