import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

import click

from dprov_analyzer.cli import options
from dprov_analyzer.report.text import printable


@click.command("demo")
@click.option("--keep", type=options.FILE, help="Keep its runs in this new store, to try other commands on.")
def command(keep: Path | None) -> None:
    """Watch the gate catch an agent that stopped verifying its answers.

    It needs no network, model or settings, and leaves nothing behind.

    \b
    dprov demo --keep demo.db
    """
    from dprov_analyzer.demo.story import tell

    if keep and keep.exists():
        raise click.BadParameter(f"{printable(str(keep))} exists already.", param_hint="--keep")
    with TemporaryDirectory(prefix="dprov-demo-") as folder:
        for number, (heading, text) in enumerate(tell(keep or Path(folder) / "runs.db"), 1):
            click.secho(f"{number}. {heading}", bold=True)
            click.echo(indent(text, "   ") + "\n")
    click.echo("In CI that verdict is exit code 1. Next:")
    if keep:
        click.echo(f"  dprov ui --db {printable(shlex.quote(str(keep)))}    to browse these runs")
    else:
        click.echo("  dprov demo --keep demo.db && dprov ui --db demo.db    to browse these runs")
    click.echo("  dprov run -- python my_agent.py    to record your own agent")
