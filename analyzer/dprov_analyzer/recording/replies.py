"""Read a provider's reply, whole or streamed, and rewrite the text in it."""

import codecs
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Final

from msgspec import UNSET
from msgspec.structs import replace

from dprov_analyzer.recording.calls import Reply

# Errors that the request itself causes. The others come from a key, a quota or an outage.
_LASTING_ERRORS: Final = (400, 404, 405, 410, 413, 415, 422)
# An HTTP tool may refuse on purpose, and a case may test just that.
_TOOL_ERRORS: Final = (402, 403, 409, 412, 423)
# Fields whose text a stream gives out piece by piece.
_DELTA_FIELDS: Final = frozenset(
    {
        "content",
        "text",
        "delta",
        "arguments",
        "partial_json",
        "thinking",
        "reasoning",
        "reasoning_content",
        "refusal",
        "response",
    }
)
_FIRST_AND_LAST_EVENTS: Final = (
    ("message_start", ("message_stop",)),
    ("response.created", ("response.completed", "response.incomplete", "response.done")),
)
_EVENT: Final = re.compile(r"^(data: ?)?(\{.*\})(?=\r?$)", re.MULTILINE)
_EVENT_END: Final = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")


def is_stream(content_type: str) -> bool:
    return "event-stream" in content_type or "ndjson" in content_type


def is_lasting(status: int, is_of_a_model: bool) -> bool:
    """Whether the same request would get this status again."""
    return 200 <= status < 300 or status in _LASTING_ERRORS or (status in _TOOL_ERRORS and not is_of_a_model)


def whole_reply(status: int, content_type: str, pieces: Sequence[bytes]) -> Reply | None:
    """Build the reply for a recording, or return None if it broke off or turned into an error."""
    content_type = "".join(character for character in content_type if " " <= character <= "~")
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        chunks = [*filter(None, [*map(decoder.decode, pieces), decoder.decode(b"", final=True)])]
    except UnicodeDecodeError:
        encoded = b64encode(b"".join(pieces)).decode()
        return None if is_stream(content_type) else Reply(status, content_type, base64=encoded)
    text = "".join(chunks)
    if is_stream(content_type):
        events = _events(text)
        is_broken = any(map(_is_error, events)) or _is_cut(text, events, content_type)
        return None if is_broken else Reply(status, content_type, chunks=chunks)
    if "json" in content_type and (value := _parsed(text)) is not None:
        return Reply(status, content_type, json=value)
    return Reply(status, content_type, chunks=[text] if text else [])


