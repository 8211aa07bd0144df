"""Turn rulings into findings: word them, and place them in the alignment of one pair of runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.baseline.rows import Candidate, GoldenRows
from dprov_analyzer.compare.findings import (
    SUBSTITUTED,
    Affects,
    Comparison,
    Counts,
    Finding,
    Mark,
    Row,
    Status,
)
from dprov_analyzer.features.measures import OVER_BUDGET
from dprov_analyzer.features.model import WHOLE_RUN, Difference, Kind
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.returns import OTHER_RESULT
from dprov_analyzer.features.steps import ADDED, EXTRA, FEWER, LOOP, REMOVED
from dprov_analyzer.gate.alignment import Alignment
from dprov_analyzer.gate.case import Case, worst_severity
from dprov_analyzer.gate.decide import Ruling
from dprov_analyzer.gate.playback import rows_before_miss
from dprov_otel.sharing import redact_data, redact_text

# The `rule` of a finding that breaks a limit which the user wrote into a baseline file.
_BY_HAND: Final = "baseline"
_MARKS: Final = {REMOVED: Mark.REMOVED, FEWER: Mark.REMOVED} | dict.fromkeys((ADDED, EXTRA, LOOP), Mark.ADDED)


def findings_of(case: Case, rulings: Sequence[Ruling]) -> tuple[list[Finding], Comparison | None]:
    """Give the case's findings, each once, and the pair of runs that shows them best."""
    shown = max((*case.played, *case.live), key=lambda candidate: _gravity(candidate, rulings), default=None)
    if not (shown and case.rows):
        findings = [finding_of(ruling, case.name) for ruling in rulings]
        return findings, max(case.by_profile, key=worst_severity, default=None)
    in_shown, others = [], []
    for ruling in rulings:
        if isinstance(ruling.about, Finding) or not ruling.showing:
            others.append(finding_of(ruling, case.name))
            continue
        candidate = shown if _is_among(shown, ruling.showing) else ruling.showing[0]
        difference = candidate.differences[ruling.about.signal]
        evidence = "in playback" if _is_among(candidate, case.played) else _evidence(difference, ruling)
        finding = _decided(_finding(difference, candidate, case.rows), ruling)
        finding = replace(finding, counts=ruling.claim.counts, evidence=evidence)
        if candidate is shown:
            in_shown.append((difference, finding))
        else:
            others += _with_mirror(difference, finding)
    comparison = _aligned(in_shown, Alignment(case.rows, shown))
    return [*comparison.findings, *others], rows_before_miss(comparison)


def unjudged_comparison(goldens: GoldenRows, candidate: Candidate) -> Comparison:
    """Align one run, with all its differences as findings that are not judged."""
    found = [(seen, _finding(seen, candidate, goldens)) for seen in candidate.differences.values()]
    return _aligned(found, Alignment(goldens, candidate))


def finding_of(ruling: Ruling, case: str = "") -> Finding:
    """Give the finding of a rule, a budget or a profile, or word what only the permutation test found."""
    if isinstance(ruling.about, Finding):
        return _decided(ruling.about, ruling)
    difference, counts = ruling.about, ruling.claim.counts
    kind, weight, name = difference.kind, difference.weight, difference.step or difference.subject
    message = kind.trend.format(
        subject="the run" if difference.subject == WHOLE_RUN else name, detail=difference.detail
    )
    finding = Finding(
        kind.name, weight.severity, name, message, case, strength=kind.strength, affects=weight.affects
    )
    return replace(
        _decided(finding, ruling), detail=difference.detail, counts=counts, evidence=_counted(kind, counts)
    )


def _decided(finding: Finding, ruling: Ruling) -> Finding:
    return replace(finding, status=ruling.decision.status, p_value=ruling.decision.p_value)


def _is_among(candidate: Candidate, candidates: Sequence[Candidate]) -> bool:
    return any(other is candidate for other in candidates)


def _gravity(candidate: Candidate, rulings: Sequence[Ruling]) -> tuple[int, ...]:
    """Rank the runs for showing. Best is one with a regression and the least noise, or else most suspects."""
    own = [ruling for ruling in rulings if _is_among(candidate, ruling.showing)]
    subjects = (ruling.about for ruling in rulings)
    breaks_rule = any(isinstance(about, Finding) and about.run_id == candidate.run.id for about in subjects)
    if proved := sum(ruling.fails for ruling in own):
        return breaks_rule, proved, 0, -len(own)
    return breaks_rule, 0, sum(ruling.is_suspect for ruling in own), len(own)


