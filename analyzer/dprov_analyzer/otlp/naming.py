"""Give spans a context or a label that outranks whatever they say themselves."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Resource, Span


def with_names(spans: Sequence[Span], names: Mapping[str, str]) -> list[Span]:
    """Set these attributes on every resource, and on each span that has one of its own."""
    resources: dict[int, Resource] = {}
    named = []
    for span in spans:
        resource = resources.get(id(span.resource))
        if resource is None:
            resource = replace(span.resource, attributes={**span.resource.attributes, **names})
            resources[id(span.resource)] = resource
        own = {key: value for key, value in names.items() if key in span.attributes}
        named.append(
            replace(span, resource=resource, attributes=span.attributes | own if own else span.attributes)
        )
    return named
