"""Spans on disk: while the endpoint is away, and when it is still away at exit."""

import pickle
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, SpanContext, Status, TraceFlags, TraceState

from dprov_otel.backpressure.tiers import Item
from dprov_otel.capture import encodable

_LENGTH_BYTES = 8


class SpillFile:
    """A first-in, first-out file of chunks of spans. It has no name, and goes when the process does."""

    def __init__(self, folder: Path | None, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._file: IO[bytes] | None = None
        self._read_at = self._write_at = 0
        # Resources and scopes are few and shared, so they stay in memory.
        self._origins: dict[tuple[int, int], Any] = {}

    def __bool__(self) -> bool:
        return self._read_at < self._write_at

    def write(self, items: list[Item]) -> None:
        """Append a chunk. Raises OSError when there is no room."""
        if self._write_at >= self._max_bytes:
            raise OSError(f"the spill file has reached its limit of {self._max_bytes} bytes")
        if self._file is None:
            # Unbuffered, so that a forked child that closes its copy writes nothing.
            self._file = tempfile.TemporaryFile(prefix="dprov-", dir=self._folder, buffering=0)  # noqa: SIM115
        data = pickle.dumps([self._packed(item) for item in items])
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
        items = [self._unpacked(packed) for packed in pickle.loads(data)]
        if not self:
            self.close()
        return items

    def close(self) -> None:
        """Give the disk space back."""
        if self._file is not None:
            self._file.close()
        self._file, self._read_at, self._write_at, self._origins = None, 0, 0, {}

    def _packed(self, item: Item) -> tuple[Any, ...]:
        """Take an item apart for `pickle`, which refuses the locks in the SDK's containers."""
        span = item.span
        resource, scope = span.resource, span.instrumentation_scope
        self._origins[id(resource), id(scope)] = resource, scope
        fields = {
            "name": _plain(span.name),
            "context": _plain(span.context),
            "parent": _plain(span.parent),
            "kind": span.kind,
            "start_time": span.start_time,
            "end_time": span.end_time,
            "status": Status(span.status.status_code, _plain(span.status.description)),
            "attributes": _plain(span.attributes),
            "events": [
                Event(_plain(event.name), _plain(event.attributes), event.timestamp) for event in span.events
            ],
            "links": [Link(_plain(link.context), _plain(link.attributes)) for link in span.links],
        }
        dropped = span.dropped_attributes, span.dropped_events, span.dropped_links
        return item.tier, item.epoch, (id(resource), id(scope)), fields, dropped

    def _unpacked(self, packed: tuple[Any, ...]) -> Item:
        tier, epoch, origin, fields, dropped = packed
        resource, scope = self._origins[origin]
        span = _RestoredSpan(**fields, resource=resource, instrumentation_scope=scope)
        span.dropped_attributes, span.dropped_events, span.dropped_links = dropped
        return Item(span, tier, epoch)


class _RestoredSpan(ReadableSpan):
    # The SDK works these out from its own containers, which did not go to disk.
    dropped_attributes = dropped_events = dropped_links = 0


def _plain(value: Any) -> Any:
    """Replace subclasses, such as enums, by their base types, since `pickle` may refuse them."""
    if value is None or type(value) in (int, float, bool, bytes):
        return value
    if isinstance(value, str):
        return encodable(str.__str__(value))
    if isinstance(value, SpanContext):
        state = TraceState(list(value.trace_state.items())) if value.trace_state else None
        flags = TraceFlags(value.trace_flags or 0)
        return SpanContext(value.trace_id, value.span_id, value.is_remote, flags, state)
    if isinstance(value, Mapping):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, int):
        return int(value)
    return float(value) if isinstance(value, float) else bytes(value)


def save_unsent(chunks: Iterable[list[Item]], folder: Path | None) -> Path:
    """Write chunks as OTLP files, for `dprov import`, in a new folder that only this user can open."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    saved = Path(tempfile.mkdtemp(prefix="dprov-unsent-", dir=folder))
    for number, items in enumerate(chunks):
        request = encode_spans([item.span for item in items])
        (saved / f"{number:06}.pb").write_bytes(request.SerializeToString())
    return saved
