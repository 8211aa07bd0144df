"""Spans from files. The form of a file is told from its content, never from its name."""

import codecs
import io
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Final

from dprov_analyzer.errors import InputError, LimitError
from dprov_analyzer.otlp import limits
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.compression import CutOffError, decompress, encoding_of, inflate
from dprov_analyzer.otlp.formats.text import read_text
from dprov_analyzer.otlp.span import Span

_CHUNK_BYTES: Final = 64 * 1024
_BATCH_SPANS: Final = 512
_MAX_COMPRESSION_LAYERS: Final = 2
_SQLITE: Final = b"SQLite format 3\0"
# A message starts with the byte that text knows as a newline, so its field tags have to tell.
_PROTOBUF: Final = re.compile(rb"\n.*?[\x00\x10\x12]", re.DOTALL).match
_LENGTH_PREFIXED: Final = re.compile(rb"[\x00-\x08]...(?:[\n{]|\x28\xb5\x2f\xfd)|\0{4}", re.DOTALL).match
_TRACE_NAME: Final = re.compile(
    r"\.(?:(?:json|jsonl|ndjson|otlp|pb|binpb|bin|protobuf|proto|sqlite3?)(?:\.\d+)?(?:\.(?:gz|zstd?))?|gz|zstd?)$",
    re.IGNORECASE,
).search
_NOT_TRACE_NAME: Final = re.compile(r"\.(?:tar|txt|md|csv|log|html|xml|toml)\.\w+$", re.IGNORECASE).search
# OTLP JSON or a console dump; else protobuf or zstd, with or without a length in front.
_LOOKS_LIKE_SPANS: Final = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{\s*(?:"resource(?:Spans|Logs)"|"name":.*"trace_id": "0x)'
    rb"|(?:[\x00-\x08]...)?(?:\n.{1,5}[\n\x12].*\x12|\x28\xb5\x2f\xfd)",
    re.DOTALL,
).match


def read_batches(path: str | Path, on_progress: Callable[[int], None] | None = None) -> Iterator[Batch]:
    """Stream a file's spans. `on_progress` is told how many of the file's bytes are read so far.

    A file that cannot be read raises InputError, with its name and the cause. One that ends in the
    middle of its last message gives the messages before it, and counts one span as rejected.
    """
    pending = Batch([])
    has_spans = False
    try:
        for batch in _read(Path(path), on_progress or (lambda _: None)):
            pending.extend(batch)
            has_spans = has_spans or bool(batch.spans)
            if len(pending.spans) >= _BATCH_SPANS:
                yield pending
                pending = Batch([])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except InputError as error:
        if not (has_spans and isinstance(error, CutOffError)):
            if pending.spans:
                yield pending
            raise type(error)(f"{path}: {error}") from None
        pending.rejected += 1
        pending.problems.append(f"the end of the file: {error}")
    if pending.spans or pending.rejected:
        yield pending


def read_spans(path: str | Path) -> list[Span]:
    """The readable spans of a file. Use `read_batches` to learn of any that were not."""
    return [span for batch in read_batches(path) for span in batch.spans]


def trace_files(folder: str | Path) -> list[Path]:
    """The trace files in a folder and below it, sorted. Hidden files and folders are left out."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [path for name in names if _is_trace_file(path := Path(parent, name))]
    return sorted(files)


def _is_trace_file(path: Path) -> bool:
    if path.name.startswith(".") or not path.is_file():
        return False
    if _TRACE_NAME(path.name):
        return not _NOT_TRACE_NAME(path.name)
    # The Collector writes to whatever name it is given, such as `traces` or `traces.log`.
    try:
        with path.open("rb") as file:
            return bool(_LOOKS_LIKE_SPANS(file.read(256)))
    except OSError:
        return False


def _read(path: Path, on_progress: Callable[[int], None]) -> Iterator[Batch]:
    with path.open("rb") as file:
        if file.peek().startswith(_SQLITE):
            from dprov_analyzer.otlp.formats.dpk_store import read_store

            yield from read_store(path, on_progress)
        else:
            yield from _read_source(_Source(_counted(file, on_progress)), _MAX_COMPRESSION_LAYERS)


def _counted(file: BinaryIO, on_progress: Callable[[int], None]) -> Iterator[bytes]:
    done = 0
    while chunk := file.read(_CHUNK_BYTES):
        done += len(chunk)
        on_progress(done)
        yield chunk


class _Source(io.RawIOBase):
    """Chunks as a stream whose start can be looked at, as a pipe or an inflated file cannot.

    If the chunks are cut off the stream just ends, so that no buffer above it loses what it holds.
    """

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self.cut_off: CutOffError | None = None
        self.head = b""
        while len(self.head) < _CHUNK_BYTES and (chunk := self._next()):
            self.head += chunk
        self._unread = memoryview(self.head)

    def _next(self) -> bytes:
        try:
            return next(self._chunks, b"")
        except CutOffError as error:
            self.cut_off = error
            return b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(self._next())
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size


def _read_source(source: _Source, layers: int) -> Iterator[Batch]:
    head, stream = source.head[:_CHUNK_BYTES], io.BufferedReader(source, _CHUNK_BYTES)
    if encoding := encoding_of(head):
        if not layers:
            raise LimitError(f"compressed more than {_MAX_COMPRESSION_LAYERS} times over")
        chunks = iter(partial(stream.read, _CHUNK_BYTES), b"")
        yield from _read_source(_Source(inflate(chunks, encoding)), layers - 1)
    elif head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        raise InputError("a tar or ZIP archive: unpack it, and give the folder")
    elif _LENGTH_PREFIXED(head):
        yield from _read_length_prefixed(stream)
    elif _PROTOBUF(head):
        yield _decode_protobuf(stream.read(limits.MAX_MESSAGE_BYTES + 1))
    else:
        wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        yield from read_text(io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig", "replace"))
    if source.cut_off:
        raise source.cut_off


def _read_length_prefixed(stream: BinaryIO) -> Iterator[Batch]:
    number = 0
    while prefix := stream.read(4):
        number += 1
        size = int.from_bytes(prefix)
        try:
            _check_size(size)
            message = stream.read(size)
            if len(prefix) < 4 or len(message) < size:
                raise CutOffError("it is cut off")
            if encoding := encoding_of(message):
                message = decompress(message, encoding, limits.MAX_MESSAGE_BYTES)
            if message.startswith(b"{"):
                yield from read_text(io.StringIO(message.decode(errors="replace")))
            else:
                yield _decode_protobuf(message)
        except InputError as error:
            # Damage inside a whole message is not the end of the file: more may follow it.
            kind = InputError if isinstance(error, CutOffError) and stream.read(1) else type(error)
            raise kind(f"message {number}: {error}") from None


def _decode_protobuf(message: bytes) -> Batch:
    from dprov_analyzer.otlp.protobuf import decode_request

    _check_size(len(message))
    return decode_request(message)


def _check_size(size: int) -> None:
    if size > limits.MAX_MESSAGE_BYTES:
        raise LimitError(
            f"one message is larger than the limit of {limits.in_words(limits.MAX_MESSAGE_BYTES)}"
        )
