import os
import secrets
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from dprov_analyzer.cases.reading import broken_checks, checked_cases
from dprov_analyzer.cli.gating import GateOptions, gate_options
from dprov_analyzer.cli.options import (
    FILE,
    FOLDER,
    FiniteRange,
    case_option,
    context_option,
    db_option,
    golden_option,
    label_option,
    resolver,
    warn,
)
from dprov_analyzer.cli.run_output import report_acceptance, report_recording, report_recordings
from dprov_analyzer.gate.result import Diagnostic, Verdict
from dprov_analyzer.otlp import values
from dprov_analyzer.runner.case_commands import CaseCommand, case_commands
from dprov_analyzer.runner.case_names import case_of
from dprov_analyzer.runner.process import Interrupted
from dprov_analyzer.settings import MOST_RERUNS, Settings
from dprov_analyzer.stats.sequential import DEFAULT_MAX_RERUNS
from dprov_analyzer.store.opening import StoreLocation
from dprov_otel.case_files.model import Case
from dprov_otel.vocabulary import CONTEXT_ID, INVOCATION_ID, LABEL

if TYPE_CHECKING:
    from dprov_analyzer.gate.refs import Side
    from dprov_analyzer.recording.traffic import Traffic
    from dprov_analyzer.runner.capture import Runner

_CASE_TIMEOUT_SECONDS = 600
_MAX_JOBS = 64
_NEEDS = {
    "--cases": ("--case", "--jobs", "--case-timeout", "--script", "--loop"),
    "--playback": ("--on-miss",),
    "--golden": (
        *("--accept", "--accept-routes", "--max-reruns", "--expect-runs", "--rules"),
        *("--html", "--markdown", "--junit", "--publish"),
    ),
}


@dataclass(frozen=True)
class _Request:
    program: tuple[str, ...]
    golden: tuple[str, ...]
    cases: Path | None
    patterns: tuple[str, ...]
    jobs: int
    case_timeout: float
    script: bool
    loop: bool
    label: str | None
    context: str | None
    repeat: int
    max_reruns: int | None
    confirm: int
    accept: bool
    accept_routes: bool
    record: Path | None
    playback: Path | None
    on_miss: str
    wait: float | None
    db: StoreLocation
    options: GateOptions


class _Suite(NamedTuple):
    # All that the file has, and the commands of those that --case picks.
    cases: Sequence[Case]
    commands: Sequence[CaseCommand]


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True)
@golden_option
@click.option(
    "--cases",
    type=FILE,
    help="Run once per row: JSON Lines, CSV, JSON, YAML, promptfoo tests or an ADK eval set.",
)
@click.option(
    "--loop",
    is_flag=True,
    help="The command itself loops over the JSON Lines file $DPROV_CASES, "
    "and sets dprov.context.id to each row's id.",
)
@case_option
@click.option(
    "--jobs", metavar="N", type=click.IntRange(1, _MAX_JOBS), default=1, help="Run N cases at once."
)
@click.option(
    "--case-timeout",
    metavar="SECONDS",
    type=FiniteRange(0),
    default=_CASE_TIMEOUT_SECONDS,
    help=f"Stop a case that takes longer. 0 is no limit. Default: {_CASE_TIMEOUT_SECONDS}.",
)
@click.option(
    "--script",
    is_flag=True,
    help="The last argument is a POSIX shell script, whose {column} words are replaced too.",
)
@label_option
@context_option
@click.option("--repeat", metavar="N", type=click.IntRange(1), default=1, help="Run the command N times.")
@click.option(
    "--max-reruns",
    metavar="N",
    type=click.IntRange(0, MOST_RERUNS),
    help="Run a suspect case up to N more times. "
    f"Default: the settings', else {DEFAULT_MAX_RERUNS} with --cases and 0 without.",
)
@click.option(
    "--confirm",
    metavar="N",
    type=click.IntRange(0),
    default=0,
    help="Run N more times what no test can prove, as with one golden, and fail only if it recurs.",
)
@click.option("--accept", is_flag=True, help="Record the failing and new cases, and write their baselines.")
@click.option("--accept-routes", is_flag=True, help="Accept only the cases whose outcome held.")
@click.option(
    "--record", metavar="DIR", type=FOLDER, help="Record model calls here, with their prompts and replies."
)
@click.option(
    "--playback", metavar="DIR", type=FOLDER, help="Answer model calls from here. Tools still run for real."
)
@click.option(
    "--on-miss",
    type=click.Choice(["fail", "live"]),
    default="fail",
    help="An unrecorded request gets an error (inconclusive), or the real model. Default: fail.",
)
@click.option(
    "--wait",
    metavar="SECONDS",
    type=FiniteRange(0),
    help="Wait for spans after the command ends. Default: while more are likely, up to 5.",
)
@db_option
@gate_options
def command(**given: Any) -> None:
    """Run a command, record its runs, and gate them against any --golden.

    Environment variables point its OpenTelemetry SDK, in any language, at a private receiver. A command that
    fails or sends nothing never passes.

    With --cases, $DPROV_CASE holds the row as JSON, and an argument that is exactly {column} gets its value.

    \b
    dprov run --cases cases.jsonl --label main --repeat 5 -- python agent.py {input}
    dprov run --cases cases.jsonl --golden baselines -- python agent.py {input}
    """
    request, typed = _Request(**given), _typed_options()
    if request.accept_routes:
        if request.accept:
            raise click.UsageError("Give --accept or --accept-routes, not both.")
        request = replace(request, accept=True)
    _check_usage(request, typed)
    suite = _suite(request)
    try:
        sys.exit(_gate(request, suite, typed) if request.golden else _record(request, suite))
    except Interrupted as interruption:
        sys.exit(interruption.exit_code)


