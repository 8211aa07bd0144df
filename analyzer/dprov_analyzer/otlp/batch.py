"""The spans that a reader could read, word of those it could not, and the walk that gathers them."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.otlp.span import Resource, Scope, Span

_MAX_PROBLEMS: Final = 10
_MAX_SHOWN: Final = 60


class Batch(Struct):
    """The spans that were read. `problems` holds the reasons for the first few of the `rejected` spans."""

    spans: list[Span]
    rejected: int = 0
    problems: list[str] = []

    def reject(self, name: object, reason: object, count: int = 1) -> None:
        self.rejected += count
        if count and len(self.problems) < _MAX_PROBLEMS:
            subject = f"span {quoted(name)}" if name else "a span" if count == 1 else f"{count} spans"
            self.problems.append(f"{subject}: {reason}")

    def extend(self, other: "Batch") -> None:
        self.spans += other.spans
        self.rejected += other.rejected
        self.problems += other.problems[: _MAX_PROBLEMS - len(self.problems)]


class CheckedRequest(Struct, frozen=True):
    """A protobuf request that is not decoded yet, and has no span to reject."""

    data: bytes
    trace_ids: list[str]
    # The position in `trace_ids` of each span's trace, and of the traces whose root is here.
    owners: list[int]
    roots: set[int]
    decode: Callable[[bytes], Batch]

    def __len__(self) -> int:
        return len(self.owners)


def decoded(spans: Sequence[Span] | CheckedRequest) -> Sequence[Span]:
    return spans.decode(spans.data).spans if isinstance(spans, CheckedRequest) else spans


def quoted(value: object) -> str:
    """A value from the input, short and with control characters escaped, to stand in a message."""
    if isinstance(value, dict | list):
        return "{...}" if isinstance(value, dict) else "[...]"
    shown = repr(value[: _MAX_SHOWN + 1] if isinstance(value, str) else value)
    return shown if len(shown) <= _MAX_SHOWN else shown[:_MAX_SHOWN] + "..."


def add_spans(
    request: Any,
    batch: Batch,
    read_attributes: Callable[[Any], dict[str, Any]],
    read_span: Callable[[Any, Resource, Scope], Span],
) -> Batch:
    """Add a request's spans to the batch.

    `request` has OTLP's field names. A reader's ValueError rejects only the spans that it concerns.
    """
    for group in request.resource_spans:
        try:
            attributes = read_attributes(group.resource.attributes)
        except ValueError as error:
            batch.reject("", error, sum(len(scoped.spans) for scoped in group.scope_spans))
            continue
        resource = Resource(attributes, group.resource.dropped_attributes_count, group.schema_url)
        for scoped in group.scope_spans:
            try:
                scope = _scope(scoped, read_attributes(scoped.scope.attributes))
            except ValueError as error:
                batch.reject("", error, len(scoped.spans))
                continue
            for span in scoped.spans:
                try:
                    batch.spans.append(read_span(span, resource, scope))
                except ValueError as error:
                    batch.reject(span.name, error)
    return batch


def _scope(scoped: Any, attributes: dict[str, Any]) -> Scope:
    scope = scoped.scope
    return Scope(scope.name, scope.version, attributes, scope.dropped_attributes_count, scoped.schema_url)
