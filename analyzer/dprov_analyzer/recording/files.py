"""The format of a recording: one JSON file for each context.

A call names an earlier one as its `base`, and holds only what it does not share with that. Version 2
adds each take's `time` and `answer`, a reply's `headers`, and numbers on the redactions that a reply repeats.
"""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Final

import msgspec
from msgspec import Meta, Struct

from dprov_analyzer.errors import InputError
from dprov_analyzer.gate.baseline_files import file_name
from dprov_analyzer.output import write_whole
from dprov_analyzer.recording.calls import Call, Reply, Request, Take, history_of

VERSION: Final = 2
SUFFIX: Final = ".recording.json"
MAX_FILE_BYTES: Final = 256 * 2**20
# In all the requests of a file together. A short file could otherwise stand for very many.
MAX_MESSAGES: Final = 20_000_000

_NOTICE: Final = "This file holds prompts, tool results and model replies as plain text."
_NUMBER_LINE: Final = re.compile(r"\n +(-?\d[\d.eE+-]*,?)(?=\n)")
_Index = Annotated[int, Meta(ge=0)]


class _Call(Struct, omit_defaults=True, forbid_unknown_fields=True, kw_only=True):
    to: str
    # Counted from 0, through all the takes.
    base: _Index | None = None
    # The base's fields that it has too, and how many items of a list it begins with.
    same: list[str] = []
    prefix: dict[str, _Index] = {}
    request: dict[str, Any]
    reply: Reply


class _Take(Struct, forbid_unknown_fields=True, kw_only=True):
    order: int
    time: Annotated[datetime, Meta(tz=True)] | None = None
    answer: Any = None
    calls: list[_Call]


class _File(Struct, forbid_unknown_fields=True):
    version: int
    notice: str
    context: str
    takes: Annotated[list[_Take], Meta(min_length=1)]


class Recording(Struct, frozen=True):
    context: str
    takes: list[Take]
    path: Path


def path_of(folder: Path, context: str) -> Path:
    return folder / (file_name(context).removesuffix(".toml") + SUFFIX)


def write_recording(folder: Path, context: str, takes: Sequence[Take]) -> Path:
    packer = _Packer()
    packed = [
        _Take(order=take.order, time=take.time, answer=take.answer, calls=list(map(packer.pack, take.calls)))
        for take in takes
    ]
    document = msgspec.to_builtins(_File(VERSION, _NOTICE, context, packed))
    # An embedding would take a line for each of its numbers.
    text = _NUMBER_LINE.sub(r" \1", json.dumps(document, indent=1, ensure_ascii=False))
    path = path_of(folder, context)
    if len(text.encode(errors="backslashreplace")) >= MAX_FILE_BYTES:
        raise InputError(f"{path} would be over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    write_whole(path, text + "\n")
    return path


class _Packer:
    def __init__(self) -> None:
        self._bodies: list[dict[str, Any]] = []
        # By the id of a value, which `_bodies` keeps alive. The calls of a take share theirs.
        self._texts: dict[int, str] = {}
        # A tree of all the histories so far. Each node has its number, and the last call that reached it.
        self._nodes: dict[Hashable, tuple[int, int]] = {}

    def pack(self, call: Call) -> _Call:
        body, number = call.request.body, len(self._bodies)
        base, shared = number - 1, {}
        for field, value in body.items():
            node = -1
            for count, item in enumerate(history_of(field, value) or (), 1):
                step = field, node, self._text(item)
                node, earlier = self._nodes.get(step, (len(self._nodes), number))
                self._nodes[step] = node, number
                if earlier < number:
                    base, shared = earlier, {field: count}
        before = self._bodies[base] if number else {}
        self._bodies.append(body)
        same = [key for key in body if key in before and self._is_same(before[key], body[key])]
        shared = {key: count for key, count in shared.items() if key not in same}
        own = {
            key: value[shared[key] :] if key in shared else value
            for key, value in body.items()
            if key not in same
        }
        return _Call(
            to=call.request.line,
            base=base if same or shared else None,
            same=same,
            prefix=shared,
            request=own,
            reply=call.reply,
        )

    def _is_same(self, one: Any, other: Any) -> bool:
        return one == other and self._text(one) == self._text(other)

    def _text(self, value: Any) -> str:
        if id(value) not in self._texts:
            self._texts[id(value)] = json.dumps(value, sort_keys=True)
        return self._texts[id(value)]


def read_recordings(folder: Path) -> list[Recording]:
    try:
        paths = sorted(
            path for path in folder.iterdir() if path.name.endswith(SUFFIX) and path.name[0] != "."
        )
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. It should be a folder of recordings.") from None
    if not paths:
        raise InputError(f"{folder} holds no recording. Their names end in {SUFFIX}.")
    found: dict[str, Recording] = {}
    for recording in map(read_recording, paths):
        if (other := found.setdefault(recording.context, recording)) is not recording:
            raise InputError(
                f"{other.path} and {recording.path} are both recordings of {recording.context}. Remove one."
            )
    return list(found.values())


def read_recording(path: Path) -> Recording:
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, MAX_FILE_BYTES) + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path}: it is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        document = json.loads(data)
        version = document.get("version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise InputError(f"{path}: it has format version {version}, which needs a newer dprov")
        if version not in (1, VERSION):
            raise ValueError("it has no known version")
        stored = msgspec.convert(document, _File)
        return Recording(stored.context, list(_unpacked(stored.takes)), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        why = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(
            f"{path}: the recording is damaged: {why}. Restore it, or record it again."
        ) from None


def _unpacked(takes: Sequence[_Take]) -> Iterator[Take]:
    bodies: list[dict[str, Any]] = []
    messages = 0
    for take in takes:
        calls = []
        for call in take.calls:
            body = dict(call.request)
            try:
                base = {} if call.base is None else bodies[call.base]
                body |= {field: base[field] for field in call.same}
                for field, count in call.prefix.items():
                    if count > len(base[field]):
                        raise IndexError
                    body[field] = base[field][:count] + body[field]
            except (LookupError, TypeError):
                raise ValueError(f"call {len(bodies)} refers to what its base does not have") from None
            messages += sum(len(history_of(*field) or ()) + 1 for field in body.items())
            if messages > MAX_MESSAGES:
                raise ValueError(f"its requests hold more than the limit of {MAX_MESSAGES:,} messages")
            if call.reply.base64:
                call.reply.pieces()
            bodies.append(body)
            calls.append(Call(Request(call.to, body), call.reply))
        yield Take(calls, take.order, take.time, take.answer)
