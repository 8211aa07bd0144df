"""Turn a suite's rulings and doubts into its verdict. No verdict is set anywhere else."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.gate.advice import Commands, advice, is_unjudged_row
from dprov_analyzer.gate.case import Case
from dprov_analyzer.gate.causes import divergence, merged, setup_causes
from dprov_analyzer.gate.decide import Claim, Ruling, decide, weight_of
from dprov_analyzer.gate.findings import finding_of, findings_of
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
    settings, cases = suite.settings, list(suite.cases.values())
    _check_usable(suite)
    baselines = [case.baseline for case in cases if case.baseline]
    warnings = [] if suite.is_part else unrelated_goldens(baselines, settings.policy)
    rulings, runs = suite.rulings(), [run for case in cases for run in case.runs]
    paired = {
        case.name: (case.baseline, own) for case in cases if case.baseline and (own := case.compared_runs)
    }
    measured = measure(paired, settings, applies_budgets=suite.is_whole)
    budgets = (decide(over, Claim(weight_of(over), is_own_rule=True), settings) for over in measured.findings)
    across = [finding_of(ruling) for ruling in (*rulings.across, *budgets)]
    doubts = [
        *(diagnostic.what for diagnostic in suite.diagnostics if diagnostic.context not in suite.cases),
        *_missing_runs(suite, runs, expect_runs),
        *measured.doubts,
    ]
    causes = [] if suite.profile else list(setup_causes(cases))
    results = []
    for case in cases:
        concluded, more_causes = _of_case(suite, case, rulings.by_case[case.name], has_runs=bool(runs))
        results.append(concluded)
        causes += more_causes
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
    return replace(result, advice=tuple(commands.sentences(advice(result, suite, rulings))))


def _check_usable(suite: Suite) -> None:
    """Refuse to judge only the steps that change state if there are none, which would pass anything."""
    policy = suite.settings.policy
    if not policy.only_state_changing or any(step.state_changing for step in policy.steps.values()):
        return
    cases = suite.cases.values()
    goldens = (reading for case in cases if case.rows for reading in case.rows.readings)
    candidates = (candidate.reading for case in cases for candidate in case.candidates)
    if not any(reading.calls for reading in (*goldens, *candidates)):
        raise SettingsError(
            "No step is marked as changing state or seems to, so there would be nothing to judge. "
            'Mark them in dprov.toml: [steps."book_*"] with state_changing = true.'
        )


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
    suite: Suite, case: Case, rulings: Sequence[Ruling], *, has_runs: bool
) -> tuple[ContextResult, list[Cause]]:
    """Conclude one case. Also return the tool's result that may explain its regression, if there is one."""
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
    where, causes = "", list[Cause]()
    if verdict is Verdict.REGRESSION and comparison and case.rows and not suite.profile:
        where, causes = divergence(comparison, case.rows)
    changes = [ruling for ruling in rulings if _is_change(ruling, suite.settings)]
    uncleared = [*changes, *(ruling for ruling in rulings if ruling.is_suspect)]
    outcomes = _run_ids(ruling for ruling in uncleared if ruling.is_of_outcome)
    result = ContextResult(
        case.name,
        verdict,
        golden_runs=case.golden_count,
        candidate_runs=len(case.runs),
        findings=tuple(findings),
        comparison=comparison,
        doubts=tuple(dict.fromkeys(doubts)),
        divergence=where,
        change=_case_change(rulings, has_changed=bool(changes), is_blind=is_blind),
        is_judged_by_route=case.is_judged_by_route,
        runs_with_other_outcome=len(outcomes),
        runs_with_other_route=len(_run_ids(uncleared) - outcomes),
        golden_answer=case.baseline.answers[0] if case.baseline and case.baseline.answers else None,
        unchecked=tuple(case.rows.unchecked) if case.rows else (),
    )
    return result, causes


def _open_suspects(rulings: Sequence[Ruling]) -> list[str]:
    """Name the gravest suspect that keeps the case from passing, if there is one."""
    doubted = [ruling for ruling in rulings if ruling.decision.doubt]
    if not doubted:
        return []
    about, claim, decision, showing = max(
        doubted, key=lambda ruling: (ruling.claim.is_new_harm, ruling.claim.weight.severity)
    )
    where = f"; look at the run {showing[0].run.id}" if claim.is_new_harm else ""
    return [f"{about.message}, {decision.doubt}{where}"]


def _is_change(ruling: Ruling, settings: Settings) -> bool:
    """Whether it fails, or is another route that most runs take and that is only listed."""
    claim = ruling.claim
    is_listed = claim.is_waived and claim.weight.severity >= settings.fail_on
    return ruling.fails or (is_listed and 2 * claim.counts.shown >= claim.counts.runs)


def _case_change(rulings: Sequence[Ruling], *, has_changed: bool, is_blind: bool) -> CaseChange:
    if any(ruling.is_of_outcome and ruling.fails for ruling in rulings):
        return CaseChange.OUTCOME
    if is_blind or any(ruling.is_of_outcome and ruling.is_suspect for ruling in rulings):
        return CaseChange.UNSETTLED
    return CaseChange.ROUTE if has_changed else CaseChange.SAME


def _run_ids(rulings: Iterable[Ruling]) -> set[str]:
    ids = set()
    for about, _, _, showing in rulings:
        ids.update([about.run_id] if isinstance(about, Finding) else [shown.run.id for shown in showing])
    return ids
