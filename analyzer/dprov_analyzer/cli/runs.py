from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Final

import click

from dprov_analyzer import figures
from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.query import Node, as_query, query_hints
from dprov_analyzer.query.hints import hints_on_no_match
from dprov_analyzer.report.data import summary_data
from dprov_analyzer.report.listing import runs_table
from dprov_analyzer.report.text import counted
from dprov_analyzer.runs.prices import TotalCost, total_cost
from dprov_analyzer.store.opening import StoreLocation
from dprov_analyzer.store.protocol import RunReader

_TABLE_ROWS: Final = 50

query_argument = click.argument("words", metavar="[QUERY]", nargs=-1)


def limit_option(help: str) -> Callable[[Any], Any]:
    return click.option("--limit", "-n", type=click.IntRange(min=0), metavar="N", help=help)


@click.command("runs")
@query_argument
@limit_option(f"The newest N. Default: {_TABLE_ROWS}, or all with --json.")
@options.db_option
@options.server_option
@options.json_option
def command(
    words: tuple[str, ...], limit: int | None, db: StoreLocation, server: str | None, as_json: bool
) -> None:
    """List the runs that match a query, newest first.

    \b
    dprov runs 'has decide and not verify before decide'
    dprov runs 'has refund(amount > 100) inside "billing agent"'
    dprov runs 'version = 1.4 and tokens > 20000 and started > 2d ago'
    """
    if limit is None and not as_json:
        limit = _TABLE_ROWS
    with open_query(words, db, server) as (reader, query):
        runs = reader.list_runs(query, limit=limit)
        for hint in () if runs else hints_on_no_match(query):
            warn(hint)
        cost = _cost_of_all(reader, query) if len(runs) == limit else total_cost(run.cost for run in runs)
    total = cost.known + cost.unknown
    if as_json:
        echo_json(
            {
                "runs": [summary_data(run) for run in runs],
                "total": total,
                "cost": None if cost.unknown else cost.dollars,
                "cost_at_least": cost.dollars or 0.0,
                "runs_without_cost": cost.unknown,
            }
        )
        return
    if runs:
        click.echo(runs_table(runs))
    if total > len(runs):
        click.echo(f"{len(runs):,} of {counted(total, 'run')}; --limit shows more.{_cost_text(cost)}")
    else:
        click.echo(f"{counted(total, 'run')}.{_cost_text(cost)}" if total else nothing_found(words))


def _cost_of_all(reader: RunReader, query: Node) -> TotalCost:
    totals = reader.totals(query)
    return TotalCost(totals.cost_at_least, totals.runs - totals.runs_without_cost, totals.runs_without_cost)


def _cost_text(cost: TotalCost) -> str:
    if cost.dollars is None:
        return ""
    amount = figures.dollars(cost.dollars)
    if cost.unknown:
        amount = f"at least {amount}; that of {counted(cost.unknown, 'run')} is unknown"
    return f" Cost in all: {amount}."


@contextmanager
def open_query(
    words: tuple[str, ...], db: StoreLocation, server: str | None
) -> Iterator[tuple[RunReader, Node]]:
    """Open the store and parse the query. Warn of each name in it that no run has."""
    text = " ".join(words)
    query = as_query(text.removeprefix("query:"))
    with closing(options.open_reader(db, server)) as reader:
        # Accept a REF such as `label:main` too, unless a step's name begins like it.
        if text.startswith("query:") and text.split()[0] in reader.step_names():
            query = as_query(text)
        for hint in query_hints(query, reader.names):
            warn(hint)
        yield reader, query


def nothing_found(words: tuple[str, ...]) -> str:
    return "No run matches." if words else "No runs yet. `dprov run`, `serve` and `import` add them."
