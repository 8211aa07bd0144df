from typing import Final

import click
from msgspec import to_builtins

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.cli.runs import limit_option, nothing_found, open_query, query_argument
from dprov_analyzer.report.listing import paths_text
from dprov_analyzer.store.opening import StoreLocation
from dprov_analyzer.store.paths import find_paths

_TABLE_ROWS: Final = 10


@click.command("paths")
@query_argument
@limit_option(f"The N most common per context. Default: {_TABLE_ROWS}, or all with --json.")
@options.db_option
@options.server_option
@options.json_option
def command(
    words: tuple[str, ...], limit: int | None, db: StoreLocation, server: str | None, as_json: bool
) -> None:
    """Show the paths that each context has taken, and how often.

    A path is a run's structural and critical steps, in order. QUERY is as for `dprov runs`.

    \b
    dprov paths 'label = main'
    """
    if limit is None and not as_json:
        limit = _TABLE_ROWS
    with open_query(words, db, server) as (reader, query):
        contexts = find_paths(reader, query, limit=limit, warn=warn)
    if as_json:
        rows = [{"context": group.context, **to_builtins(path)} for group in contexts for path in group.paths]
        echo_json({"paths": rows})
    else:
        click.echo(paths_text(contexts) or nothing_found(words))
