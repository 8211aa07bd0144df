"""A run's arguments as queries read them. Long values are not kept twice, and a mark takes their place."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Final

from msgspec import Raw, msgpack

from dprov_analyzer.query.values import LEFT_OUT
from dprov_analyzer.runs.model import Step
from dprov_analyzer.store import chunks

_MAX_VALUE_BYTES: Final = 256
# Of a list or a map, once its long values are out.
_MAX_CONTAINER_BYTES: Final = 4096
_MAX_ITEMS: Final = 256
_MAX_DEPTH: Final = 8
_MARK: Final = Raw(msgpack.encode(msgpack.Ext(0, b"")))
_DECODER: Final = msgpack.Decoder(ext_hook=lambda code, data: LEFT_OUT)
_UNENCODABLE: Final = (OverflowError, RecursionError, TypeError, UnicodeError)


def pack(steps: Iterable[Step]) -> bytes | None:
    kept = {step.seq: _shortened(step.arguments, 0) for step in steps if step.arguments is not None}
    return chunks.compress(kept) if kept else None


def unpack(data: bytes) -> dict[int, Any]:
    """Return each step's arguments by its seq.

    Released stores may have nil for arguments that were left out.
    """
    kept = _DECODER.decode(chunks.decompress(data))
    return {seq: LEFT_OUT if value is None else value for seq, value in kept.items()}


def _shortened(value: Any, depth: int) -> Raw:
    try:
        if len(encoded := msgpack.encode(value)) <= _MAX_VALUE_BYTES:
            return Raw(encoded)
    except _UNENCODABLE:
        pass
    if not isinstance(value, dict | list | tuple) or len(value) > _MAX_ITEMS or depth >= _MAX_DEPTH:
        return _MARK
    keys = list(value) if isinstance(value, dict) else range(len(value))
    items = {key: _shortened(value[key], depth + 1) for key in keys}
    # The largest give way first, so that a bulky list does not take a number beside it along.
    excess = sum(map(len, items.values())) - _MAX_CONTAINER_BYTES
    for key in sorted(items, key=lambda key: len(items[key]), reverse=True) if excess > 0 else ():
        excess -= len(items[key]) - len(_MARK)
        items[key] = _MARK
        if excess <= 0:
            break
    with suppress(*_UNENCODABLE):
        encoded = msgpack.encode(items if isinstance(value, dict) else list(items.values()))
        # Keys take room too, and may be long texts themselves.
        if len(encoded) <= 2 * _MAX_CONTAINER_BYTES:
            return Raw(encoded)
    return _MARK
