"""A job: move traces from the log into their own rows, and derive their runs. No run is stored otherwise.

The work is done between a read and a short write, so it holds up no sender. Any process may run any job.
If another got to one of its traces first, the write is rolled back and the job reads again.
"""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import groupby
from operator import itemgetter
from typing import Any, Final

from msgspec import Struct, msgpack
from msgspec.structs import astuple, replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.paging import PageFile
from dprov_analyzer.store import arrivals, chunks
from dprov_analyzer.store.derivation import (
    Criteria,
    DerivedRun,
    Identity,
    LoadedTrace,
    TraceKey,
    derive_traces,
)
from dprov_analyzer.store.history import Committed
from dprov_analyzer.store.sql import indexing, requests, settings
from dprov_analyzer.store.sql.database import Connection, Database, Dialect, changing, rows_among
from dprov_analyzer.store.sql.loading import stand_in_runs
from dprov_analyzer.store.sql.requests import Pending, Piece, PieceReader
from dprov_analyzer.store.sql.rows import rows_of

# Past either of these, new spans are only stored. The trace is then stale, and is derived less often.
MAX_STORED_SPANS: Final = 500
MAX_NEW_SPANS: Final = 2000
STALE_COLUMNS: Final = "id, span_count, key, edition"
# Smaller chunks compress badly. They are merged once there are a few, so each span moves only so often.
_SMALL_CHUNK_SPANS: Final = 32
_SMALL_CHUNKS_TOLERATED: Final = 2
# Past this, a trace is paged. That saves most of its memory and costs CPU, above all with parallel agents.
_HUGE_TRACE_SPANS: Final = 20_000
# It takes the place of spans that were damaged in the log, so that their trace shows as damaged.
_DAMAGED_CHUNK: Final = b"damaged"


class Job(Struct, array_like=True):
    traces: list[Pending]
    # For a trace that kills whoever derives it: keep its spans, and give it runs that say so.
    gives_up: bool = False


class _Row(Struct, gc=False):
    """A row of `traces`, or the start of a new one."""

    id: str
    span_count: int = 0
    resent: int = 0
    overflowed: bool = False
    received_ns: int = 0
    active_ns: int = 0
    edition: int = 0
    derived_edition: int = 0
    derived_spans: int = 0
    behind: bool = False
    underivable: bool = False
    untold: bytes | None = None
    key: TraceKey = None
    # It tells the trace from one of the same id that was started after this one was pruned.
    first_chunk: int | None = None


_WRITTEN_COLUMNS: Final = _Row.__struct_fields__[1:-2]


class _Change(Struct, gc=False):
    """What a job has made of one trace, since it read `row`."""

    trace: Pending
    row: _Row
    pieces: list[Piece]
    added_spans: int = 0
    resent: int = 0
    overflowed: bool = False
    active_ns: int = 0
    dropped_chunks: list[int] = []
    new_chunks: list[bytes] = []
    # None if its spans are only stored.
    loaded: LoadedTrace | None = None


class _ConflictError(Exception):
    """Another process changed one of the job's traces."""


def stale_traces(rows: Iterable[Any]) -> list[Pending]:
    """Read rows of STALE_COLUMNS."""
    return [Pending(trace_id, count, key=key, edition=edition) for trace_id, count, key, edition in rows]


def run_job(database: Database, reader: PieceReader, job: Job) -> None:
    while job.traces:
        with ExitStack() as files, suppress(_ConflictError):
            with database.reading() as db:
                criteria, changes = settings.criteria(db), _load(db, database.dialect, reader, job, files)
            if not changes:
                return
            runs = derive_traces([change.loaded for change in changes if change.loaded], criteria)
            job = Job(_commit(database, changes, runs, criteria, job.gives_up))


def _rows(db: Connection, dialect: Dialect, trace_ids: Iterable[str]) -> dict[str, _Row]:
    sql = f"""SELECT id, {", ".join(_WRITTEN_COLUMNS)}, key, (SELECT min(key) FROM chunks WHERE trace = t.key)
        FROM traces t WHERE {dialect.trace_id} IN ({{}})"""
    return {row[0]: _Row(*row) for row in rows_among(db, sql, trace_ids)}


