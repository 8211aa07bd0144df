"""Carry out `dprov run`, and print the result. It is slow to import, so `run.py` has the options."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace

import click
from msgspec import structs

from dprov_analyzer.cases.reading import broken_checks, checked_cases
from dprov_analyzer.cli import options
from dprov_analyzer.cli.gating import GateOptions
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.gate.causes import merged
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.playback import call_counts, cut_off_doubt, miss_causes
from dprov_analyzer.gate.result import Diagnostic, Verdict
from dprov_analyzer.report.data import summary_data
from dprov_analyzer.report.stability import plan_data, plan_lines
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.report.view import playback_lines
from dprov_analyzer.rules.rows import unmet_check
from dprov_analyzer.runner.accept import Acceptance, accept, accepted_recordings, baselines_folder
from dprov_analyzer.runner.case_commands import CaseCommand, case_commands
from dprov_analyzer.runner.case_names import case_of
from dprov_analyzer.runner.case_runner import CaseRunner
from dprov_analyzer.runner.command_runner import CommandRunner
from dprov_analyzer.runner.commands import RunCommands
from dprov_analyzer.runner.job import Job
from dprov_analyzer.runner.options import RunOptions
from dprov_analyzer.runner.process import Interrupted
from dprov_analyzer.runner.session import Batch, JudgedSuite, Runner, gate_runs
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.stats.sequential import DEFAULT_MAX_RERUNS
from dprov_otel.case_files.model import Case

_MAX_CONTEXTS = 20


def run(request: RunOptions, gating: GateOptions, typed: Mapping[str, Sequence[str]]) -> int:
    """Record or gate the command's runs, and return the exit code. Advice repeats the `typed` options."""
    cases: Sequence[Case] = []
    commands: list[CaseCommand] = []
    if request.cases:
        evaluators = [evaluator.name for evaluator in gating.settings.evaluators]
        cases = checked_cases(request.cases, evaluators, warn)
        commands = case_commands(cases, request, warn)
    try:
        if request.golden:
            return _gate(request, gating, typed, cases, commands)
        return _record(Job(request, gating.settings, cases, None, warn), commands)
    except Interrupted as interruption:
        return interruption.exit_code


def _record(job: Job, commands: Sequence[CaseCommand]) -> int:
    with _runner(job, commands) as runner:
        batch = runner.run(repeat=job.options.repeat)
    cut_off = dict.fromkeys(
        f"in {run.context}, {doubt}" for run in batch.runs if (doubt := cut_off_doubt(run))
    )
    batch = replace(batch, diagnostics=[*map(Diagnostic, cut_off), *batch.diagnostics])
    broken = broken_checks(batch.runs, job.settings) if commands else {}
    rest = [run for run in conversations(batch.runs) if run.context not in broken]
    if unmet := unmet_check(rest, job.settings.policy, allow_incomplete=True):
        warn(f"a run does not meet a check in its row: {unmet}. Without --golden, runs are only recorded")
    _finish_recordings(job, None, is_whole=not (batch.diagnostics or broken))
    _print_recorded(job, batch, broken)
    if broken:
        return Verdict.REGRESSION.exit_code
    return Verdict.INCONCLUSIVE.exit_code if batch.diagnostics else 0


def _gate(
    request: RunOptions,
    gating: GateOptions,
    typed: Mapping[str, Sequence[str]],
    cases: Sequence[Case],
    commands: Sequence[CaseCommand],
) -> int:
    """Run and judge. The goldens are read first, so a mistake costs no run and no run is its own golden."""
    with options.open_resolver(request.db) as resolver:
        golden = resolver.side(*request.golden)
    folder = baselines_folder(golden)
    if request.accept and not folder:
        raise click.UsageError(
            "--accept needs baseline files alone as --golden. `dprov baseline` writes them."
        )
    for reason in () if request.accept else golden.empty:
        warn(f"{reason}, so the runs will be recorded but cannot pass")
    gate, ids = gating.gate(golden, request.playback), {command.id for command in commands}
    if request.patterns:
        gate = replace(gate, is_wanted=lambda context: case_of(context, ids) is not None)
    limits = (request.max_reruns, gate.settings.max_reruns, DEFAULT_MAX_RERUNS if commands else 0)
    max_reruns = next(limit for limit in limits if limit is not None)
    plan = Plan(max_reruns, request.repeat * request.confirm, enough=None if request.accept else 1)
    where = folder.as_posix() if folder else ""
    advice = RunCommands(request.golden, options=typed, program=request.program, folder=where)
    job, acceptance = Job(request, gate.settings, cases, gate.golden, warn), None
    with _runner(job, commands) as runner:
        judged = gate_runs(runner, gate, advice, plan, request.repeat, job.traffic)
        if request.accept and folder:
            with job.traffic.live(keep=True) if job.traffic else nullcontext():
                acceptance = accept(runner, gate, judged, folder, only_routes=request.accept_routes)
    contexts = accepted_recordings(acceptance, judged, ids) if acceptance else None
    _finish_recordings(job, contexts, is_whole=not judged.diagnostics)
    if acceptance:
        _print_acceptance(acceptance, judged, gating)
        return acceptance.exit_code
    gating.report(judged.result, judged.runs)
    return judged.result.verdict.exit_code


