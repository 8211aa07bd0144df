import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import warn
from dprov_analyzer.cli.serve import serve_until_stopped
from dprov_analyzer.errors import RefError
from dprov_analyzer.store.opening import StoreLocation, open_store
from dprov_analyzer.store.protocol import TraceStore

if TYPE_CHECKING:
    from dprov_analyzer.server.launch import Launch


@click.command("ui")
@options.refs_argument(required=False)
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=0, help="On loopback. Default: a free one."
)
@options.allow_incomplete_option
@click.option("--cases", type=options.FILE, help="The cases file that a run's page adds to.")
@options.db_option
@options.config_option
def command(
    refs: tuple[str, ...],
    port: int,
    allow_incomplete: bool,
    cases: Path | None,
    db: StoreLocation,
    config: Path | None,
) -> None:
    """Browse the store, or just the REFs, in the web UI. Files need no store.

    \b
    dprov ui golden.json candidate.json
    """
    from dprov_analyzer.server import Server, ServerOptions
    from dprov_analyzer.server.launch import Launch
    from dprov_analyzer.store.memory import InMemoryTraceStore

    settings = options.current_settings()
    launch = Launch(
        db=str(db), config=config, allow_incomplete=allow_incomplete, cases=cases and cases.absolute()
    )
    store = (
        InMemoryTraceStore(settings.rules, prices=settings.prices)
        if refs
        else open_store(db, create=False, prices=options.own_prices(settings))
    )
    with closing(store):
        if refs:
            launch = _fill(store, refs, db, launch)
        server_options = ServerOptions(grpc=None, http=f"localhost:{port}", receive=False, launch=launch)
        serve_until_stopped(Server(store, server_options, settings), "" if refs else str(db))


def _fill(store: TraceStore, refs: tuple[str, ...], db: StoreLocation, launch: "Launch") -> "Launch":
    """Load the REFs' runs into the store, and return where commands can find the same runs."""
    from dprov_analyzer.server.ui.loading import traces_in

    paths = [Path(ref) for ref in refs if os.path.exists(ref)]
    from_files = traces_in(paths, warn)
    for spans in from_files.traces:
        store.add_spans(spans)
    with options.open_resolver(db) as stored:
        runs = stored.runs(*(ref for ref in refs if not os.path.exists(ref)))
        for run in runs:
            # With no server to read from, the reader is the store. A run needs all of its trace.
            store.add_spans(cast(TraceStore, stored.reader).get_spans(run.trace_id))
    if not store.count_runs():
        raise RefError(
            f"there is no run in {', '.join(refs)}: a run has a step of an agent, a model or a tool"
        )
    # What the store calls ID@TRACE_ID may be plain ID here, which there means another run.
    is_stored = not paths and not any(run.id.endswith(f"@{run.trace_id}") for run in runs)
    if is_stored:
        return launch
    return replace(launch, db="", files=from_files.sole_files, file_names=from_files.file_names)