def _suite(request: _Request) -> _Suite:
    if not request.cases:
        return _Suite([], [])
    names = [evaluator.name for evaluator in request.options.settings().evaluators]
    cases = checked_cases(request.cases, names, warn)
    commands = case_commands(
        cases,
        request.cases,
        request.patterns,
        request.program,
        warn,
        is_script=request.script,
        loops=request.loop,
    )
    return _Suite(cases, commands)


def _typed_options() -> dict[str, list[str]]:
    """The options on the command line, each with the words that would give it again."""
    context, typed = click.get_current_context(), {}
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if isinstance(option, click.Option) and source is click.core.ParameterSource.COMMANDLINE:
            name, value = option.opts[0], context.params[option.name or ""]
            given = value if option.multiple else [value]
            words = [str(item).removesuffix(".0") if isinstance(item, float) else str(item) for item in given]
            typed[name] = [name] if option.is_flag else [part for word in words for part in (name, word)]
    return typed


def _check_usage(request: _Request, typed: dict[str, list[str]]) -> None:
    for needed, names in _NEEDS.items():
        for name in names:
            if name in typed and needed not in typed:
                raise click.UsageError(f"{name} needs {needed}.")
    if request.options.as_json and _begins_with_a_file(request.program):
        name = request.program[0]
        raise click.UsageError(
            f"--json takes no file: it prints the report. Write --json -- COMMAND > {name}"
        )
    if request.confirm and not request.golden:
        raise click.UsageError("--confirm needs --golden.")
    if request.cases and request.context:
        raise click.UsageError("Give --cases or --context, not both: a row's id is its context.")
    if request.record and request.playback and request.record.resolve() == request.playback.resolve():
        raise click.UsageError("Give --record another folder than --playback. To refresh that, use --accept.")
    if request.accept and os.environ.get("CI", "").lower() not in ("", "0", "false"):
        raise click.UsageError("CI is set, and CI never writes a baseline. Accept locally, and commit them.")


def _begins_with_a_file(program: Sequence[str]) -> bool:
    """Whether the command's first word was meant as the value of --json."""
    return (program[0].lower().endswith(".json") or "--" in program) and not shutil.which(program[0])


def _record(request: _Request, suite: _Suite) -> int:
    from dprov_analyzer.gate.playback import cut_off_doubt
    from dprov_analyzer.rules.rows import unmet_check
    from dprov_analyzer.runs.conversations import conversations

    settings = request.options.settings()
    with _traffic(request, settings) as traffic, _runner(request, suite, settings, traffic) as runner:
        batch = runner.run(repeat=request.repeat)
    doubts = dict.fromkeys(
        f"in {run.context}, {doubt}" for run in batch.runs if (doubt := cut_off_doubt(run))
    )
    broken = broken_checks(batch.runs, settings) if suite.commands else {}
    rest = [run for run in conversations(batch.runs) if run.context not in broken]
    if unmet := unmet_check(rest, settings.policy, allow_incomplete=True):
        warn(f"a run does not meet a check in its row: {unmet}. Without --golden, runs are only recorded")
    batch = replace(batch, diagnostics=[*map(Diagnostic, doubts), *batch.diagnostics])
    _conclude(request, traffic, is_whole=not (batch.diagnostics or broken))
    report_recording(batch, broken, request.db, as_json=request.options.as_json)
    if broken:
        return Verdict.REGRESSION.exit_code
    return Verdict.INCONCLUSIVE.exit_code if batch.diagnostics else 0


