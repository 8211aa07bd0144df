"""The log of requests. Spans are appended to it as they came, and wait there until their trace is stored.

A request has an index of its traces, and a byte for each that says whether its spans still wait. The
spans of one trace in one request are a *piece*. A request is deleted with its last piece.
"""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain, compress, count, groupby
from typing import Any, Final

from msgspec import Struct, msgpack

from dprov_analyzer.otlp.batch import CheckedRequest
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.store import arrivals, chunks
from dprov_analyzer.store.sql.database import (
    Connection,
    Database,
    Dialect,
    changing,
    execute_among,
    rows_among,
)

# Before compression. Past this, senders have to wait. Past half of it, the oldest traces stop waiting.
MAX_BACKLOG_BYTES: Final = 256 * 2**20
# What a smaller request and a smaller span count as, so that their numbers are bounded too.
_MIN_REQUEST_BYTES: Final = 16 * 1024
_MIN_SPAN_BYTES: Final = 512
_MAX_CACHED_BYTES: Final = 32 * 2**20

# A request's key, the trace's position in its index, and the number of spans.
Piece = tuple[int, int, int]


class Pending(Struct, array_like=True, gc=False):
    """A trace whose runs are out of date: it has pieces in the log, or stored spans to derive."""

    id: str
    span_count: int = 0
    pieces: list[Piece] = []
    # When its first and its last piece came. The first counts as 0 if the log needs the room.
    first_ns: int = 0
    last_ns: int = 0
    # Who appended its last piece.
    writer: int = 0
    has_root: bool = False
    overflowed: bool = False
    # With no pieces: its key in `traces`, and the edition that its runs have to show.
    key: Any = None
    edition: int = 0


class Index(Struct, frozen=True, array_like=True, gc=False):
    """A request's traces. The lists of numbers below hold positions among them. This is a stored format."""

    trace_ids: list[str]
    span_counts: list[int]
    roots: list[int]
    overflows: list[int]
    # The trace of each span, if the request is OTLP protobuf. Otherwise it is one chunk.
    owners: list[int] | None = None


_decode_index: Final = msgpack.Decoder(Index).decode


def index_of(spans: Sequence[Span] | CheckedRequest, overflowed: Collection[str] = ()) -> Index:
    """Index spans by trace. `overflowed` names the traces of which spans were refused."""
    if isinstance(spans, CheckedRequest):
        return Index(
            spans.trace_ids, list(Counter(spans.owners).values()), list(spans.roots), [], spans.owners
        )
    traces = {trace_id: list[Span]() for trace_id in overflowed} | arrivals.by_trace(spans)
    roots = [position for position, piece in enumerate(traces.values()) if arrivals.has_root(piece)]
    return Index(list(traces), list(map(len, traces.values())), roots, list(range(len(overflowed))))


def append(database: Database, spans: Sequence[Span] | CheckedRequest, index: Index, writer: int) -> None:
    data = spans.data if isinstance(spans, CheckedRequest) else chunks.encode(spans)
    size = max(len(data), _MIN_REQUEST_BYTES, _MIN_SPAN_BYTES * len(spans))
    body = chunks.compress_quickly(msgpack.encode(index)), chunks.compress_quickly(data)
    with changing(database) as db:
        key = database.dialect.insert(
            db,
            "INSERT INTO requests (received_ns, writer, size, largest_piece, waiting) VALUES (?, ?, ?, ?, ?)",
            (time.time_ns(), writer, size, max(index.span_counts), b"\1" * len(index.trace_ids)),
        )
        db.execute("INSERT INTO request_bodies VALUES (?, ?, ?)", (key, *body))


def usage(db: Connection) -> tuple[int, int]:
    """Return the bytes in the log, and a number of spans that no trace in it exceeds."""
    sql = "SELECT coalesce(sum(size), 0), coalesce(sum(largest_piece), 0) FROM requests"
    size, spans = db.execute(sql).fetchone()
    return int(size), int(spans)


def waiting_traces(db: Connection) -> dict[str, Pending]:
    """Return the traces that have pieces in the log, by id."""
    rows = db.execute(
        """SELECT r.key, r.received_ns, r.writer, r.size, r.waiting, b.traces
        FROM requests r CROSS JOIN request_bodies b WHERE b.key = r.key ORDER BY r.key"""
    ).fetchall()
    traces: dict[str, Pending] = {}
    newer_bytes = sum(row[3] for row in rows)
    for key, received_ns, writer, size, waiting, packed in rows:
        newer_bytes -= size
        first_ns = 0 if newer_bytes > MAX_BACKLOG_BYTES // 2 else received_ns
        try:
            index = _decode_index(chunks.decompress(packed))
        except chunks.DAMAGE:
            # Nothing says whose spans these were. They must not keep the rest from being read.
            continue
        for position, trace_id, span_count in compress(
            zip(count(), index.trace_ids, index.span_counts), waiting
        ):
            trace = traces.get(trace_id)
            if trace is None:
                trace = traces[trace_id] = Pending(trace_id, 0, [], first_ns)
            trace.pieces.append((key, position, span_count))
            trace.span_count += span_count
            trace.last_ns, trace.writer = received_ns, writer
        for position in index.roots:
            if waiting[position]:
                traces[index.trace_ids[position]].has_root = True
        for position in index.overflows:
            if waiting[position]:
                traces[index.trace_ids[position]].overflowed = True
    return traces


