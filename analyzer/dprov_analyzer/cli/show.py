import click
from msgspec.structs import replace

from dprov_analyzer.cli.options import (
    current_settings,
    db_option,
    echo_json,
    exit_if_empty,
    json_option,
    paint,
    resolver,
    server_option,
    warn,
)
from dprov_analyzer.report.data import run_data
from dprov_analyzer.report.run_text import run_text
from dprov_analyzer.runs.model import Run
from dprov_analyzer.store.opening import StoreLocation


@click.command("show")
@click.argument("ref", nargs=-1, required=True)
@db_option
@server_option
@json_option
def command(ref: tuple[str, ...], db: StoreLocation, server: str | None, as_json: bool) -> None:
    """Print a run's steps. Those marked | share a turn, in no order.

    \b
    dprov show trace.json
    """
    with resolver(db, server) as refs:
        side = refs.runs_side(*ref, whole=True)
    if as_json:
        echo_json({"runs": [run_data(run if side.from_store else _flagged(run)) for run in side.runs]})
    elif side.runs:
        click.echo("\n\n".join(run_text(run, paint(), current_settings().policy) for run in side.runs))
    exit_if_empty(side)
    for reason in side.empty:
        warn(reason)


def _flagged(run: Run) -> Run:
    """Set `anomalous` on a run from a file, to which no store has applied the rules."""
    return replace(run, anomalous=bool(current_settings().rules.evaluate(run)))
