import click
from msgspec.structs import replace

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, exit_if_empty, paint, warn
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.data import run_data
from dprov_analyzer.report.run_text import run_text
from dprov_analyzer.runs.model import Run


@click.command("show")
@options.refs_argument()
@options.with_resolver
@options.json_option
def command(refs: tuple[str, ...], resolver: Resolver, as_json: bool) -> None:
    """Print a run's steps. Those marked | share a turn, in no order.

    \b
    dprov show trace.json
    """
    side = resolver.runs_side(*refs, whole=True)
    if as_json:
        echo_json({"runs": [run_data(run if side.from_store else _flagged(run)) for run in side.runs]})
    elif side.runs:
        click.echo(
            "\n\n".join(run_text(run, paint(), options.current_settings().policy) for run in side.runs)
        )
    exit_if_empty(side)
    for reason in side.empty:
        warn(reason)


def _flagged(run: Run) -> Run:
    """Set `anomalous` on a run from a file, to which no store has applied the rules."""
    return replace(run, anomalous=bool(options.current_settings().rules.evaluate(run)))
