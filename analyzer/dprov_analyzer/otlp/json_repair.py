"""Fit parsed JSON to the OTLP schema where it departs from it, giving up one span at a time.

This reads snake_case and older keys, nulls, unknown fields, lone surrogates, and values that are
not of the kind that they claim.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Final, TypeVar

import msgspec
from msgspec import inspect

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp import json_schema as schema
from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.batch import Batch, quoted
from dprov_analyzer.otlp.limits import MAX_ATTRIBUTE_DEPTH

# A map in an attribute takes three records, and the attribute itself lies seven deep at most.
_MAX_RECORD_DEPTH: Final = 3 * MAX_ATTRIBUTE_DEPTH + 7
_SCALAR_KEYS: Final = {str: "stringValue", int: "intValue", float: "doubleValue", bool: "boolValue"}
_ENUMS: Final = {"kind": values.KINDS, "code": values.STATUSES}

R = TypeVar("R", bound=schema.Record)
# Takes a JSON value, the batch that counts rejected spans, and the depth.
Reader = Callable[[Any, Batch, int], Any]


def fit(document: object, batch: Batch) -> schema.Request:
    """Return the request without its unreadable spans, which are counted in `batch`."""
    try:
        return _record(schema.Request, document, batch, 0)
    except ValueError as error:
        raise InputError(f"not OTLP JSON: {error}") from None


def _record(kind: type[R], found: object, batch: Batch, depth: int) -> R:
    if kind is schema.AnyValue:
        found = _with_actual_type(found)
    if not isinstance(found, dict):
        raise ValueError(f"expected an object for {kind.__name__}, got {quoted(found)}")
    if depth > _MAX_RECORD_DEPTH:
        raise ValueError(values.TOO_DEEP)
    readers, fields = _readers(kind), {}
    for key, value in found.items():
        if value is not None and key in readers:
            name, read = readers[key]
            fields[name] = read(value, batch, depth + 1)
    return kind(**fields)


def _with_actual_type(value: object) -> object:
    """Wrap a scalar by its JSON type, if it is bare or does not fit the type that it claims."""
    if isinstance(value, dict) and len(value) == 1:
        ((key, scalar),) = value.items()
        name, read = _readers(schema.AnyValue).get(key, ("", None))
        if read is None or type(scalar) not in _SCALAR_KEYS:
            return value
        try:
            return {key: read(scalar, Batch([]), 0)}
        except ValueError:
            value = str(scalar) if name == "string_value" else scalar
    if isinstance(value, int | float) and abs(value) >= values.INT64_END and value % 1 == 0:
        # JavaScript sends every whole number as an integer, however large.
        value = str(int(value))
    return {_SCALAR_KEYS[type(value)]: value} if type(value) in _SCALAR_KEYS else value


@cache
def _readers(kind: type[schema.Record]) -> dict[str, tuple[str, Reader]]:
    """Map each spelling of a record's keys to the field's name and reader."""
    described = inspect.type_info(kind)
    assert isinstance(described, inspect.StructType)
    return {
        key: (field.name, _reader(field.name, field.type))
        for field in described.fields
        for key in (field.name, field.encode_name, *schema.OLDER_KEYS.get(field.name, ()))
    }


def _reader(name: str, kind: Any) -> Reader:
    if isinstance(kind, inspect.UnionType):
        kind = next(member for member in kind.types if not isinstance(member, inspect.NoneType))
    if isinstance(kind, inspect.StructType):
        record: Any = kind.cls
        return partial(_record, record)
    if isinstance(kind, inspect.VarTupleType):
        item: Any = kind.item_type
        return partial(_records, name, item.cls)
    if isinstance(kind, inspect.IntType):
        return lambda value, *_: _integer(name, value, kind)
    if isinstance(kind, inspect.StrType):
        return lambda value, *_: values.text(_scalar(name, value, str))
    return lambda value, *_: _scalar(name, value, float if isinstance(kind, inspect.FloatType) else bool)


def _records(name: str, kind: type[R], found: object, batch: Batch, depth: int) -> tuple[R, ...]:
    if not isinstance(found, list):
        raise ValueError(f"expected a list for {name}, got {quoted(found)}")
    records = []
    for item in found:
        rejected = batch.rejected
        try:
            records.append(_record(kind, {} if item is None else item, batch, depth))
        except ValueError as error:
            if kind is schema.Span:
                batch.reject(item.get("name") if isinstance(item, dict) else "", error)
            elif kind in (schema.ResourceSpans, schema.ScopeSpans) and (count := _count_spans(item)):
                batch.rejected = rejected
                batch.reject("", error, count)
            else:
                raise
    return tuple(records)


def _count_spans(group: Any) -> int:
    """How many spans go with a resource or a scope."""

    def listed(owner: Any, *keys: str) -> list[Any]:
        found = (owner.get(key) for key in keys) if isinstance(owner, dict) else ()
        return next((value for value in found if isinstance(value, list)), [])

    scopes = listed(group, "scopeSpans", "scope_spans", *schema.OLDER_KEYS["scope_spans"]) or [group]
    return sum(len(listed(scope, "spans")) for scope in scopes)


def _integer(name: str, value: object, kind: Any) -> int:
    if name in _ENUMS and isinstance(value, str):
        return values.enum(value, _ENUMS[name])
    number: int = int(value) if type(value) is float and value.is_integer() else _scalar(name, value, int)
    if not kind.ge <= number <= kind.le:
        raise ValueError(f"{name} {quoted(value)} is out of range")
    return number


def _scalar(name: str, value: object, kind: type) -> Any:
    if type(value) is kind:
        return value
    try:
        return msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        raise ValueError(f"expected {kind.__name__} for {name}, got {quoted(value)}") from None
