"""Pass a request on to where its variable pointed, and nowhere else."""

import json
import threading
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from dprov_analyzer.errors import ServerError
from dprov_analyzer.recording.proxy import Headers, Incoming
from dprov_analyzer.recording.replies import is_stream, with_usage_folded
from dprov_analyzer.store.http_client import failure_cause, is_loopback, new_client, request_errors

if TYPE_CHECKING:
    import httpx

# The client has its own timeout, and a model may think for long.
_TIMEOUTS_SECONDS: Final = {"connect": 30.0, "read": 3600.0, "write": 600.0, "pool": None}

# Where Node, Deno, requests, curl, gRPC and boto look for a company's certificate authority.
_CA_VARIABLES: Final = (
    "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "DENO_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "AWS_CA_BUNDLE",
)  # fmt: skip


class LiveReply(NamedTuple):
    status: int
    headers: Headers
    # Raises ConnectionError if the reply breaks off.
    pieces: Generator[bytes, None, None]


class Upstream:
    def __init__(self, ambient: Mapping[str, str]) -> None:
        self._ca_files = tuple(ambient[name] for name in _CA_VARIABLES if name in ambient)
        self._clients: dict[bool, httpx.Client] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def send(self, incoming: Incoming, body: dict[str, Any], url: str = "") -> LiveReply:
        """Forward a request. `body` is its parsed body, and `url` replaces the address of its route."""
        import httpx

        route, content = incoming.route, incoming.body
        if adds_usage := _lost_its_usage(incoming, body):
            content = json.dumps(body | {"stream_options": {"include_usage": True}}).encode()
        try:
            # Built apart from the client, a request gets none of its default headers or cookies.
            request = httpx.Request(
                incoming.method,
                url or route.url(incoming.path, incoming.query),
                headers=[
                    (name.encode("latin-1"), value.encode("latin-1")) for name, value in incoming.headers
                ],
                content=content,
                extensions={"timeout": _TIMEOUTS_SECONDS},
            )
            response = self._client(route.upstream).send(request, stream=True, follow_redirects=False)
        except request_errors() as error:
            cause = failure_cause(error)
            raise ServerError(f"the server behind {route.variable} cannot be reached: {cause}") from None
        is_folded = adds_usage and is_stream(response.headers.get("content-type", ""))

        def pieces() -> Generator[bytes, None, None]:
            try:
                yield from with_usage_folded(response.iter_bytes()) if is_folded else response.iter_bytes()
            except httpx.HTTPError as error:
                raise ConnectionError from error
            finally:
                response.close()

        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.raw]
        decoded = [(name, value) for name, value in headers if name.lower() != "content-encoding"]
        return LiveReply(response.status_code, decoded, pieces())

    def _client(self, url: str) -> "httpx.Client":
        """Return a client that uses the company's proxy, as the agent would, unless `url` is local."""
        import httpx

        is_local = is_loopback(url)
        with self._lock:
            if is_local not in self._clients:
                limits = httpx.Limits(max_connections=None)
                self._clients[is_local] = new_client(url, ca_files=self._ca_files, limits=limits)
            return self._clients[is_local]


def _lost_its_usage(incoming: Incoming, body: dict[str, Any]) -> bool:
    """Whether our base URL has stopped LangChain from asking for a stream's token usage."""
    return (
        incoming.route.is_default
        and (incoming.route.service, incoming.path) == ("openai", "/chat/completions")
        and body.get("stream") is True
        and "stream_options" not in body
    )
