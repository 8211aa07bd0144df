"""Runs that were played back: their misses, and what can be judged of a run that a miss cut off."""

from collections.abc import Sequence

from msgspec.structs import replace

from dprov_analyzer.baseline.rows import Candidate, GoldenRows
from dprov_analyzer.compare.findings import Comparison, Row
from dprov_analyzer.features.model import Difference, Signal
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.steps import FAILED, REMOVED
from dprov_analyzer.gate.result import Cause, ModelCallCounts
from dprov_analyzer.runs.call import MODEL_ROLES
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.playback import CLOCK_SKEW_NS, Miss, is_marked, mark_of, total


def call_counts(runs: Sequence[Run]) -> ModelCallCounts | None:
    """Count the runs' model calls, if a proxy was in use."""
    if not (marks := [mark_of(run) for run in runs if is_marked(run)]):
        return None
    whole, missed = total(marks), sum(mark.miss is not None for mark in marks)
    exact = sum(mark.is_exact for mark in marks)
    return ModelCallCounts(whole.played, whole.live, whole.bypassed, whole.unused, exact, missed)


def miss_causes(runs: Sequence[Run]) -> list[Cause]:
    """Give one cause for each miss, with all its cases. Two changes to one tool's result stay apart."""
    groups: dict[tuple[str, str], dict[str, Miss]] = {}
    for run in runs:
        if miss := mark_of(run).miss:
            groups.setdefault((miss.message, miss.change), {})[run.context] = miss
    firsts = [(next(iter(by_case.values())), tuple(by_case)) for by_case in groups.values()]
    return [
        Cause("miss", miss.message, name=miss.part or miss.message, contexts=cases, diff=miss.diff)
        for miss, cases in firsts
    ]


def cut_off_doubt(run: Run) -> str:
    miss = mark_of(run).miss
    if not (miss and miss.is_refused):
        return ""
    return f"the run was cut off at a request that is not in its recording ({miss.part or miss.message})"


def steps_before_miss(run: Run) -> dict[int, Step]:
    """Find the steps that had ended when the run was cut off, by their `seq`."""
    miss = mark_of(run).miss
    time_ns = miss.time_ns if miss else run.end_ns
    # By another clock, the refused call may seem to have ended before it was made.
    refused = (step for step in run.steps if step.role in MODEL_ROLES and step.failed)
    end_ns = min([time_ns, *(step.end_ns for step in refused if step.end_ns > time_ns - CLOCK_SKEW_NS)])
    return {step.seq: step for step in run.steps if step.end_ns < end_ns}


def before_miss(candidate: Candidate, goldens: GoldenRows) -> dict[Signal, Difference]:
    """Keep the differences that would hold even if the run had not been cut off."""
    done = steps_before_miss(candidate.run)
    calls, known = candidate.reading.by_subject, goldens.readings
    later = {
        key for key, own in calls.items() if own[0].step.seq in done and own[0].step.role not in MODEL_ROLES
    }

    def lacks_calls(subject: str) -> bool:
        made = sum(call.step.seq in done for call in calls.get(subject, ()))
        return any(len(golden.by_subject.get(subject, ())) > made for golden in known)

    def stands(difference: Difference) -> bool:
        subject, own = difference.subject, calls.get(difference.subject, [])
        if difference.kind.name == REMOVED.name:
            return not own and any(all(_leads(subject, key, golden) for golden in known) for key in later)
        if difference.kind is FAILED and any(
            call.is_failed for golden in known for call in golden.by_subject.get(subject, ())
        ):
            # A retry that would have mended it may have been cut off.
            return False
        if difference.kind is REORDERED and any(map(lacks_calls, (subject, difference.detail))):
            # The order may be kept by a later call, which was cut off.
            return False
        if difference.seq is not None:
            return difference.seq in done
        return bool(own) and all(call.step.seq in done for call in own)

    return {signal: difference for signal, difference in candidate.differences.items() if stands(difference)}


def rows_before_miss(comparison: Comparison) -> Comparison:
    """For a run that was cut off, keep the rows of the steps that it did take, and those with a finding."""
    if not mark_of(comparison.candidate).is_cut_off:
        return comparison
    done = steps_before_miss(comparison.candidate)
    missing = {finding.golden_seq for finding in comparison.findings}

    def is_shown(row: Row) -> bool:
        return row.candidate.seq in done if row.candidate else bool(row.golden and row.golden.seq in missing)

    return replace(comparison, rows=tuple(filter(is_shown, comparison.rows)))


def _leads(earlier: str, later: str, golden: Reading) -> bool:
    first, second = (golden.by_subject.get(key) for key in (earlier, later))
    return bool(first and second and first[0].step.precedes(second[0].step))
