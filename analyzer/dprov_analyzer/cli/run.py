import os
import shutil
import sys
from collections.abc import Sequence
from typing import Any

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.gating import GateOptions, with_gate_options
from dprov_analyzer.runner.options import RunOptions
from dprov_analyzer.settings import MOST_RERUNS
from dprov_analyzer.stats.sequential import DEFAULT_MAX_RERUNS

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


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("program", metavar="-- COMMAND...", nargs=-1, required=True)
@options.golden_option
@click.option(
    "--cases",
    type=options.FILE,
    help="Run once per row: JSON Lines, CSV, JSON, YAML, promptfoo tests or an ADK eval set.",
)
@click.option(
    "--loop",
    is_flag=True,
    help="The command itself loops over the JSON Lines file $DPROV_CASES, "
    "and sets dprov.context.id to each row's id.",
)
@options.case_option
@click.option(
    "--jobs", metavar="N", type=click.IntRange(1, _MAX_JOBS), default=1, help="Run N cases at once."
)
@click.option(
    "--case-timeout",
    metavar="SECONDS",
    type=options.FiniteRange(0),
    default=_CASE_TIMEOUT_SECONDS,
    help=f"Stop a case that takes longer. 0 is no limit. Default: {_CASE_TIMEOUT_SECONDS}.",
)
@click.option(
    "--script",
    is_flag=True,
    help="The last argument is a POSIX shell script, whose {column} words are replaced too.",
)
@options.label_option
@options.context_option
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
    "--record",
    metavar="DIR",
    type=options.FOLDER,
    help="Record model calls here, with their prompts and replies.",
)
@click.option(
    "--playback",
    metavar="DIR",
    type=options.FOLDER,
    help="Answer model calls from here. Tools still run for real.",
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
    type=options.FiniteRange(0),
    help="Wait for spans after the command ends. Default: while more are likely, up to 5.",
)
@options.db_option
@with_gate_options
def command(gating: GateOptions, **given: Any) -> None:
    """Run a command, record its runs, and gate them against any --golden.

    Environment variables point its OpenTelemetry SDK, in any language, at a private receiver. A command that
    fails or sends nothing never passes.

    With --cases, $DPROV_CASE holds the row as JSON, and an argument that is exactly {column} gets its value.

    \b
    dprov run --cases cases.jsonl --label main --repeat 5 -- python agent.py {input}
    dprov run --cases cases.jsonl --golden baselines -- python agent.py {input}
    """
    from dprov_analyzer.cli.running import run

    given["accept"] |= given["accept_routes"]
    request, typed = RunOptions(**given, as_json=gating.as_json), _typed_options()
    _check_usage(request, typed)
    sys.exit(run(request, gating, typed))


def _typed_options() -> dict[str, list[str]]:
    """List the options on the command line, each with the words that would give it again."""
    context, typed = click.get_current_context(), {}
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if isinstance(option, click.Option) and source is click.core.ParameterSource.COMMANDLINE:
            name, value = option.opts[0], context.params[option.name or ""]
            given = value if option.multiple else [value]
            words = [str(item).removesuffix(".0") if isinstance(item, float) else str(item) for item in given]
            typed[name] = [name] if option.is_flag else [part for word in words for part in (name, word)]
    return typed


def _check_usage(request: RunOptions, typed: dict[str, list[str]]) -> None:
    if "--accept" in typed and request.accept_routes:
        raise click.UsageError("Give --accept or --accept-routes, not both.")
    for needed, names in _NEEDS.items():
        for name in names:
            if name in typed and needed not in typed:
                raise click.UsageError(f"{name} needs {needed}.")
    if request.as_json and _begins_with_a_file(request.program):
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
