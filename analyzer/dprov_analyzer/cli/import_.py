import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import click

from dprov_analyzer.cli import EXIT_BAD_INPUT, options
from dprov_analyzer.cli.printing import echo_json, warn
from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.files import read_batches, trace_files
from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.store.opening import StoreLocation, open_store
from dprov_analyzer.store.protocol import TraceStore
from dprov_otel.vocabulary import CONTEXT_ID, LABEL, RUN_ID

_SECONDS_BETWEEN_LINES = 5.0


@dataclass
class _Counts:
    files: int = 0
    spans: int = 0
    rejected_spans: int = 0
    failed_files: int = 0

    def fail(self, error: InputError) -> None:
        self.failed_files += 1
        click.echo(f"dprov: {printable(str(error))}", file=sys.stderr)


@click.command("import")
@click.argument(
    "paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False)
)
@options.context_option
@options.label_option
@options.db_option
@options.json_option
def command(
    paths: tuple[Path, ...], context: str | None, label: str | None, db: StoreLocation, as_json: bool
) -> None:
    """Read trace files, or folders of them, into the store.

    Reads OTLP (JSON, JSON Lines, protobuf), the Collector's files, the exports of Langfuse, MLflow,
    Jaeger and Tempo, Python console dumps and DProvenanceKit stores. Spans imported twice count once.
    Of a damaged file it keeps what it can, and exits with 2.

    \b
    dprov import traces.jsonl --label main
    """
    names = {key: values.text(name) for key, name in ((CONTEXT_ID, context), (LABEL, label)) if name}
    counts = _Counts()
    files = _files(paths, counts)
    with open_store(db) as store:
        before = store.count_runs()
        with _progress(sum(map(_size, files))) as show:
            done = 0
            for path in files:
                _import_file(path, names, store, counts, partial(show, done))
                done += _size(path)
        runs = store.count_runs()
    new_runs = max(runs - before, 0)
    if as_json:
        echo_json({**asdict(counts), "new_runs": new_runs, "stored_runs": runs})
    else:
        click.echo(_summary(counts, new_runs, runs, db))
    if counts.failed_files or counts.rejected_spans:
        sys.exit(EXIT_BAD_INPUT)


def _files(paths: tuple[Path, ...], counts: _Counts) -> list[Path]:
    files: list[Path] = []
    for path in paths:
        try:
            found = trace_files(path) if path.is_dir() else [path]
            if not found:
                raise InputError(f"{path}: this folder holds no trace files")
            files += found
        except InputError as error:
            counts.fail(error)
    return list(dict.fromkeys(files))


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _import_file(
    path: Path,
    names: dict[str, str],
    store: TraceStore,
    counts: _Counts,
    on_progress: Callable[[int], None],
) -> None:
    lost, last = Batch([]), None
    try:
        for batch in read_batches(path, on_progress):
            refused = store.add_spans(with_names(batch.spans, names) if names else batch.spans)
            counts.spans += len(batch.spans) - refused
            lost.extend(Batch([], batch.rejected, batch.problems))
            lost.reject("", "the trace is past the store's limit of spans", refused)
            last = batch.spans[-1] if batch.spans else last
    except InputError as error:
        counts.fail(error)
    else:
        counts.files += 1
        if last is None and not lost.rejected:
            warn(f"{path}: it holds no spans")
    counts.rejected_spans += lost.rejected
    for problem in lost.problems:
        warn(f"{path}: left out {problem}")
    if names and last is not None:
        _check_names(path, names, last, store)


def _check_names(path: Path, names: dict[str, str], span: Span, store: TraceStore) -> None:
    """Warn if the run kept an earlier import's context or label, as it does if that copy was fuller."""
    run = store.get_run(str(span.attributes.get(RUN_ID) or span.trace_id))
    if run and not names.items() <= {CONTEXT_ID: run.context, LABEL: run.label}.items():
        warn(
            f"{path}: run {run.id} was stored before, and keeps its context {run.context!r} and label "
            f"{run.label!r}. To name it anew, import into another --db."
        )


def _summary(counts: _Counts, new_runs: int, runs: int, db: StoreLocation) -> str:
    summary = (
        f"Imported {counted(counts.spans, 'span')} from {counted(counts.files, 'file')}: "
        f"{counted(new_runs, 'new run')}. {printable(str(db))} holds {counted(runs, 'run')}."
    )
    if counts.rejected_spans:
        summary += f" Left out {counted(counts.rejected_spans, 'span')}."
    if counts.failed_files:
        summary += f" Could not read {counted(counts.failed_files, 'file')}."
    return summary


@contextmanager
def _progress(total: int) -> Iterator[Callable[[int, int], None]]:
    """Give a function that shows progress, from the bytes read of finished files and of the current one."""
    if not sys.stderr.isatty():
        yield _plain_progress(total)
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    columns = *Progress.get_default_columns(), DownloadColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Importing", total=total or None)
        yield lambda earlier, present: bar.update(task, completed=earlier + present)


def _plain_progress(total: int) -> Callable[[int, int], None]:
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def show(earlier: int, present: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            whole = f" of {total / 1e6:,.1f}" if total >= earlier + present else ""
            click.echo(f"Importing: {(earlier + present) / 1e6:,.1f}{whole} MB", err=True)

    return show
