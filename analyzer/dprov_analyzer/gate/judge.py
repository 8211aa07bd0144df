"""A suite's rulings and doubts in, a verdict out. No verdict is set anywhere else."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.compare.findings import Affects, Finding, Status
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.features.model import Difference, Proof, Weight
from dprov_analyzer.gate.advice import Commands, advice, is_unjudged_row
from dprov_analyzer.gate.case import Case, Ruling
from dprov_analyzer.gate.causes import divergence, merged, setup_causes
from dprov_analyzer.gate.decide import Claim, decide
from dprov_analyzer.gate.findings import finding_across, findings_of
from dprov_analyzer.gate.goldens import Goldens, unrelated_goldens
from dprov_analyzer.gate.metrics import measure
from dprov_analyzer.gate.notes import notes
from dprov_analyzer.gate.playback import call_counts, miss_causes
from dprov_analyzer.gate.result import CaseChange, Cause, ContextResult, GateResult, Verdict
from dprov_analyzer.gate.suite import Suite
from dprov_analyzer.rules.rows import row_rules
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings

_DEFAULTS = Settings()
_GATE_COMMANDS = Commands()
_WORST_FIRST = (Verdict.REGRESSION, Verdict.INCONCLUSIVE, Verdict.PASS)


def judge(
    goldens: Sequence[Run | Baseline],
    candidates: Sequence[Run],
    settings: Settings = _DEFAULTS,
    *,
    allow_incomplete: bool = False,
    profile: str | None = None,
    expect_runs: int | None = None,
) -> GateResult:
    """Judge the candidates of each case against its goldens, and the findings against their noise."""
    known = Goldens(goldens, settings, allow_incomplete=allow_incomplete, run_by_run=bool(profile))
    suite = Suite(known, profile=profile)
    suite.add(candidates)
    return result_of(suite, expect_runs=expect_runs)


def result_of(
    suite: Suite, commands: Commands = _GATE_COMMANDS, expect_runs: int | None = None
) -> GateResult:
    """Conclude the suite. A regression anywhere outranks a doubt, and a doubt outranks a pass."""
    settings, cases = suite.settings, [case for _, case in sorted(suite.cases.items())]
    _check_usable(suite)
    baselines = [case.baseline for case in cases if case.baseline]
    warnings = [] if suite.is_part else unrelated_goldens(baselines, settings.policy)
    rulings, runs = suite.rulings(), [run for case in cases for run in case.runs]
    paired = {
        case.name: (case.baseline, own) for case in cases if case.baseline and (own := case.compared_runs)
    }
    measured = measure(paired, settings, applies_budgets=suite.is_whole)
    across = [
        *map(finding_across, rulings.across),
        *(_own_rule(found, settings) for found in measured.findings),
    ]
    doubts = [
        *(diagnostic.what for diagnostic in suite.diagnostics if diagnostic.context not in suite.cases),
        *_missing_runs(suite, runs, expect_runs),
        *measured.doubts,
    ]
    causes = [] if suite.profile else list(setup_causes(cases))
    results = [
        _of_case(suite, case, rulings.by_case[case.name], causes, has_runs=bool(runs)) for case in cases
    ]
    results.sort(key=lambda case: (_WORST_FIRST.index(case.verdict), list(CaseChange).index(case.change)))
    findings = [*across, *(finding for case in results for finding in case.findings)]
    result = GateResult(
        _verdict(findings, is_in_doubt=bool(doubts) or any(case.doubts for case in results)),
        tuple(results),
        tuple(sorted(across, key=lambda finding: not finding.fails)),
        tuple(doubts),
        settings.fail_on,
        tuple(measured.metrics),
        (*warnings, *notes(suite, rulings)),
        rises=tuple(measured.rises),
        only_outcomes=settings.only_outcomes,
        causes=(*miss_causes(runs), *merged(causes)),
        playback=call_counts(runs),
    )
    return replace(result, advice=tuple(commands.sentences(advice(result, suite))))


def _check_usable(suite: Suite) -> None:
    policy = suite.settings.policy
    if not policy.only_state_changing or any(step.state_changing for step in policy.steps.values()):
        return
    readings = (
        reading
        for case in suite.cases.values()
        for reading in (
            *(case.rows.readings if case.rows else ()),
            *(run.reading for run in (*case.live, *case.played)),
        )
    )
    if not any(reading.calls for reading in readings):
        raise SettingsError(
            "No step is marked as changing state or seems to, so there would be nothing to judge. "
            'Mark them in dprov.toml: [steps."book_*"] with state_changing = true.'
        )


def _own_rule(finding: Finding, settings: Settings) -> Finding:
    claim = Claim(Weight(finding.severity, finding.affects, Proof.USUAL), is_own_rule=True)
    return replace(finding, status=decide(claim, settings).status)


def _verdict(findings: Iterable[Finding], *, is_in_doubt: bool) -> Verdict:
    if any(finding.fails for finding in findings):
        return Verdict.REGRESSION
    return Verdict.INCONCLUSIVE if is_in_doubt else Verdict.PASS


def _missing_runs(suite: Suite, runs: Sequence[Run], expected: int | None) -> Iterator[str]:
    # A new case that is run alone is judged by its own checks, as it is in its suite.
    if not (suite.expected or (runs and all(map(row_rules, runs)))):
        yield "there is no golden run to compare with"
    if not runs:
        yield "there is no candidate run: no span that shows a step has arrived"
    elif expected is not None and len(suite.runs) < expected:
        yield f"{expected:,} candidate runs were expected, and only {len(suite.runs):,} arrived"


def _of_case(
    suite: Suite, case: Case, rulings: Sequence[Ruling], causes: list[Cause], *, has_runs: bool
) -> ContextResult:
    """Conclude one case. A tool's result that may explain its regression is added to `causes`."""
    findings, comparison = findings_of(case, rulings)
    findings.sort(key=lambda finding: not finding.fails)
    doubts = [
        *(diagnostic.what for diagnostic in suite.diagnostics if diagnostic.context == case.name),
        *case.doubts,
    ]
    if has_runs and not case.runs:
        doubts.append(f"the case {case.name} has goldens, but no candidate run")
    if is_unjudged_row(case):
        doubts.append(f"the case {case.name} is new, and has neither a baseline nor checks in its row")
    is_blind = bool(doubts) or not case.runs
    doubts += _open_suspects(rulings)
    verdict = _verdict(findings, is_in_doubt=bool(doubts) or not case.runs)
    where = ""
    if verdict is Verdict.REGRESSION and comparison and case.rows and not suite.profile:
        where, more = divergence(comparison, case.rows)
        causes += more
    outcomes, routes = (_runs_showing(rulings, affects, suite) for affects in Affects)
    return ContextResult(
        case.name,
        verdict,
        case.golden_count,
        len(case.runs),
        tuple(findings),
        comparison,
        tuple(dict.fromkeys(doubts)),
        where,
        _change(rulings, suite, is_blind=is_blind),
        suite.is_judged_by_route(case),
        len(outcomes),
        len(routes - outcomes),
        case.baseline.answers[0] if case.baseline and case.baseline.answers else None,
        tuple(case.rows.unchecked) if case.rows else (),
    )


