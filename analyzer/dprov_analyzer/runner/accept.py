"""Accept a change: record the cases that fail afresh, and rewrite their baselines alone."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.compare.findings import Affects, Status
from dprov_analyzer.errors import DprovError
from dprov_analyzer.features.measures import OVER_BUDGET
from dprov_analyzer.features.model import Difference
from dprov_analyzer.gate.advice import can_be_accepted
from dprov_analyzer.gate.baseline_files import file_name, parse_baseline, read_folder
from dprov_analyzer.gate.baseline_writing import Update, Updates, plan_baselines
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.goldens import unfit
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.gate.metrics import measure
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.gate.result import CaseChange, Diagnostic, GateResult, Verdict
from dprov_analyzer.gate.suite import Suite
from dprov_analyzer.rules.rows import unmet_check
from dprov_analyzer.runner.case_names import case_of
from dprov_analyzer.runner.evaluators import recording_of
from dprov_analyzer.runner.model_calls import provider_failure
from dprov_analyzer.runner.session import JudgedSuite, Runner
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.playback import mark_of
from dprov_analyzer.settings import DEFAULT_GOLDENS

_NO_OUTCOME = "nothing in its outcome can be checked. If its new route is right, use --accept"


@dataclass(frozen=True)
class Acceptance:
    # What has been written.
    plan: Updates
    # Each case that was not accepted, with why. "" stands for the suite.
    refused: Mapping[str, str]
    exit_code: int


def baselines_folder(golden: Side) -> Path | None:
    """Find where a new baseline goes, if the goldens are baseline files alone or an empty folder."""
    if golden.runs or golden.from_store:
        return None
    folders = [path for path in map(Path, golden.refs) if path.is_dir()]
    return next(iter([*folders, *(Path(baseline.source).parent for baseline in golden.baselines)]), None)


def accept(
    runner: Runner, gate: Gate, judged: JudgedSuite, folder: Path, *, only_routes: bool = False
) -> Acceptance:
    """Record the changed cases again, and write their baselines.

    With `only_routes`, a case whose outcome changed is left as it is, and keeps the gate red.
    """
    result, existing, baselines = judged.result, read_folder(folder), _baselines(judged.suite)
    # A file that --golden left out was not judged, so it is not to be replaced.
    new = (
        {name for name, case in judged.suite.cases.items() if case.runs} - baselines.keys() - existing.keys()
    )
    wanted = new | (_changed(result, judged.suite) & baselines.keys())
    # Why cases are not accepted: a broken one is a regression, and a refused one is inconclusive.
    broken = dict(_broken_rules(result))
    if only_routes:
        broken = dict(_other_outcomes(result)) | broken
        held = {*result.other_routes, *result.cases_with(CaseChange.SAME)}
        unchecked = (wanted & baselines.keys() & set(result.cases_with(CaseChange.ROUTE))) - held
        broken |= dict.fromkeys(sorted(unchecked - broken.keys()), _NO_OUTCOME)
        wanted = (wanted | set(result.other_routes)) & held & baselines.keys()
    refused = dict(_crashed(judged.diagnostics, sorted(wanted)))
    counts = {
        name: len(baselines[name].goldens) if name in baselines else DEFAULT_GOLDENS
        for name in sorted(wanted - broken.keys() - refused.keys())
    }
    updates: list[Update] = []
    warnings: list[str] = []
    for name, goldens in _record(runner, counts, gate.allow_incomplete, refused).items():
        try:
            plan = _updates(gate, goldens, baselines.get(name), folder, existing)
        except DprovError as error:
            refused[name] = str(error).rstrip(".")
            continue
        (update,) = plan.updates
        # The new goldens may break a rule that the runs before them kept, or come to another outcome.
        broken |= _broken_rules(_judged(gate, parse_baseline(update.after, str(update.path)), goldens))
        if only_routes:
            broken |= _other_outcomes(_judged(gate, baselines[name], goldens))
        if name in broken:
            continue
        if doubt := unmet_check(goldens, gate.settings.policy, allow_incomplete=gate.allow_incomplete):
            refused[name] = doubt
        else:
            updates.append(update)
            warnings += plan.warnings
    written = Updates(tuple(updates), warnings=tuple(warnings))
    written.write()
    for case in result.contexts:
        if case.doubts and case.context not in wanted:
            refused[case.context] = case.doubts[0]
    # With no baseline yet, the suite's doubt is just that.
    if doubts := result.suite_doubts if baselines else [diagnostic.what for diagnostic in judged.diagnostics]:
        refused[""] = doubts[0]
    verdict = Verdict.REGRESSION if broken else Verdict.INCONCLUSIVE if refused else Verdict.PASS
    return Acceptance(written, refused | broken, verdict.exit_code)


def accepted_recordings(acceptance: Acceptance, judged: JudgedSuite, case_ids: Container[str]) -> set[str]:
    """Name the recordings that go with the new baselines."""
    names = {update.context for update in acceptance.plan.updates}
    # Recordings go by the names of cases, or of runs. An only baseline may have another.
    if names and len(ran := {run.context for run in judged.runs}) == 1:
        names = ran
    names = {case_of(name, case_ids) or name for name in names}
    return names | set(map(recording_of, names))


def _baselines(suite: Suite) -> dict[str, Baseline]:
    """Find the baseline of each case that ran."""
    cases = {name: case for name, case in suite.cases.items() if case.runs}
    baselines = {name: case.baseline for name, case in cases.items() if case.baseline}
    # A row's id is never in doubt, so a row does not take over an only baseline of another name.
    if any(case.is_row for case in cases.values()):
        return {name: baseline for name, baseline in baselines.items() if baseline.context == name}
    return baselines


def _judged(gate: Gate, baseline: Baseline, runs: Sequence[Run]) -> GateResult:
    return judge([baseline], runs, gate.settings, allow_incomplete=gate.allow_incomplete)


def _changed(result: GateResult, suite: Suite) -> set[str]:
    """Find the cases that keep the gate from passing, alone or across the suite, and those with a miss."""
    changed = {
        case.context
        for case in result.contexts
        for finding in case.findings
        if finding.fails or (finding.status is Status.SUSPECT and case.verdict is not Verdict.PASS)
    }
    budgets = {finding.rule for finding in result.suite_findings if finding.kind == OVER_BUDGET.name}
    signals = [
        ruling.about.signal
        for ruling in suite.rulings().across
        if isinstance(ruling.about, Difference) and ruling.decision.status is Status.REGRESSION
    ]
    for name, case in suite.cases.items():
        if case.rows and case.compared_runs and name not in changed:
            measured = (
                measure({name: (case.rows.baseline, case.compared_runs)}, suite.settings) if budgets else None
            )
            # A step can grow rarer or commoner across the suite while no one case has a finding for it.
            crossed = case.rows.crossings([candidate.row for candidate in case.live]) if signals else {}
            if any(signal in crossed for signal in signals) or (
                measured and any(finding.rule in budgets for finding in measured.findings)
            ):
                changed.add(name)
    # A case with a miss would otherwise go live in every run from now on.
    return changed | {
        name for name, case in suite.cases.items() if any(mark_of(run).miss for run in case.runs)
    }


def _broken_rules(result: GateResult) -> Iterator[tuple[str, str]]:
    for case in result.contexts:
        own = (finding for finding in case.findings if finding.fails and not can_be_accepted(finding))
        if rule := next(own, None):
            why = "New goldens cannot lift your own rule or edit: change that, or the agent"
            yield case.context, f"{rule.message}. {why}"


def _other_outcomes(result: GateResult) -> Iterator[tuple[str, str]]:
    for finding in result.findings:
        if finding.fails and finding.affects is Affects.OUTCOME and finding.context:
            yield (
                finding.context,
                f"its outcome changed: {finding.message}. If that is intended, use --accept",
            )


def _crashed(diagnostics: Sequence[Diagnostic], contexts: Sequence[str]) -> Iterator[tuple[str, str]]:
    for diagnostic in diagnostics:
        for name in contexts:
            if not diagnostic.context or case_of(name, [diagnostic.context]):
                yield name, diagnostic.what


def _record(
    runner: Runner, counts: Mapping[str, int], allow_incomplete: bool, refused: dict[str, str]
) -> dict[str, list[Run]]:
    """Record new goldens. The judged runs are biased, since a case was run again for what it showed."""
    goldens: dict[str, list[Run]] = {name: [] for name in counts}
    while lacking := {name: short for name, runs in goldens.items() if (short := counts[name] - len(runs))}:
        # A command that loops may make several runs of a context at once.
        batch = runner.run(list(lacking), min(lacking.values()) if runner.jobs else 1, "record")
        made: dict[str, list[Run]] = {}
        for run in conversations(batch.runs):
            made.setdefault(run.context, []).append(run)
        for name, short in lacking.items():
            fresh = made.get(name, [])[:short]
            goldens[name] += fresh
            flaws = (unfit(run, "new golden", allow_incomplete) or provider_failure(run) for run in fresh)
            if why := next(filter(None, flaws), "") if fresh else "it gave no run when it was recorded":
                refused[name] = why
        refused.update(_crashed(batch.diagnostics, list(lacking)))
        goldens = {name: runs for name, runs in goldens.items() if name not in refused}
    return goldens


def _updates(
    gate: Gate, goldens: Sequence[Run], old: Baseline | None, folder: Path, existing: Mapping[str, Baseline]
) -> Updates:
    # A case that has a baseline is known to be one case.
    if old:
        folder, existing = Path(old.source).parent, {old.context: old}
        goldens = [structs.replace(run, context=old.context) for run in goldens]
    else:
        name = file_name(goldens[0].context)
        existing = {key: other for key, other in existing.items() if other.source.lower().endswith(name)}
    return plan_baselines(
        goldens,
        folder,
        gate.settings,
        allow_incomplete=gate.allow_incomplete,
        is_one_case=old is not None,
        existing=existing,
    )