def _finding(difference: Difference, candidate: Candidate, goldens: GoldenRows) -> Finding:
    weight, subject = difference.weight, difference.subject
    readings = (candidate.reading, *goldens.readings)
    calls = next((reading.by_subject[subject] for reading in readings if subject in reading.by_subject), None)
    rule = f"budgets.{difference.detail}" if difference.kind is OVER_BUDGET else ""
    changes = (
        replace(change, old=redact_data(change.old), new=redact_data(change.new))
        for change in difference.changes
    )
    return Finding(
        difference.kind.name,
        weight.severity,
        difference.step or subject,
        redact_text(difference.message),
        candidate.run.context,
        calls[0].step.engine if calls else "",
        difference.kind.strength,
        candidate.run.id,
        candidate_seq=difference.seq,
        changes=tuple(changes),
        rule=_BY_HAND if difference.is_by_hand else rule,
        affects=weight.affects,
        detail=difference.detail,
    )


def _counted(kind: Kind, counts: Counts) -> str:
    if counts.mean is not None:
        before = f"{counts.golden_mean:.3g} in {counts.golden_runs:,} golden runs"
        return f"a mean of {before}, {counts.mean:.3g} in {counts.runs:,} now"
    before, now = f"{counts.golden_shown:,} of {counts.golden_runs:,}", f"{counts.shown:,} of {counts.runs:,}"
    return f"{kind.counted} in {before} golden runs, {now} now"


def _evidence(difference: Difference, ruling: Ruling) -> str:
    counts, claim = ruling.claim.counts, ruling.claim
    is_minor = ruling.decision.status is Status.ALLOWED and not claim.is_waived
    if is_minor or counts.golden_runs + counts.runs <= 2:
        return ""
    words = _counted(difference.kind, replace(counts, shown=len(ruling.showing)))
    if counts.shown < len(ruling.showing):
        words += f", but in the same way in only {counts.shown:,}"
    has_other_goldens = counts.suite_golden_runs > counts.golden_runs
    if claim.is_steady_feature and has_other_goldens and counts.shown < counts.runs:
        words += f"; in none of the suite's {counts.suite_golden_runs:,} golden runs"
    return words


def _with_mirror(difference: Difference, finding: Finding) -> Iterator[Finding]:
    """Yield the finding, and for a swap also that of the other step."""
    if difference.kind is REORDERED and difference.detail != difference.subject:
        other = difference.detail
        says = f"{other} now comes after {finding.step}"
        yield replace(
            finding, step=other, detail=finding.step, message=says, golden_seq=None, candidate_seq=None
        )
    yield finding


def _aligned(found: Sequence[tuple[Difference, Finding]], alignment: Alignment) -> Comparison:
    """Give each finding its steps in the alignment. A new step in a missing one's place is one finding."""
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    for row in alignment.rows:
        rows[alignment.subject_of(row)].append(row)
    placed: list[Finding] = []
    # By the subject of the new step.
    substitutions: dict[str, Finding] = {}
    added = {seen.subject: new.counts.shown for seen, new in found if seen.kind is ADDED and new.counts}
    for difference, finding in sorted(found, key=lambda pair: pair[0].kind is not REMOVED):
        own = rows[difference.subject]
        replaced = next((row for row in own if row.mark is Mark.SUBSTITUTED), None)
        if difference.kind is REMOVED and replaced and replaced.candidate:
            subject, new = alignment.new_subject_of(replaced), replaced.candidate
            # A step that strays into some of the runs is no substitute for one that they all lack.
            if not finding.counts or added.get(subject, 1) >= finding.counts.shown:
                why = "in the same place" if new.arguments is None else "with the same arguments"
                says = f"{finding.step} is now {new.name}, {why}"
                substitutions[subject] = finding = replace(finding, kind=SUBSTITUTED, message=says)
                placed.append(_at(finding, REMOVED, replaced))
                continue
        if difference.kind is ADDED and _covers(substitutions.get(difference.subject), finding):
            continue
        for told in _with_mirror(difference, finding):
            choices = own if told is finding else rows[difference.detail]
            placed.append(_at(told, difference.kind, _row_of(told, difference.kind, choices)))
    return alignment.comparison(sorted(placed, key=lambda finding: (finding.within_noise, -finding.severity)))


def _covers(substitution: Finding | None, added: Finding) -> bool:
    """Whether the finding on a substitution makes the one on its new step redundant."""
    if substitution is None or (added.fails and not substitution.fails):
        return False
    return substitution.severity >= added.severity and added.affects in (substitution.affects, Affects.ROUTE)


def _row_of(finding: Finding, kind: Kind, rows: Sequence[Row]) -> Row | None:
    marked = (row for row in rows if row.mark is _MARKS.get(kind) and not row.is_optional)
    paired = (row for row in rows if row.candidate and finding.candidate_seq in (None, row.candidate.seq))
    return next(marked, None) or next(paired, None)


def _at(finding: Finding, kind: Kind, row: Row | None) -> Finding:
    if row is None:
        return finding
    if kind is OTHER_RESULT:
        finding = replace(finding, changes=tuple(change for change in row.changes if change.in_result))
    golden_seq, candidate_seq = (step.seq if step else None for step in (row.golden, row.candidate))
    return replace(finding, golden_seq=golden_seq, candidate_seq=candidate_seq)