@contextmanager
def _runner(job: Job, commands: Sequence[CaseCommand]) -> Iterator[Runner]:
    """Give the job's runner, and close both afterwards."""
    try:
        with closing(job), closing(CaseRunner(job, commands) if commands else CommandRunner(job)) as runner:
            yield runner
    except (Interrupted, KeyboardInterrupt):
        # The cases that ended were paid for. With --accept, they would not go with their baselines.
        if not job.options.accept:
            _save_recordings(job, None)
        raise


def _finish_recordings(job: Job, contexts: Collection[str] | None, *, is_whole: bool) -> None:
    """Save the recordings, and list the unused ones if every test case ran."""
    if not job.traffic:
        return
    request = job.options
    for path in job.traffic.unused().values() if is_whole and not request.patterns else ():
        warn(f"unused recording: {path}")
    has_saved = _save_recordings(job, contexts)
    if is_whole and not (has_saved or request.playback or request.accept):
        warn(
            "no recording was written, since no model call came through the proxy. The agent's client "
            "has to take its address from a variable, such as OPENAI_BASE_URL or one in [recording]"
        )


def _save_recordings(job: Job, contexts: Collection[str] | None) -> bool:
    """Save those of these contexts, or of all, and return whether there were any."""
    written = job.traffic.save(contexts) if job.traffic else {}
    if written:
        what = f"{counted(sum(written.values()), 'call')} in {counted(len(written), 'recording')}"
        where = printable(os.path.relpath(next(iter(written)).parent))
        # Standard output may be JSON.
        click.echo(f"Saved {what} in {where}. They hold prompts and replies as plain text.", err=True)
    return bool(written)


def _print_recorded(job: Job, batch: Batch, broken: Mapping[str, str]) -> None:
    """Print what was recorded. `broken` maps each case that broke a check of its row to the reason."""
    runs = batch.runs
    doubts = [diagnostic.what for diagnostic in batch.diagnostics]
    advice = list(dict.fromkeys(check for diagnostic in batch.diagnostics for check in diagnostic.checks))
    if incomplete := [run for run in runs if not run.complete]:
        warn(f"{len(incomplete)} of {counted(len(runs), 'run')} incomplete: {incomplete[0].gaps[0]}")
    calls, misses = call_counts(runs), merged(list(miss_causes(runs)))
    if job.options.as_json:
        playback = {"playback": calls, "causes": misses} if calls else {}
        listed = [summary_data(structs.replace(run, prices=job.settings.prices)) for run in runs]
        faults = [{"context": case, "message": fault} for case, fault in broken.items()]
        echo_json({"runs": listed, "broken_checks": faults, "doubts": doubts, "advice": advice, **playback})
        return
    lines = [f"Recorded {counted(len(runs), 'run')} in {job.options.db}"] if runs else []
    counts = Counter(run.context for run in runs)
    paths = Counter(context for context, _ in {(run.context, run.fingerprint) for run in runs})
    for context in sorted(counts)[:_MAX_CONTEXTS]:
        lines.append(f"  {context}: {counted(counts[context], 'run')}, {counted(paths[context], 'path')}")
    if len(counts) > _MAX_CONTEXTS:
        lines.append(f"  ... and {counted(len(counts) - _MAX_CONTEXTS, 'more context')}")
    lines += [f"Model calls: {line}" for line in playback_lines(calls)]
    lines += [line for miss in misses for line in (miss.message, *(f"  {line}" for line in miss.diff))]
    lines += [f"FAILED  {case}: {fault}" for case, fault in broken.items()]
    if broken:
        lines.append(
            "  A run that breaks a check of its row is kept out of the label, and becomes no golden."
        )
    lines += [f"INCONCLUSIVE  {doubt}" for doubt in doubts]
    lines += [f"  - {check}" for check in advice]
    click.echo("\n".join(map(printable, lines)))


def _print_acceptance(acceptance: Acceptance, judged: JudgedSuite, gating: GateOptions) -> None:
    """Print the verdict by the old baselines, and then which of them were rewritten."""
    plan, refused = acceptance.plan, acceptance.refused
    for warning in plan.warnings:
        warn(warning)
    reasons = [{"context": context, "reason": reason} for context, reason in refused.items()]
    gating.report(judged.result, judged.runs, accepted=plan_data(plan)["baselines"], not_accepted=reasons)
    if gating.as_json:
        return
    lines = ["", *plan_lines(plan)]
    if plan.updates:
        lines.append(
            f"ACCEPTED  {counted(len(plan.updates), 'baseline')}. Review the files, and commit them."
        )
    elif not refused:
        lines.append("There is nothing to accept, and no file was changed.")
    for context, reason in refused.items():
        lines.append(
            printable(f"NOT ACCEPTED  {context}: {reason}" if context else f"INCONCLUSIVE  {reason}")
        )
    click.echo("\n".join(lines))
