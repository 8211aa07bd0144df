"""The `dprov` command. Each subcommand is a module here, loaded only when it is used."""

import atexit
import gc
import sys
from importlib import import_module
from typing import Any

import click

from dprov_analyzer.cli.streams import guard_streams
from dprov_analyzer.errors import DprovError
from dprov_analyzer.report.text import printable_lines

_COMMANDS = (
    "demo",
    "init",
    "run",
    "gate",
    "compare",
    "baseline",
    "stability",
    "diff",
    "comment",
    "serve",
    "ui",
    "import",
    "export",
    "runs",
    "show",
    "paths",
    "anomalies",
    "drift",
    "add-case",
    "replay",
    "explain",
    "reindex",
    "prune",
    "pin",
    "copy",
)
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(
            f"{__name__}.{'import_' if cmd_name == 'import' else cmd_name.replace('-', '_')}"
        )
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Left to click, these would all exit with 1, which means a regression.
        try:
            return super().invoke(ctx)
        except (DprovError, OSError) as error:
            click.echo(f"dprov: {printable_lines(str(error))}", err=True)
            ctx.exit(EXIT_BAD_INPUT)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)


@click.group("dprov", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dprov-otel", prog_name="dprov")
def dprov() -> None:
    """Regression tests for AI agents, from OpenTelemetry spans.

    \b
    Exit codes: 0 pass, 1 regression or anomaly, 2 bad usage or input, 3 inconclusive.
    Start with: dprov demo
    """


def main() -> None:
    # Most objects come from imports and are never garbage. Python would scan them often, and again at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    guard_streams()
    try:
        dprov(prog_name="dprov")
    except Exception as error:
        # A bug of ours. Python would exit with 1, and CI would blame the agent.
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(EXIT_BAD_INPUT)
