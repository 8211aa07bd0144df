"""Spans on disk: while the endpoint is away, and when it is still away at exit."""

import marshal
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, SpanContext, SpanKind, Status, StatusCode, TraceFlags, TraceState

from dprov_otel.backpressure.tiers import Item
from dprov_otel.capture import encodable
from dprov_otel.vocabulary import Priority

_LENGTH_BYTES = 8


class SpillFile:
    """A first-in, first-out file of chunks of spans. It has no name, and goes when the process does."""

    def __init__(self, folder: Path | None, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._file: IO[bytes] | None = None
        self._read_at = self._write_at = 0
        # Resources and scopes are few and shared, so they stay in memory.
        self._origins: dict[int, Any] = {}

    def __bool__(self) -> bool:
        return self._read_at < self._write_at

    def write(self, items: list[Item]) -> None:
        """Append a chunk. Raises OSError when there is no room."""
        if self._write_at >= self._max_bytes:
            raise OSError(f"the spill file has reached its limit of {self._max_bytes} bytes")
        if self._file is None:
            # Unbuffered, so that a forked child that closes its copy writes nothing.
            self._file = tempfile.TemporaryFile(prefix="dprov-", dir=self._folder, buffering=0)  # noqa: SIM115
        data = marshal.dumps([self._packed(item) for item in items])
        record = len(data).to_bytes(_LENGTH_BYTES) + data
        self._file.seek(self._write_at)
        if self._file.write(record) != len(record):
            raise OSError("the disk is full")
        self._write_at += len(record)

    def read(self) -> list[Item]:
        """Take the oldest chunk."""
        assert self._file is not None
        self._file.seek(self._read_at)
        data = self._file.read(int.from_bytes(self._file.read(_LENGTH_BYTES)))
        self._read_at += _LENGTH_BYTES + len(data)
        items = [self._unpacked(*fields) for fields in marshal.loads(data)]
        if not self:
            self.close()
        return items

    def close(self) -> None:
        """Give the disk space back."""
        if self._file is not None:
            self._file.close()
        self._file, self._read_at, self._write_at, self._origins = None, 0, 0, {}

    def _packed(self, item: Item) -> tuple[Any, ...]:
        span = item.span
        origin = span.resource, span.instrumentation_scope
        self._origins.update({id(part): part for part in origin})
        return (
            None if item.tier is None else int(item.tier),
            item.epoch,
            (id(origin[0]), id(origin[1])),
            (_plain(span.name), span.kind.value, span.start_time, span.end_time),
            (_packed_context(span.context), _packed_context(span.parent)),
            (span.status.status_code.value, _plain(span.status.description)),
            _plain(span.attributes),
            [(_plain(event.name), _plain(event.attributes), event.timestamp) for event in span.events],
            [(_packed_context(link.context), _plain(link.attributes)) for link in span.links],
            (span.dropped_attributes, span.dropped_events, span.dropped_links),
        )

    def _unpacked(self, tier: int | None, epoch: int, *fields: Any) -> Item:
        (
            (resource, scope),
            (name, kind, start, end),
            ids,
            (code, message),
            attributes,
            events,
            links,
            dropped,
        ) = fields
        span = _RestoredSpan(
            name,
            ids[0] and _context(*ids[0]),
            ids[1] and _context(*ids[1]),
            self._origins[resource],
            attributes,
            [Event(*event) for event in events],
            [Link(_context(*target), details) for target, details in links],
            SpanKind(kind),
            status=Status(StatusCode(code), message),
            start_time=start,
            end_time=end,
            instrumentation_scope=self._origins[scope],
        )
        span.dropped_attributes, span.dropped_events, span.dropped_links = dropped
        return Item(span, None if tier is None else Priority(tier), epoch)


class _RestoredSpan(ReadableSpan):
    # The SDK works these out from its own containers, which did not go to disk.
    dropped_attributes = dropped_events = dropped_links = 0


def _plain(value: Any) -> Any:
    """Convert to exact built-in types, for `marshal`. The SDK lets subclasses such as enums through."""
    if value is None or type(value) in (int, float, bool, bytes):
        return value
    if isinstance(value, str):
        return encodable(str.__str__(value))
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else bytes(value)


def _packed_context(context: SpanContext | None) -> tuple[Any, ...] | None:
    if context is None:
        return None
    state = list(context.trace_state.items()) if context.trace_state else None
    return context.trace_id, context.span_id, context.is_remote, int(context.trace_flags), state


def _context(trace_id: int, span_id: int, is_remote: bool, flags: int, state: Any) -> SpanContext:
    return SpanContext(trace_id, span_id, is_remote, TraceFlags(flags), state and TraceState(state))


def save_unsent(chunks: Iterable[list[Item]], folder: Path | None) -> Path:
    """Write chunks as OTLP files, for `dprov import`, in a new folder that only this user can open."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    saved = Path(tempfile.mkdtemp(prefix="dprov-unsent-", dir=folder))
    for number, items in enumerate(chunks):
        request = encode_spans([item.span for item in items])
        (saved / f"{number:06}.pb").write_bytes(request.SerializeToString())
    return saved