def _parsed(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return None


def _events(text: str) -> list[Any]:
    return [_parsed(match[2]) for match in _EVENT.finditer(text)]


def _is_error(event: Any) -> bool:
    """Whether an event is an error, which an overloaded server may send in the middle of a stream."""
    return bool(event) and bool(event.get("error") or event.get("type") in ("error", "response.failed"))


def _is_cut(text: str, events: Sequence[Any], content_type: str) -> bool:
    """Whether a stream ends within an event, or lacks the last event of a protocol that has one."""
    kinds = {str(event.get("type")) for event in events if event}
    if any(first in kinds and kinds.isdisjoint(last) for first, last in _FIRST_AND_LAST_EVENTS):
        return True
    last_line = text.rstrip().rpartition("\n")[2].removeprefix("data:").strip()
    if "event-stream" in content_type and text.endswith(("\n\n", "\r\n\r\n")) and last_line[:1] != "{":
        return False
    return last_line != "[DONE]" and not isinstance(_parsed(last_line), dict)


def reply_data(reply: Reply) -> list[Any]:
    """List the reply's JSON, or that of each of its events."""
    return [reply.json] if reply.json is not UNSET else _events("".join(reply.chunks))


def reply_text(reply: Reply) -> str:
    """Return all the text in a reply, with a stream's deltas joined."""
    if reply.json is not UNSET:
        return json.dumps(reply.json, ensure_ascii=False)
    joined = (
        "".join(holder[place[-1]] for holder in holders) for place, holders in _texts(reply_data(reply))
    )
    return "\n".join((*joined, "".join(reply.chunks)))


def rewritten(reply: Reply, change_text: Callable[[str], str], change_data: Callable[[Any], Any]) -> Reply:
    """Change the reply's JSON, and any text outside of JSON, by these functions."""
    if reply.json is not UNSET:
        return replace(reply, json=change_data(reply.json))
    text = "".join(reply.chunks)
    changed = (
        _rewritten_stream(text, change_text, change_data) if is_stream(reply.type) else change_text(text)
    )
    return reply if changed == text else replace(reply, chunks=changed.splitlines(keepends=True))


def _rewritten_stream(text: str, change_text: Callable[[str], str], change_data: Callable[[Any], Any]) -> str:
    """Rewrite a stream. Each text is joined from its deltas, and if it changes, goes into the first."""
    events = _events(text)
    before = list(map(json.dumps, events))
    settled = []
    for (*_, field), holders in _texts(events):
        pieces = [holder[field] for holder in holders]
        if (changed := change_text(whole := "".join(pieces))) != whole:
            pieces = [changed, *[""] * (len(holders) - 1)]
        for holder, piece in zip(holders, pieces, strict=True):
            settled.append((holder, field, piece))
            # Half of a text could look like a value that the whole is not.
            holder[field] = ""
    for event in filter(None, events):
        _update(event, change_data(event))
    for holder, field, piece in settled:
        holder[field] = piece
    pairs = zip(before, map(json.dumps, events), strict=True)

    def changed_line(line: str) -> str:
        if not (match := _EVENT.match(line)):
            return change_text(line)
        old, new = next(pairs)
        if old == "null":
            return change_text(line)
        return line if old == new else (match[1] or "") + new + line[match.end() :]

    return "\n".join(map(changed_line, text.split("\n")))


def _texts(events: Sequence[Any]) -> Iterable[tuple[tuple[Any, ...], list[dict[str, Any]]]]:
    """List a stream's texts: the place, ending in the field's name, and the objects with its pieces."""
    texts: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for event in events:
        for place, holder in _deltas(event, ()):
            texts.setdefault(place, []).append(holder)
    return texts.items()


def _update(value: Any, clean: Any) -> None:
    """Copy `clean` into `value` in place, so that the objects which hold deltas stay the same."""
    if isinstance(value, dict) and value.keys() != clean.keys():
        value.clear()
        value.update(clean)
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        if isinstance(value[key], dict | list) and type(value[key]) is type(clean[key]):
            _update(value[key], clean[key])
        else:
            value[key] = clean[key]


def _deltas(value: Any, place: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
    if isinstance(value, list):
        for item in value:
            yield from _deltas(item, place)
    elif isinstance(value, dict):
        # A tool call has its type in the first of its deltas alone.
        names = ("index",) if "index" in value else ("type", "item_id")
        place += tuple(str(value.get(name)) for name in names)
        for key, item in value.items():
            if isinstance(item, str) and key in _DELTA_FIELDS:
                yield (*place, key), value
            else:
                yield from _deltas(item, (*place, key))


def with_usage_folded(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Move a chat stream's token usage into the chunk before, which says why the reply ended.

    A client that did not ask for usage may fail on the extra chunk, which has no choices.
    """
    rest, held = b"", b""
    for piece in pieces:
        *events, rest = _EVENT_END.split(rest + piece)
        for event in events:
            chunk = _parsed(event.removeprefix(b"data:"))
            chunk = chunk if isinstance(chunk, dict) else {}
            if chunk.get("usage") and chunk.get("choices") == []:
                if held:
                    last = _parsed(held.removeprefix(b"data:")) | {"usage": chunk["usage"]}
                    held = b"data: %s\n\n" % json.dumps(last).encode()
                continue
            yield held
            held = event if any(choice.get("finish_reason") for choice in chunk.get("choices") or ()) else b""
            yield b"" if held else event
    yield held + rest
