"""What tools returned. Another result fails nothing by itself, but often explains what follows."""

from collections.abc import Iterator, Sequence
from typing import Final

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.digests import digest
from dprov_analyzer.features.model import Cell, Difference, Feature, Kind, Unchecked
from dprov_analyzer.features.prose import without_dates
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.runs.model import Step
from dprov_otel.dialects.values import as_text

# Of a tool that gives more results than this in one run, none is kept.
_MAX_RESULTS: Final = 8

OTHER_RESULT: Final = Kind(
    "changed", Severity.LOW, Affects.ROUTE, "{subject} gives another result", "another result"
)

# The digests of a tool's distinct results, or none where they are too many or the goldens differ.
Digests = tuple[str, ...]


def result_digest(step: Step) -> str:
    return digest(without_dates(as_text(step.result)))


def _has_result(step: Step) -> bool:
    return step.role == "tool" and step.result is not None and not step.failed


def _read(reading: Reading) -> dict[str, Digests]:
    found = {}
    for key, calls in reading.by_subject.items():
        if steps := [call.step for call in calls if _has_result(call.step)]:
            found[key] = tuple(sorted(set(map(result_digest, steps)))) if len(steps) <= _MAX_RESULTS else ()
    return found


def _compare(cell: Cell[Digests]) -> Iterator[Difference]:
    known = {result for results in cell.goldens for result in results}
    if all(cell.goldens) and not known.issuperset(cell.value):
        odd = (
            call for call in cell.calls if _has_result(call.step) and result_digest(call.step) not in known
        )
        call = next(odd, None)
        if not (call and call.is_failed):
            name, seq = (call.step.name, call.step.seq) if call else (cell.subject, None)
            yield Difference(OTHER_RESULT, cell.subject, f"{name} gives another result", seq=seq, step=name)


def _unchecked(subject: str, goldens: Sequence[Digests]) -> Iterator[Unchecked]:
    if not all(goldens):
        yield Unchecked("result", subject, remedy="add a `result` rule")


RETURNS: Final = Feature(
    "results",
    _read,
    _compare,
    stored_as=Digests,
    condense=lambda goldens: goldens if len(set(goldens)) == 1 else [()] * len(goldens),
    unchecked=_unchecked,
)