def _load(db: Connection, dialect: Dialect, reader: PieceReader, job: Job, files: ExitStack) -> list[_Change]:
    """Load the job's traces, but for those that are gone or that another process has dealt with."""
    rows, is_latest = _rows(db, dialect, [trace.id for trace in job.traces]), settings.is_latest(db)
    waiting = reader.read(db, [piece for trace in job.traces for piece in trace.pieces])
    changes = []
    for trace in job.traces:
        row, pieces = (
            rows.get(trace.id) or _Row(trace.id),
            [piece for piece in trace.pieces if piece in waiting],
        )
        is_stale = row.key is not None and (row.derived_edition < trace.edition or (row.behind and is_latest))
        if not (pieces if trace.pieces else is_stale):
            continue
        contents = list(map(waiting.pop, pieces))
        arrived, is_damaged = requests.decode_pieces(contents), None in contents
        change = _Change(trace, row, pieces, len(arrived), overflowed=row.overflowed or trace.overflowed)
        change.active_ns = arrivals.last_activity(arrived, trace.last_ns)
        is_large = row.span_count > MAX_STORED_SPANS or trace.span_count > MAX_NEW_SPANS
        if job.gives_up or (pieces and (is_large or is_damaged or row.underivable or not arrived)):
            change.new_chunks = chunks.pack(arrived) + ([_DAMAGED_CHUNK] if is_damaged else [])
        else:
            change.loaded = LoadedTrace(arrived, change.overflowed)
        changes.append(change)
    _add_stored_spans(db, dialect, [change for change in changes if change.loaded], files)
    return changes


def _add_stored_spans(db: Connection, dialect: Dialect, changes: list[_Change], files: ExitStack) -> None:
    stored = {change.row.key: change for change in changes if change.row.first_chunk is not None}
    for change in changes:
        if change.row.key not in stored:
            _merge(db, change, (), files)
    if stored:
        marks = ", ".join("?" * len(stored))
        sql = f"SELECT trace, key, data FROM chunks WHERE trace IN ({marks}) ORDER BY trace, key"
        for key, rows in groupby(dialect.stream(db, sql, list(stored)), itemgetter(0)):
            _merge(db, stored[key], rows, files)


def _unpacker(span_count: int, files: ExitStack) -> Callable[[bytes], list[Span]]:
    """Choose how to unpack a trace's chunks. A huge trace is paged, if there can be a temporary file."""
    if span_count > _HUGE_TRACE_SPANS:
        with suppress(OSError):
            pages = PageFile(files.enter_context(tempfile.TemporaryFile(buffering=0)))  # noqa: SIM115
            return lambda data: pages.page_out(chunks.unpack(data))
    return chunks.unpack


def _merge(db: Connection, change: _Change, chunk_rows: Iterable[Any], files: ExitStack) -> None:
    """Join a trace's new spans to its stored ones, drop resends, and decide which chunks to rewrite."""
    assert change.loaded is not None
    row, arrived, copies = change.row, change.loaded.spans, arrivals.Copies()
    unpack = _unpacker(row.span_count, files)
    parts = None
    if not row.underivable:
        with suppress(*chunks.DAMAGE):
            parts = {chunk: copies.admit(unpack(data)) for _, chunk, data in chunk_rows}
    if parts is None:
        change.new_chunks, change.loaded = (
            chunks.pack(arrived),
            LoadedTrace((), False, stand_in_runs(db, row.key)),
        )
        return
    new = copies.admit(arrived)
    small = [chunk for chunk, part in parts.items() if len(part.spans) < _SMALL_CHUNK_SPANS]
    untidy = {chunk for chunk, part in parts.items() if part.resent}
    if len(small) + (0 < len(new.spans) < _SMALL_CHUNK_SPANS) > _SMALL_CHUNKS_TOLERATED:
        untidy.update(small)
    change.dropped_chunks = sorted(untidy)
    moved: list[Span] = [span for chunk in change.dropped_chunks for span in parts[chunk].spans]
    change.new_chunks = chunks.pack([*moved, *new.spans])
    change.added_spans = copies.count - row.span_count
    change.resent = new.resent + sum(part.resent for part in parts.values())
    change.overflowed |= any(part.refused for part in (*parts.values(), new))
    change.loaded = LoadedTrace(
        [span for part in (*parts.values(), new) for span in part.spans], change.overflowed
    )


