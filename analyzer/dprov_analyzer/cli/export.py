import gzip
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import zstandard
from msgspec.structs import replace

from dprov_analyzer.cli import options
from dprov_analyzer.errors import InputError, RefError
from dprov_analyzer.otlp.encode import Form, encode_file
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.output import standard_stream, write_whole
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.runs.build import runs_of_trace
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.parts import REVISION_KEYS
from dprov_analyzer.store.opening import StoreLocation
from dprov_otel.vocabulary import CONTEXT_ID, LABEL, RUN_ID

_FORM_OF_SUFFIX: dict[str, Form] = {".json": "json", ".pb": "protobuf", ".binpb": "protobuf"}


@click.command("export")
@options.refs_argument()
@click.option("--out", type=options.FILE, help="Default: standard output.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "json", "protobuf"]),
    help="Default: json for .json, protobuf for .pb, else jsonl.",
)
@options.db_option
@options.server_option
def command(
    refs: tuple[str, ...], out: Path | None, form: Form | None, db: StoreLocation, server: str | None
) -> None:
    """Write runs out as OTLP, with every span whole.

    \b
    dprov export label:main --out golden.jsonl
    """
    if out and out.exists() and db.path and db.path.exists() and out.samefile(db.path):
        raise click.UsageError("--out names the store itself.")
    with options.open_resolver(db, server) as resolve:
        side = resolve.side(*refs, whole=True)
    if side.baselines and not side.runs:
        raise RefError("A baseline holds no spans, so there is nothing to export")
    if side.empty:
        raise RefError(f"There is nothing to export: {'; '.join(side.empty)}")
    if side.damaged:
        # The exported copy would look complete, and a gate could pass on it.
        raise InputError(f"Nothing was exported: {side.damaged[0]}")
    runs = side.runs
    spans = [span for run in runs for span in _standalone(run)]
    pieces = encode_file(spans, form or _form_of(out))
    if out is None or str(out) == "-":
        for piece in pieces:
            click.echo(piece, nl=False)
        return
    _write(out, pieces)
    click.echo(
        f"Wrote {counted(len(spans), 'span')} of {counted(len(runs), 'run')} to {printable(str(out))}.",
        err=standard_stream(out) == 1,
    )


def _write(out: Path, pieces: Iterable[bytes]) -> None:
    content = b"".join(pieces)
    if out.suffix.lower() == ".gz":
        content = gzip.compress(content, mtime=0)
    elif out.suffix.lower() == ".zst":
        content = zstandard.compress(content)
    write_whole(out, content)


def _standalone(run: Run) -> Sequence[Span]:
    """Return a run's spans, with the names that it took from spans above it copied to its top spans."""
    if run.id == run.trace_id or [_names(alone) for alone in runs_of_trace(run.spans)] == [_names(run)]:
        return run.spans
    return [
        span if depth else replace(span, attributes=span.attributes | _names(run))
        for span, depth in zip(run.spans, run.span_depths, strict=True)
    ]


def _names(run: Run) -> dict[str, str]:
    names = {RUN_ID: run.id, CONTEXT_ID: run.context, LABEL: run.label, REVISION_KEYS[0]: run.revision}
    names |= {
        "service.version": run.version,
        "deployment.environment.name": run.environment,
        "user.id": run.user,
    }
    return {key: name for key, name in names.items() if name}


def _form_of(out: Path | None) -> Form:
    name = out.name.lower().removesuffix(".gz").removesuffix(".zst") if out else ""
    return _FORM_OF_SUFFIX.get(Path(name).suffix, "jsonl")
