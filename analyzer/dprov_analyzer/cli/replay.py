import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.trail import replay_text
from dprov_analyzer.runs.replay import replay


@click.command("replay")
@click.argument("ref")
@click.option("--at", metavar="SEQ", type=int, help="The step to stop after. Default: the last.")
@options.with_resolver
@options.json_option
def command(ref: str, at: int | None, resolver: Resolver, as_json: bool) -> None:
    """Show a run as it stood at one of its steps.

    \b
    dprov replay context:refunds --at 3
    """
    run = resolver.one_run(ref)
    state = replay(run, at, duplicates=resolver.duplicates(run))
    if as_json:
        echo_json(state)
    else:
        click.echo(replay_text(state))
