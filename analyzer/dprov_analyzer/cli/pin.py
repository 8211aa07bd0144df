from contextlib import closing

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.errors import RefError
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.data import summary_data
from dprov_analyzer.report.listing import runs_table
from dprov_analyzer.report.text import counted
from dprov_analyzer.store.opening import StoreLocation, open_store
from dprov_analyzer.store.protocol import RunReader


@click.command("pin")
@options.refs_argument(required=False)
@click.option("--remove", is_flag=True, help="Unpin them.")
@options.db_option
@options.json_option
def command(refs: tuple[str, ...], remove: bool, db: StoreLocation, as_json: bool) -> None:
    """Keep runs, such as goldens, from being pruned. Without REF, list the pinned runs.

    Runs that match REF only later are not pinned.

    \b
    dprov pin label:main
    """
    if remove and not refs:
        raise click.UsageError("Name the runs to unpin.")
    with open_store(db, create=False) as store, closing(Resolver(lambda: store, warn=warn)) as resolver:
        # All are looked up first, so that one bad REF changes nothing.
        run_ids = {run_id: None for ref in refs for run_id in _stored_ids(ref, resolver, store)}
        for run_id in run_ids:
            store.pin(run_id, pinned=not remove)
        pinned = store.pinned_runs()
    if as_json:
        echo_json({"runs": [summary_data(run) for run in pinned]})
    elif refs:
        verb = "Unpinned" if remove else "Pinned"
        click.echo(f"{verb} {counted(len(run_ids), 'run')}. Pinned in all: {len(pinned):,}.")
    else:
        click.echo(runs_table(pinned) if pinned else "No run is pinned.")


def _stored_ids(ref: str, resolver: Resolver, store: RunReader) -> list[str]:
    """Look up the stored runs that a REF names. A trace file stands for the stored copies of its runs."""
    run_ids = []
    # The store remembers the trace that it derived last.
    for run in sorted(resolver.runs(ref), key=lambda run: run.trace_id):
        stored = store.get_run(f"{run.id}@{run.trace_id}") or store.get_run(run.id)
        if stored is None or stored.trace_id != run.trace_id:
            raise RefError(f"{ref}: the run {run.id} is not in the store. `dprov import` puts it there.")
        run_ids.append(stored.id)
    if not run_ids:
        raise RefError(f"{ref} names no run.")
    return run_ids
