import sys
from dataclasses import asdict

import click

from dprov_analyzer.cli import EXIT_BAD_INPUT, options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.store.copying import Copied, copy_store
from dprov_analyzer.store.opening import StoreLocation, open_store


@click.command("copy")
@click.option(
    "--from",
    "source",
    type=StoreLocation,
    metavar="STORE",
    required=True,
    help="A file, or a postgresql:// URL.",
)
@click.option("--to", "target", type=StoreLocation, metavar="STORE", required=True, help="Likewise.")
@options.json_option
def command(source: StoreLocation, target: StoreLocation, as_json: bool) -> None:
    """Copy a store into another: its spans, pins, rules, prices and undelivered alerts.

    Run it again after a stop or more spans: it skips what is there. No anomaly is announced twice.

    \b
    dprov copy --from .dprov/runs.db --to postgresql://dprov@db/dprov
    """
    if _is_one_store(source, target):
        raise click.UsageError("--from and --to name the same store.")
    with open_store(source, create=False) as origin, open_store(target) as store:
        hidden = not sys.stderr.isatty()
        with click.progressbar(
            length=origin.stats().spans, label="Copying", file=sys.stderr, hidden=hidden
        ) as bar:
            copied = copy_store(origin, store, bar.update)
        runs = store.count_runs()
    if not copied.rules:
        warn(f"{target} keeps its own rules and prices, since an analyzer is running with them")
    for trace_id in copied.damaged_traces:
        warn(f"left out the trace {trace_id}, whose stored spans are damaged")
    if as_json:
        echo_json({**asdict(copied), "stored_runs": runs})
    else:
        click.echo(f"{_summary(copied)} {printable(str(target))} holds {counted(runs, 'run')}.")
    if copied.damaged_traces:
        sys.exit(EXIT_BAD_INPUT)


def _is_one_store(first: StoreLocation, second: StoreLocation) -> bool:
    if first.path and second.path:
        return first.path.expanduser().resolve() == second.path.expanduser().resolve()
    return first.url == second.url


def _summary(copied: Copied) -> str:
    parts = [counted(copied.spans, "span")]
    parts += [
        counted(count, name) for count, name in ((copied.pins, "pin"), (copied.alerts, "alert")) if count
    ]
    skipped = f" Passed over {copied.skipped_traces:,} that it had." if copied.skipped_traces else ""
    return f"Copied {counted(copied.traces, 'trace')} ({', '.join(parts)}).{skipped}"
