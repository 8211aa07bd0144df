import glob
from pathlib import Path

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import warn
from dprov_analyzer.errors import RefError, SettingsError
from dprov_analyzer.gate.goldens import unfit
from dprov_analyzer.gate.refs import Resolver, Side
from dprov_analyzer.gate.starter.proposals import propose
from dprov_analyzer.recording.files import SUFFIX
from dprov_analyzer.report.starter import starter_summary, starter_text
from dprov_analyzer.report.text import counted
from dprov_analyzer.settings import load_settings
from dprov_analyzer.store.opening import StoreLocation

_FILE = Path("dprov.toml")
_BASELINES = "baselines"
_MAX_RUNS = 1000


@click.command("init")
@options.refs_argument(required=False)
@options.dry_run_option
@options.db_option
@options.server_option
def command(refs: tuple[str, ...], dry_run: bool, db: StoreLocation, server: str | None) -> None:
    """Write a commented dprov.toml from the runs at hand.

    It lists the tools taken for effects, and proposes a token budget and orders that every run keeps.
    Without REF it reads the store's newest 1,000 runs, else ./baselines. It never replaces settings.

    \b
    dprov init label:main --dry-run
    """
    if not dry_run and (existing := load_settings().path):
        raise SettingsError(
            f"There are settings already, in {existing}, so nothing was written. "
            "`dprov init --dry-run` prints what it would propose."
        )
    with options.open_resolver(db, server) as reader:
        side = reader.side(*refs) if refs else _default_side(reader, has_store=bool(server) or db.exists())
    if refs and side.empty:
        raise RefError(f"Nothing was written: {side.empty[0]}.")
    runs = [run for run in side.runs if not unfit(run, "golden", allow_incomplete=False)]
    if len(runs) < len(side.runs):
        warn(f"left out {counted(len(side.runs) - len(runs), 'incomplete run')}")
    proposals = propose(runs, side.baselines, _recordings_folder())
    if dry_run:
        click.echo(starter_text(proposals), nl=False)
        return
    with _FILE.open("x", encoding="utf-8") as file:
        file.write(starter_text(proposals))
    click.echo("\n".join(starter_summary(proposals, _FILE.name)))


def _recordings_folder() -> str:
    """Find a folder of recordings at most two levels down, where a project would commit them."""
    files = (file for depth in (1, 2) for file in glob.iglob("*/" * depth + f"*{SUFFIX}"))
    return min((str(Path(file).parent) for file in files), default="")


def _default_side(refs: Resolver, *, has_store: bool) -> Side:
    """Read the store's newest runs, else the baselines."""
    listed = refs.reader.list_runs(limit=_MAX_RUNS) if has_store else []
    # That is how `dprov run` labels what a crashed test case sent.
    if sound := [run for run in listed if not run.label.endswith("-failed")]:
        return Side(runs=sorted(refs.reader.get_runs(sound), key=lambda run: (run.start_ns, run.id)))
    return refs.side(_BASELINES) if Path(_BASELINES).is_dir() else Side()
