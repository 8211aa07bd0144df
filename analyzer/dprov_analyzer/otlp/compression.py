"""Undo gzip, deflate and zstd a piece at a time, so that a bomb is refused before it is built."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any, Final

from dprov_analyzer.errors import InputError, LimitError
from dprov_analyzer.otlp.batch import quoted
from dprov_analyzer.otlp.limits import MAX_REQUEST_BYTES, in_words

# How much is fed in at once. Deflate grows at most 1,032-fold and zstd 32,768-fold, so a piece
# comes out at 16 MiB or less.
_FEED_BYTES: Final = {"gzip": 16_000, "x-gzip": 16_000, "deflate": 16_000, "zlib": 16_000, "zstd": 512}
ENCODINGS: Final = frozenset({"", "identity", *_FEED_BYTES})


class CutOffError(InputError):
    """Compressed data that ends early. All that came before the end has been handed over."""


def decompress(data: bytes, encoding: str, limit: int = MAX_REQUEST_BYTES) -> bytes:
    """Undo a Content-Encoding. Raises LimitError past `limit` bytes, else InputError if damaged."""
    encoding = encoding.strip().lower()
    if encoding not in ENCODINGS:
        raise InputError(f"unknown encoding {quoted(encoding)}: use gzip, deflate or zstd")
    pieces, size = [], 0
    for piece in inflate([data], encoding) if encoding in _FEED_BYTES else [data]:
        size += len(piece)
        if size > limit:
            raise LimitError(f"the message is larger than the limit of {in_words(limit)}")
        pieces.append(piece)
    return b"".join(pieces)


def encoding_of(head: bytes) -> str | None:
    """The compression that a file's first bytes announce."""
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    # pzstd begins with a skippable frame.
    return "zstd" if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")) else None


def inflate(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """The content of a compressed stream, which may hold several members or frames."""
    start, damaged = _codec(encoding)
    step, member = _FEED_BYTES[encoding], None
    for chunk in chunks:
        for offset in range(0, len(chunk), step):
            rest = chunk[offset : offset + step]
            while rest:
                member = member or start()
                try:
                    piece = member.decompress(rest)
                except damaged as error:
                    raise InputError(f"damaged {encoding} data: {error}") from None
                rest, member = (member.unused_data, None) if member.eof else (b"", member)
                if piece:
                    yield piece
    if member is not None:
        raise CutOffError(f"the {encoding} data is cut off")


def _codec(encoding: str) -> tuple[Any, type[Exception]]:
    if encoding == "zstd":
        import zstandard

        return zstandard.ZstdDecompressor().decompressobj, zstandard.ZstdError
    # These window bits take either a gzip or a zlib header.
    return lambda: zlib.decompressobj(zlib.MAX_WBITS | 32), zlib.error