def _open_suspects(rulings: Sequence[Ruling]) -> list[str]:
    """Say why the gravest suspect that may not pass keeps its case from passing."""
    doubted = [ruling for ruling in rulings if ruling.decision.doubt]
    if not doubted:
        return []
    about, claim, decision, showing = max(
        doubted, key=lambda one: (one.claim.is_ruled_out_harm, one.claim.weight.severity)
    )
    where = f"; look at the run {showing[0].run.id}" if claim.is_ruled_out_harm else ""
    return [f"{about.message}, {decision.doubt}{where}"]


def _counts_as_change(ruling: Ruling, suite: Suite) -> bool:
    """Whether it fails, or is another route that most runs take and that is only listed."""
    claim = ruling.claim
    is_listed = claim.is_waived and claim.weight.severity >= suite.settings.fail_on
    return ruling.decision.status is Status.REGRESSION or (
        is_listed and 2 * claim.counts.shown >= claim.counts.runs
    )


def _change(rulings: Sequence[Ruling], suite: Suite, *, is_blind: bool) -> CaseChange:
    outcomes = {
        ruling.decision.status for ruling in rulings if ruling.claim.weight.affects is Affects.OUTCOME
    }
    if Status.REGRESSION in outcomes:
        return CaseChange.OUTCOME
    if Status.SUSPECT in outcomes or is_blind:
        return CaseChange.UNSETTLED
    return (
        CaseChange.ROUTE if any(_counts_as_change(ruling, suite) for ruling in rulings) else CaseChange.SAME
    )


def _runs_showing(rulings: Sequence[Ruling], affects: Affects, suite: Suite) -> set[str]:
    return {
        run_id
        for ruling in rulings
        if ruling.claim.weight.affects is affects
        and (ruling.decision.status is Status.SUSPECT or _counts_as_change(ruling, suite))
        for run_id in (
            [one.run.id for one in ruling.showing]
            if isinstance(ruling.about, Difference)
            else [ruling.about.run_id]
        )
    }
