"""What a provider keeps between calls: stored responses, and uploads in progress.

After a miss, a live call may refer to something that only the recording has.
"""

from dataclasses import replace
from typing import Any, Final
from urllib.parse import urlsplit, urlunsplit

from dprov_analyzer.recording.calls import Reply
from dprov_analyzer.recording.proxy import Headers, Incoming
from dprov_analyzer.recording.replies import reply_data

_UPLOAD_URL: Final = "x-goog-upload-url"
_KEPT_HEADERS: Final = (_UPLOAD_URL, "x-goog-upload-status", "x-goog-upload-chunk-granularity")


class PlayedResponses:
    """The Responses API's replies that were played back, which the provider may have forgotten."""

    def __init__(self) -> None:
        # By a response's id: its request's body, and its output.
        self._responses: dict[str, tuple[dict[str, Any], list[Any]]] = {}
        self._items: dict[str, dict[str, Any]] = {}

    def note(self, body: dict[str, Any], reply: Reply) -> None:
        for data in reply_data(reply) if "input" in body or "previous_response_id" in body else ():
            response = data.get("response", data) if isinstance(data, dict) else None
            if isinstance(response, dict) and isinstance(output := response.get("output"), list):
                self._responses[str(response.get("id"))] = body, output
                self._items |= {
                    str(item["id"]): item for item in output if isinstance(item, dict) and "id" in item
                }

    def spelled_out(self, body: dict[str, Any]) -> dict[str, Any]:
        """Put the played responses and items into the body, in place of their ids."""
        if not self._responses:
            return body
        items, earlier, seen = _input_items(body), body, set()
        while (
            previous := str(earlier.get("previous_response_id"))
        ) in self._responses and previous not in seen:
            seen.add(previous)
            earlier, output = self._responses[previous]
            items = [*_input_items(earlier), *output, *items]
        whole = [own for item in items if (own := self._self_contained(item)) is not None]
        if not seen and whole == items:
            return body
        kept = {key: value for key, value in body.items() if key != "previous_response_id" or not seen}
        return kept | {"input": whole}

    def _self_contained(self, item: Any) -> Any:
        if not isinstance(item, dict) or str(item.get("id")) not in self._items:
            return item
        if item.get("type", "item_reference") == "item_reference" and "role" not in item:
            item = self._items[str(item["id"])]
        # Reasoning, and the calls of the provider's own tools, are little more than their ids.
        if item.get("type", "message") not in ("message", "function_call", "custom_tool_call"):
            return item if "call_id" in item else None
        return {key: value for key, value in item.items() if key != "id"}


def _input_items(body: dict[str, Any]) -> list[Any]:
    value = body.get("input")
    if isinstance(value, str):
        return [{"role": "user", "content": value}]
    return value if isinstance(value, list) else []


class Uploads:
    """Tracks Gemini's uploads, whose start is answered with an address that is itself a key.

    The client is given a path on the proxy instead, and only that is recorded.
    """

    def __init__(self) -> None:
        self._urls: dict[str, str] = {}
        # The requests that began the uploads which were played back.
        self._played: dict[str, Incoming] = {}

    def url_of(self, incoming: Incoming) -> str:
        return self._urls.get(incoming.path, "")

    def played_start(self, incoming: Incoming) -> Incoming | None:
        """Return the request to send again before this one can go live."""
        return self._played.pop(incoming.path, None)

    def to_record(self, incoming: Incoming, headers: Headers, path: str = "") -> dict[str, str]:
        """Pick the headers of a live reply that a recording needs. `path` is the upload's, if it has one."""
        kept = {name.lower(): value for name, value in headers if name.lower() in _KEPT_HEADERS}
        if _UPLOAD_URL in kept:
            path = path or f"/upload/session-{len(self._urls) + len(self._played) + 1}"
            # Google's client does the same: the data goes to the host that it was told to use.
            own, given = urlsplit(incoming.route.upstream), urlsplit(kept[_UPLOAD_URL])
            self._urls[path] = urlunsplit((own.scheme, own.netloc, given.path, given.query, ""))
            kept[_UPLOAD_URL] = path
        return kept

    def note_played(self, incoming: Incoming, reply: Reply) -> None:
        if path := reply.headers.get(_UPLOAD_URL):
            self._played[path] = replace(incoming, has_hung_up=lambda: False)


def for_client(kept: dict[str, str], incoming: Incoming) -> Headers:
    return [
        (name, incoming.base_url + value if name == _UPLOAD_URL else value) for name, value in kept.items()
    ]
