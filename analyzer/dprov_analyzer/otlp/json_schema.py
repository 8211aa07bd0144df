"""OTLP JSON as typed records, which msgspec fills far sooner than Python could walk the objects.

Unknown keys are refused here so that none is lost: they may be another spelling of a known one.
`json_repair.py` reads whatever does not fit.
"""

from typing import Annotated, Final

from msgspec import Meta, Struct

Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
Count = Annotated[int, Meta(ge=0, le=2**32 - 1)]
Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Record(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, gc=False):
    pass


class AnyValue(Record, frozen=True):
    string_value: str | None = None
    int_value: Int64 | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: "ArrayValue | None" = None
    kvlist_value: "KeyValueList | None" = None


class KeyValue(Record, frozen=True):
    key: str = ""
    value: AnyValue = AnyValue()


class ArrayValue(Record, frozen=True):
    values: tuple[AnyValue, ...] = ()


class KeyValueList(Record, frozen=True):
    values: tuple[KeyValue, ...] = ()


class Attributed(Record, frozen=True):
    attributes: tuple[KeyValue, ...] = ()
    dropped_attributes_count: Count = 0


class Event(Attributed, frozen=True):
    name: str = ""
    time_unix_nano: Time = 0


class Link(Attributed, frozen=True):
    trace_id: str = ""
    span_id: str = ""
    trace_state: str = ""
    flags: Count = 0


class Status(Record, frozen=True):
    code: Int32 | str = 0
    message: str = ""


class Span(Link, frozen=True):
    parent_span_id: str = ""
    name: str = ""
    kind: Int32 | str = 0
    start_time_unix_nano: Time = 0
    end_time_unix_nano: Time = 0
    status: Status = Status()
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    dropped_events_count: Count = 0
    dropped_links_count: Count = 0


class Scope(Attributed, frozen=True):
    name: str = ""
    version: str = ""


class ScopeSpans(Record, frozen=True):
    scope: Scope = Scope()
    spans: tuple[Span, ...] = ()
    schema_url: str = ""


class ResourceSpans(Record, frozen=True):
    resource: Attributed = Attributed()
    scope_spans: tuple[ScopeSpans, ...] = ()
    schema_url: str = ""


class Request(Record, frozen=True):
    resource_spans: tuple[ResourceSpans, ...] = ()


# Tempo's name for the top list, and the names that scopes had before OTLP 0.15.
OLDER_KEYS: Final = {
    "resource_spans": ("batches",),
    "scope_spans": ("instrumentationLibrarySpans", "instrumentation_library_spans"),
    "scope": ("instrumentationLibrary", "instrumentation_library"),
}
