"""The walk from a request's resources through its scopes to its spans, the same in both encodings."""

from collections.abc import Callable
from typing import Any

from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.span import Resource, Scope, Span


def add_spans(
    request: Any,
    batch: Batch,
    read_attributes: Callable[[Any], dict[str, Any]],
    read_span: Callable[[Any, Resource, Scope], Span],
) -> Batch:
    """`request` has OTLP's field names. A reader's ValueError rejects only the spans that it concerns."""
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
