import sys
from pathlib import Path

import click

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json
from dprov_analyzer.report.text import counted
from dprov_analyzer.settings import load_settings
from dprov_analyzer.store.opening import StoreLocation, open_store


@click.command("reindex")
@click.option(
    "--config",
    type=options.FILE,
    help="First replace the store's rules and prices with these settings'.",
)
@options.db_option
@options.json_option
def command(config: Path | None, db: StoreLocation, as_json: bool) -> None:
    """Derive every run and anomaly again from the stored spans.

    It is safe beside a running server. If it is stopped, the next reader finishes the job.

    \b
    dprov reindex
    """
    settings = None if config is None else load_settings(config)
    rules, prices = (settings.rules, settings.prices) if settings else (None, None)
    with open_store(db, create=False, rules=rules, prices=prices) as store:
        hidden = not sys.stderr.isatty()
        with click.progressbar(length=100, label="Reindexing", file=sys.stderr, hidden=hidden) as bar:
            runs = store.reindex(lambda done, total: bar.update(100 * done // total - bar.pos))
        stats = store.stats()
    if as_json:
        echo_json({"runs": runs, "spans": stats.spans, "anomalies": stats.anomalies})
    else:
        click.echo(f"Derived {counted(runs, 'run')} from {counted(stats.spans, 'span')}.")