def remove_pieces(db: Connection, dialect: Dialect, pieces: Sequence[Piece]) -> bool:
    """Take pieces out of the log. Return False, and change nothing, if another process took one."""
    waiting = {key: bytearray(flags) for key, _, flags in _requests_of(db, pieces, dialect.for_update)}
    for key, position, _ in pieces:
        if key not in waiting or not waiting[key][position]:
            return False
        waiting[key][position] = 0
    used_up = {key for key, flags in waiting.items() if 1 not in flags}
    for table in ("request_bodies", "requests"):
        execute_among(db, f"DELETE FROM {table} WHERE key IN ({{}})", used_up)
    # Every row exists. As an INSERT, PostgreSQL gets them in one statement.
    db.executemany(
        """INSERT INTO requests VALUES (?, 0, 0, 0, 0, ?)
        ON CONFLICT (key) DO UPDATE SET waiting = excluded.waiting""",
        [(key, bytes(flags)) for key, flags in waiting.items() if key not in used_up],
    )
    return True


def _requests_of(db: Connection, pieces: Iterable[Piece], lock: str = "") -> list[Any]:
    sql = f"SELECT key, received_ns, waiting FROM requests WHERE key IN ({{}}) ORDER BY key {lock}"
    return rows_among(db, sql, sorted({piece[0] for piece in pieces}))


class _Opened(Struct, gc=False):
    """A request that was read. Its pieces are by position, as spans or else still in protobuf."""

    pieces: dict[int, list[Any]]
    bytes_per_piece: int = 0


class PieceReader:
    """Reads pieces, and keeps the rest of their requests for the next call, so that each is opened once."""

    def __init__(self) -> None:
        # By the request's key and time, since a database that is restored may give a key out again.
        self._cache: dict[tuple[int, int], _Opened] = {}

    def read(self, db: Connection, pieces: Collection[Piece]) -> dict[Piece, list[Any] | None]:
        """Return those pieces that still wait, for `decode_pieces`, or None for one that is damaged."""
        by_request: dict[int, list[Piece]] = {}
        for piece in pieces:
            by_request.setdefault(piece[0], []).append(piece)
        flags = {(key, received_ns): waiting for key, received_ns, waiting in _requests_of(db, pieces)}
        cached, self._cache, room = self._cache, {}, _MAX_CACHED_BYTES
        oldest = min(flags, default=(0, 0))
        spans: dict[Piece, list[Any] | None] = {}
        for request in sorted(flags.keys() | {request for request in cached if request >= oldest}):
            opened = cached.pop(request, None) or _Opened({})
            if waiting := flags.get(request):
                wanted = [piece for piece in by_request[request[0]] if waiting[piece[1]]]
                if any(piece[1] not in opened.pieces for piece in wanted):
                    opened = _open(db, request[0])
                spans |= {piece: opened.pieces.pop(piece[1], None) for piece in wanted}
                # Drop what other processes have taken, once that is much of it.
                if len(opened.pieces) > 1.25 * (waiting.count(1) - len(wanted)):
                    opened.pieces = {
                        position: rest for position, rest in opened.pieces.items() if waiting[position]
                    }
            if opened.pieces and room > 0:
                self._cache[request] = opened
                room -= opened.bytes_per_piece * len(opened.pieces)
        return spans


def _open(db: Connection, key: int) -> _Opened:
    """Read a request's pieces from the log. A damaged request has none."""
    packed, data = db.execute("SELECT traces, data FROM request_bodies WHERE key = ?", (key,)).fetchone()
    with suppress(*chunks.DAMAGE):
        index = _decode_index(chunks.decompress(packed))
        bytes_per_piece = chunks.encoded_size(data) // len(index.trace_ids)
        if index.owners is None:
            traces = arrivals.by_trace(chunks.unpack(data))
            pieces = {position: traces.get(trace_id, []) for position, trace_id in enumerate(index.trace_ids)}
            return _Opened(pieces, 2 * bytes_per_piece)
        from dprov_analyzer.otlp.protobuf_parts import split_request

        encoded: list[list[Any]] = [[] for _ in index.trace_ids]
        for position, span in zip(index.owners, split_request(chunks.decompress(data)), strict=True):
            encoded[position].append(span)
        return _Opened(dict(enumerate(encoded)), bytes_per_piece)
    return _Opened({})


def decode_pieces(pieces: Iterable[list[Any] | None]) -> list[Span]:
    """Decode what `PieceReader` read. A trace's spans then lie together in memory, however they came."""
    spans: list[Span] = []
    for kind, group in groupby(chain.from_iterable(filter(None, pieces)), type):
        if kind is Span:
            spans += group
        else:
            from dprov_analyzer.otlp.protobuf_parts import decode_spans

            spans += decode_spans(group)
    return spans
