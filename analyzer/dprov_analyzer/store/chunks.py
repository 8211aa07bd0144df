"""Spans as they lie on disk: some of one trace, as MessagePack in a zstd frame.

A chunk is a list of (resource, scope, spans), and the spans inside hold empty ones.
"""

import threading
from collections.abc import Sequence
from typing import Any, Final

import msgspec
import zstandard
from msgspec import msgpack
from msgspec.structs import force_setattr, replace

from dprov_analyzer.otlp.span import Resource, Scope, Span, to_msgpack

# Bounds the memory that packing takes, and keeps a chunk far below SQLite's largest value.
MAX_CHUNK_SPANS: Final = 1024
# For the log, where data does not stay. It takes half the time of level 1.
_QUICK_LEVEL: Final = -10
DAMAGE: Final = (zstandard.ZstdError, msgspec.DecodeError)

_SpanGroup = tuple[Resource, Scope, list[Span]]
_DECODER: Final = msgpack.Decoder(list[_SpanGroup])
_EMPTY: Final = msgspec.Raw(msgpack.encode([]))


class _Codec(threading.local):
    """Each thread's zstd contexts, which are costly to make and cannot be shared."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.quick_compressor = zstandard.ZstdCompressor(level=_QUICK_LEVEL, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_CODEC: Final = _Codec()


def compress(value: Any) -> bytes:
    return _CODEC.compressor.compress(to_msgpack(value))


def compress_quickly(data: bytes) -> bytes:
    return _CODEC.quick_compressor.compress(data)


def decompress(data: bytes) -> bytes:
    return _CODEC.decompressor.decompress(data)


def pack(spans: Sequence[Span]) -> list[bytes]:
    starts = range(0, len(spans), MAX_CHUNK_SPANS)
    return [compress(_grouped(spans[start : start + MAX_CHUNK_SPANS])) for start in starts]


def encode(spans: Sequence[Span]) -> bytes:
    """Return one chunk, yet to be compressed."""
    return to_msgpack(_grouped(spans))


def encoded_size(chunk: bytes) -> int:
    return zstandard.frame_content_size(chunk)


def _grouped(spans: Sequence[Span]) -> list[_SpanGroup]:
    # By identity, since readers share these objects. Equal copies cost little once compressed.
    groups: dict[tuple[int, int], _SpanGroup] = {}
    for span in spans:
        key = id(span.resource), id(span.scope)
        if key not in groups:
            groups[key] = span.resource, span.scope, []
        groups[key][2].append(replace(span, resource=_EMPTY, scope=_EMPTY))
    return list(groups.values())


def unpack(data: bytes) -> list[Span]:
    spans = []
    for resource, scope, members in _DECODER.decode(decompress(data)):
        for span in members:
            force_setattr(span, "resource", resource)
            force_setattr(span, "scope", scope)
        spans += members
    return spans