def _gate(request: _Request, suite: _Suite, typed: dict[str, list[str]]) -> int:
    """Run and judge. The goldens are read first, so a mistake costs no run and no run is its own golden."""
    from dprov_analyzer.gate.plan import Plan
    from dprov_analyzer.runner.accept import accept, baselines_folder
    from dprov_analyzer.runner.commands import RunCommands
    from dprov_analyzer.runner.evaluators import recording_of
    from dprov_analyzer.runner.session import gate_runs

    cases = suite.commands
    with resolver(request.db) as refs:
        golden = refs.side(*request.golden)
    folder = baselines_folder(golden)
    if request.accept and not folder:
        raise click.UsageError(
            "--accept needs baseline files alone as --golden. `dprov baseline` writes them."
        )
    for reason in () if request.accept else golden.empty:
        warn(f"{reason}, so the runs will be recorded but cannot pass")
    gate = request.options.gate(golden, request.playback)
    if request.patterns:
        ids = {case.id for case in cases}
        gate = replace(gate, is_wanted=lambda context: case_of(context, ids) is not None)
    limits = (request.max_reruns, gate.settings.max_reruns, DEFAULT_MAX_RERUNS if cases else 0)
    max_reruns = next(limit for limit in limits if limit is not None)
    plan = Plan(max_reruns, request.repeat * request.confirm, enough=None if request.accept else 1)
    where = folder.as_posix() if folder else ""
    commands = RunCommands(request.golden, options=typed, program=request.program, folder=where)
    acceptance, accepted = None, None
    with (
        _traffic(request, gate.settings) as traffic,
        _runner(request, suite, gate.settings, traffic, gate.golden) as runner,
    ):
        judged = gate_runs(runner, gate, commands, plan, request.repeat, traffic)
        if request.accept and folder:
            with traffic.live(keep=True) if traffic else nullcontext():
                acceptance = accept(runner, gate, judged, folder, only_routes=request.accept_routes)
            # Recordings go by the names of cases, or of runs. An only baseline may have another.
            names = [update.context for update in acceptance.plan.updates]
            ran = {run.context for run in judged.runs}
            names = list(ran) if names and len(ran) == 1 else names
            accepted = {case_of(name, {case.id for case in cases}) or name for name in names}
            accepted |= {recording_of(name) for name in accepted}
    _conclude(request, traffic, accepted, is_whole=not judged.diagnostics)
    if acceptance:
        report_acceptance(acceptance, judged, request.options)
        return acceptance.exit_code
    request.options.report(judged.result, judged.runs)
    return judged.result.verdict.exit_code


@contextmanager
def _traffic(request: _Request, settings: Settings) -> Iterator["Traffic | None"]:
    if not (request.record or request.playback):
        yield None
        return
    from dprov_analyzer.recording.traffic import Traffic

    record = request.record or (request.playback if request.accept else None)
    goes_live = request.accept or request.on_miss == "live"
    traffic = Traffic(
        os.environ, settings.recording, playback=request.playback, record=record, goes_live=goes_live
    )
    with closing(traffic):
        try:
            yield traffic
        except (Interrupted, KeyboardInterrupt):
            # The cases that ended were paid for. With --accept, they would not go with their baselines.
            report_recordings(traffic.save(() if request.accept else None), ())
            raise


def _conclude(
    request: _Request, traffic: "Traffic | None", contexts: set[str] | None = None, *, is_whole: bool
) -> None:
    """Save the recordings, and list the unused ones if every test case ran."""
    if traffic:
        unused = traffic.unused().values() if is_whole and not request.patterns else ()
        written = traffic.save(contexts)
        report_recordings(written, unused)
        if request.record and is_whole and not (written or request.playback or request.accept):
            warn(
                "no recording was written, since no model call came through the proxy. The agent's client "
                "has to take its address from a variable, such as OPENAI_BASE_URL or one in [recording]"
            )


@contextmanager
def _runner(
    request: _Request,
    suite: _Suite,
    settings: Settings,
    traffic: "Traffic | None",
    golden: "Side | None" = None,
) -> Iterator["Runner"]:
    from dprov_analyzer.runner.capture import CommandRunner, Job
    from dprov_analyzer.runner.case_runner import CaseRunner
    from dprov_analyzer.runner.evaluators import Evaluators
    from dprov_analyzer.runner.recorder import Recorder

    names = {CONTEXT_ID: request.context, LABEL: request.label, INVOCATION_ID: secrets.token_hex(8)}
    tags = {key: values.text(name) for key, name in names.items() if name}
    with closing(Recorder(request.db, settings.rules, settings.prices)) as recorder:
        job = Job(
            recorder,
            tags,
            request.wait,
            request.options.as_json,
            traffic,
            records_failures=bool(request.golden),
            settings=settings,
            evaluators=Evaluators(settings.evaluators, suite.cases, golden, traffic),
        )
        runner: Runner = (
            CaseRunner(
                suite.commands,
                job,
                jobs=request.jobs,
                loops=request.loop,
                limit_seconds=request.case_timeout,
                warn=warn,
            )
            if suite.commands
            else CommandRunner(request.program, job)
        )
        with closing(runner):
            yield runner