def _commit(
    database: Database,
    changes: list[_Change],
    runs: Sequence[list[DerivedRun]],
    criteria: Criteria,
    gives_up: bool,
) -> list[Pending]:
    """Write the job's spans and runs, and return the traces that have to be derived because of it."""
    dialect, trace_ids = database.dialect, sorted(change.row.id for change in changes)
    run_rows = [[rows_of(run) for run in of_trace] for of_trace in runs]
    # The log has the spans until this commit is on disk, so it need not wait for that.
    with changing(database, alone=criteria.rules.needs_history, is_durable=False) as db:
        dialect.reserve_traces(db, trace_ids)
        dialect.lock_traces(db, trace_ids)
        current, is_behind = _rows(db, dialect, trace_ids), not settings.is_latest(db)
        rows = [_changed(current.get(change.row.id), change, is_behind, gives_up) for change in changes]
        db.executemany(
            f"""INSERT INTO traces ({dialect.trace_id}, {", ".join(_WRITTEN_COLUMNS)})
            VALUES (?{", ?" * len(_WRITTEN_COLUMNS)}) ON CONFLICT ({dialect.trace_id})
            DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _WRITTEN_COLUMNS)}""",
            [astuple(row)[:-2] for row in rows],
        )
        keys = dict(
            rows_among(db, f"SELECT id, key FROM traces WHERE {dialect.trace_id} IN ({{}})", trace_ids)
        )
        dropped = [(change.row.key, chunk) for change in changes for chunk in change.dropped_chunks]
        dialect.delete_chunks(db, dropped)
        added = [(keys[change.row.id], data) for change in changes for data in change.new_chunks]
        db.executemany("INSERT INTO chunks (trace, data) VALUES (?, ?)", added)
        derived = [change.row for change in changes if change.loaded]
        announced = indexing.drop_runs(db, dialect, [row.key for row in derived if row.key is not None])
        committed = [
            Committed(keys[row.id], of_trace, announced.get(row.key, ()), _identities(row.untold))
            for row, of_trace in zip(derived, runs, strict=True)
        ]
        again = indexing.add_runs(db, list(zip(committed, run_rows, strict=True)), criteria.rules)
        # Last, since jobs that share a request wait for each other from here on.
        if not requests.remove_pieces(db, dialect, [piece for change in changes for piece in change.pieces]):
            raise _ConflictError
        sql = f"SELECT {STALE_COLUMNS} FROM traces WHERE key IN ({{}})"
        return stale_traces(rows_among(db, sql, keys.values() if gives_up else again))


def _changed(current: _Row | None, change: _Change, is_behind: bool, gives_up: bool) -> _Row:
    """Return the row to write, given the row as it is now that it is locked."""
    before, trace = change.row, change.trace
    row = replace(current) if current else _Row(before.id)
    if change.loaded or not change.pieces:
        # Spans that were only stored meanwhile leave a trace stale, and do not undo the work on a large one.
        is_same = _derivation_of(row) == _derivation_of(before)
        if not is_same or (change.pieces and row.edition != before.edition):
            raise _ConflictError
    if change.pieces or gives_up:
        # Keys of requests are never used again, so a pruned trace of this id had other editions.
        row.edition = row.edition + 1 if current else change.pieces[0][0]
        row.received_ns = max(row.received_ns, trace.last_ns)
    row.span_count += change.added_spans
    row.resent += change.resent
    row.active_ns = max(row.active_ns, change.active_ns)
    row.overflowed, row.underivable = row.overflowed or change.overflowed, row.underivable or gives_up
    if change.loaded:
        row.derived_edition = row.edition if change.pieces else before.edition
        row.derived_spans, row.behind = before.span_count + change.added_spans, is_behind
        row.untold = None if row.derived_edition == row.edition else row.untold
    elif trace.has_root:
        row.derived_spans = 0
    return row


def _derivation_of(row: _Row) -> tuple[int, bool, int | None]:
    return row.derived_edition, bool(row.behind), row.first_chunk


def _identities(data: bytes | None) -> frozenset[Identity] | None:
    return None if data is None else msgpack.decode(data, type=frozenset[Identity])
