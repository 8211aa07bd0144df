import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import click
from msgspec import structs

from dprov_analyzer.cli import options
from dprov_analyzer.cli.printing import echo_json, paint
from dprov_analyzer.drift.check import drift_between, find_drift
from dprov_analyzer.drift.result import DriftResult
from dprov_analyzer.errors import RefError
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.output import write_whole
from dprov_analyzer.report.drift import drift_data
from dprov_analyzer.report.drift_text import drift_text
from dprov_analyzer.settings import Settings

_FILE_NAME = re.compile(r"[^\s=]+\.(?:jsonl?|ndjson|pb|gz|zst)", re.IGNORECASE)


@click.command("drift")
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(exists=True))
@click.option("--before", metavar="QUERY", required=True, help="The earlier runs, or their file.")
@click.option("--after", metavar="QUERY", required=True, help="The later runs, or their file.")
@click.option(
    "--false-alarm-rate",
    metavar="RATE",
    type=options.FiniteRange(0, 1, min_open=True, max_open=True),
    help="How often it may find drift with nothing changed. Default: the settings', else 0.01.",
)
@click.option(
    "--min-effect",
    metavar="SHARE",
    type=options.FiniteRange(0, 1, max_open=True),
    help="The least change that counts, in a share near 50%. Default: the settings', else 0.05.",
)
@click.option("--across-contexts", is_flag=True, help="Pool the runs of all contexts.")
@options.with_settings
@options.with_resolver
@options.json_option
@options.html_option
@options.markdown_option
def command(
    files: tuple[str, ...],
    before: str,
    after: str,
    false_alarm_rate: float | None,
    min_effect: float | None,
    across_contexts: bool,
    settings: Settings,
    resolver: Resolver,
    as_json: bool,
    html: Path | None,
    markdown: Path | None,
) -> None:
    """Say what changed between two populations of runs: releases, days or tenants.

    The queries select from the given trace files and folders, else from the store.

    \b
    Exit codes: 0 no drift, 1 drift, 2 bad usage or input, 3 too few runs.

    \b
    dprov drift --before 'version = 1.4' --after 'version = 1.5'
    """
    given = {"false_alarm_rate": false_alarm_rate, "min_effect": min_effect}
    drift = replace(settings.drift, **{name: value for name, value in given.items() if value is not None})
    result = _compared(resolver, files, before, after, replace(settings, drift=drift), across_contexts)
    # The verdict comes first, so that a report that cannot be written does not hide it.
    if as_json:
        echo_json(drift_data(result))
    else:
        click.echo(drift_text(result, paint()))
    if html:
        from dprov_analyzer.report.html.drift import drift_html

        write_whole(html, drift_html(result))
    if markdown:
        from dprov_analyzer.report.drift_markdown import drift_markdown

        write_whole(markdown, drift_markdown(result))
    sys.exit(result.verdict.exit_code)


def _compared(
    resolver: Resolver, files: tuple[str, ...], before: str, after: str, settings: Settings, pooled: bool
) -> DriftResult:
    paths = [side for side in (before, after) if os.path.exists(side)]
    for side in (before, after):
        if side not in paths:
            _check_query(side)
    if len(paths) == 2 and not files:
        result = drift_between(resolver.runs(before), resolver.runs(after), settings, across_contexts=pooled)
        old, new = structs.replace(result.before, query=before), structs.replace(result.after, query=after)
        return structs.replace(result, before=old, after=new)
    if paths:
        raise click.UsageError(f"{paths[0]} is a file. Give --before and --after two files, or two queries.")
    before, after = before.removeprefix("query:"), after.removeprefix("query:")
    if not files:
        return find_drift(resolver.reader, before, after, settings, across_contexts=pooled)
    from dprov_analyzer.store.memory import InMemoryTraceStore

    store = InMemoryTraceStore(settings.rules, prices=settings.prices)
    store.add_spans([span for run in resolver.runs(*files) for span in run.spans])
    return find_drift(store, before, after, settings, across_contexts=pooled)


def _check_query(side: str) -> None:
    """Refuse a missing file or a bare version, which would be read as a query for a step of that name."""
    from dprov_analyzer.query.hints import is_bare_version

    if _FILE_NAME.fullmatch(side):
        raise RefError(f"{side}: no such file")
    if is_bare_version(side):
        raise click.UsageError(f"Each side is a query. For a release, write 'version = {side}'.")
