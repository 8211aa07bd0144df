"""A span with all that OTLP says of it.

Stores keep these records as MessagePack arrays, so the order of the fields is part of the store's
format: add new ones at the end, with a default.

Every reader hands over the same form. Ids are lower-case hex, and no parent is "". Text is valid
Unicode. An attribute value is None, a bool, a 64-bit int, a float, str or bytes, or a list or dict
of those. Spans may share their resource and scope, so nothing is changed in place.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from msgspec import Struct, msgpack
from msgspec.structs import replace

KIND_SERVER: Final = 2
STATUS_ERROR: Final = 2
FLAG_KNOWS_REMOTE: Final = 0x100
FLAG_PARENT_IS_REMOTE: Final = 0x200

# The hook is for attributes that are another mapping, as in `runs/paging.py`.
to_msgpack: Final = msgpack.Encoder(enc_hook=dict).encode


class Resource(Struct, frozen=True, array_like=True, gc=False):
    attributes: dict[str, Any] = {}
    dropped_attributes: int = 0
    schema_url: str = ""


class Scope(Struct, frozen=True, array_like=True, gc=False):
    name: str = ""
    version: str = ""
    attributes: dict[str, Any] = {}
    dropped_attributes: int = 0
    schema_url: str = ""


class Event(Struct, frozen=True, array_like=True, gc=False):
    name: str
    time_ns: int = 0
    attributes: dict[str, Any] = {}
    dropped_attributes: int = 0


class Link(Struct, frozen=True, array_like=True, gc=False):
    trace_id: str
    span_id: str
    attributes: dict[str, Any] = {}
    trace_state: str = ""
    flags: int = 0
    dropped_attributes: int = 0


class Span(Struct, frozen=True, array_like=True, gc=False):
    trace_id: str
    span_id: str
    parent_id: str = ""
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    attributes: dict[str, Any] = {}
    resource: Resource = Resource()
    scope: Scope = Scope()
    kind: int = 0
    status: int = 0
    status_message: str = ""
    flags: int = 0
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    trace_state: str = ""
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0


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
