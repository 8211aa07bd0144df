"""Differences as findings: worded, with their evidence, and placed in the alignment of one pair of runs."""

from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.baseline.rows import Candidate, GoldenRows
from dprov_analyzer.compare.findings import SUBSTITUTED, Comparison, Counts, Finding, Mark, Row, Status
from dprov_analyzer.features.measures import OVER_BUDGET
from dprov_analyzer.features.model import WHOLE_RUN, Difference, Kind
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.features.returns import OTHER_RESULT
from dprov_analyzer.features.steps import ADDED, EXTRA, FEWER, LOOP, REMOVED
from dprov_analyzer.gate.alignment import Alignment
from dprov_analyzer.gate.case import Case, Ruling, worst_severity
from dprov_analyzer.gate.playback import rows_before_miss
from dprov_otel.sharing import redact_data, redact_text

# The `rule` of a finding that breaks a limit which the user wrote into a baseline file.
_BY_HAND: Final = "baseline"
_MARKS: Final[dict[Kind, Mark]] = dict.fromkeys((REMOVED, FEWER), Mark.REMOVED) | dict.fromkeys(
    (ADDED, EXTRA, LOOP), Mark.ADDED
)


def findings_of(case: Case, rulings: Sequence[Ruling]) -> tuple[list[Finding], Comparison | None]:
    """Give the case's findings, each once, and the pair of runs that shows them best."""
    shown = max((*case.played, *case.live), key=lambda candidate: _gravity(candidate, rulings), default=None)
    alignment = Alignment(case.rows, shown) if case.rows and shown else None
    located, findings = [], []
    for ruling in rulings:
        if isinstance(ruling.about, Finding):
            findings.append(_decided(ruling.about, ruling))
        elif not ruling.showing:
            findings.append(finding_across(ruling, case.name))
        elif case.rows:
            candidate = shown if shown and any(one is shown for one in ruling.showing) else ruling.showing[0]
            difference = candidate.differences[ruling.about.signal]
            finding = _decided(_finding(difference, candidate, case.rows), ruling)
            evidence = (
                "in playback"
                if any(one is candidate for one in case.played)
                else _evidence(difference, ruling)
            )
            finding = replace(finding, counts=ruling.claim.counts, evidence=evidence)
            if candidate is shown:
                located.append((difference, finding))
            else:
                findings += _with_mirror(difference, finding)
    if not alignment:
        return findings, max(case.by_profile, key=worst_severity, default=None)
    own = _placed(located, alignment)
    return [*own, *findings], rows_before_miss(replace(alignment.comparison(), findings=tuple(own)))


def described(goldens: GoldenRows, candidate: Candidate) -> Comparison:
    """Align one run, with all its differences as findings that are not judged."""
    alignment = Alignment(goldens, candidate)
    found = [
        (difference, _finding(difference, candidate, goldens))
        for difference in candidate.differences.values()
    ]
    return replace(alignment.comparison(), findings=tuple(_placed(found, alignment)))


def finding_across(ruling: Ruling, case: str = "") -> Finding:
    """Word what only the test across runs has found."""
    difference, counts = ruling.about, ruling.claim.counts
    assert isinstance(difference, Difference)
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


def _gravity(candidate: Candidate, rulings: Sequence[Ruling]) -> tuple[int, ...]:
    """Rank the run that shows a regression with the least noise first, or else the most suspect."""
    own = [ruling for ruling in rulings if any(one is candidate for one in ruling.showing)]
    statuses = [ruling.decision.status for ruling in own]
    breaks_rule = any(isinstance(r.about, Finding) and r.about.run_id == candidate.run.id for r in rulings)
    if proved := statuses.count(Status.REGRESSION):
        return breaks_rule, proved, 0, -len(own)
    return breaks_rule, 0, statuses.count(Status.SUSPECT), len(own)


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
    if (
        claim.is_steady_feature
        and counts.suite_golden_runs > counts.golden_runs
        and counts.shown < counts.runs
    ):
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


def _placed(found: Sequence[tuple[Difference, Finding]], alignment: Alignment) -> list[Finding]:
    """Give each finding its steps in the alignment. They come worst first."""
    rows: dict[str, list[Row]] = {}
    for row in alignment.rows:
        rows.setdefault(alignment.subject_of(row), []).append(row)
    placed: list[Finding] = []
    # By a new step that stands in a missing one's place, the finding on that.
    heirs: dict[str, Finding] = {}
    shown = {one.subject: new.counts.shown for one, new in found if one.kind is ADDED and new.counts}
    for difference, finding in sorted(found, key=lambda pair: pair[0].kind is not REMOVED):
        own = rows.get(difference.subject, [])
        heir = (
            next((row for row in own if row.mark is Mark.SUBSTITUTED), None)
            if difference.kind is REMOVED
            else None
        )
        # A step that strays into some of the runs is no substitute for one that they all lack.
        if heir and shown.get(alignment.new_subject_of(heir), 1) < (
            finding.counts.shown if finding.counts else 0
        ):
            heir = None
        if heir and heir.candidate:
            why = "in the same place" if heir.candidate.arguments is None else "with the same arguments"
            says = f"{finding.step} is now {heir.candidate.name}, {why}"
            heirs[alignment.new_subject_of(heir)] = finding = replace(finding, kind=SUBSTITUTED, message=says)
        elif difference.kind is ADDED and _says_all(heirs.get(difference.subject), finding):
            continue
        for one in _with_mirror(difference, finding):
            at = heir or _row_of(difference, one, own if one is finding else rows.get(difference.detail, []))
            placed.append(_at(one, at, difference.kind) if at else one)
    return sorted(placed, key=lambda finding: (finding.within_noise, -finding.severity))


def _says_all(substituted: Finding | None, added: Finding) -> bool:
    if substituted is None or (added.fails and not substituted.fails):
        return False
    return substituted.severity >= added.severity and added.affects in (substituted.affects, "route")


def _row_of(difference: Difference, finding: Finding, rows: Sequence[Row]) -> Row | None:
    marked = (row for row in rows if row.mark is _MARKS.get(difference.kind) and not row.is_optional)
    paired = (row for row in rows if row.candidate and finding.candidate_seq in (None, row.candidate.seq))
    return next(marked, None) or next(paired, None)


def _at(finding: Finding, row: Row, kind: Kind) -> Finding:
    changes = (
        tuple(change for change in row.changes if change.in_result)
        if kind is OTHER_RESULT
        else finding.changes
    )
    golden_seq, candidate_seq = (step.seq if step else None for step in (row.golden, row.candidate))
    return replace(finding, golden_seq=golden_seq, candidate_seq=candidate_seq, changes=changes)
