"""Apply the privacy policy to a result before it is shared. Spans from other SDKs arrive unredacted."""

import dataclasses
from typing import Any, Final, TypeVar

from msgspec import Struct, structs

from dprov_otel.sharing import redact_data, redact_text

_Result = TypeVar("_Result")
# Random ids and digests, which a user's pattern could match by chance, and links need whole.
_ID_FIELDS: Final = frozenset({"id", "run_id", "trace_id", "span_id", "fingerprint"})


def redacted(result: _Result) -> _Result:
    """A copy of a record, in which no text or payload at any depth holds a secret."""
    copy: _Result = _redacted(result, {})
    return copy


def _redacted(value: Any, texts: dict[str, str]) -> Any:
    kind = type(value)
    if kind is str:
        if value not in texts:
            texts[value] = redact_text(value)
        return texts[value]
    if kind in (list, tuple, set, frozenset):
        return kind(_redacted(item, texts) for item in value)
    if kind is dict:
        return redact_data(value)
    if isinstance(value, Struct):
        return _replaced(value, value.__struct_fields__, structs.replace, texts)
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if field.init]
        return _replaced(value, names, dataclasses.replace, texts)
    if isinstance(value, tuple):
        return kind(*(_redacted(item, texts) for item in value))
    return value


def _replaced(record: Any, names: Any, replace: Any, texts: dict[str, str]) -> Any:
    changes = {name: _redacted(getattr(record, name), texts) for name in names if name not in _ID_FIELDS}
    return replace(record, **changes)
