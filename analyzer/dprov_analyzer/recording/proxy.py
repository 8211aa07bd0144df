"""The loopback server that clients take for their provider. It only decodes and encodes HTTP."""

import json
import secrets
import socket
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, Final

from dprov_analyzer.recording.routes import Route, stays_inside

MAX_BODY_BYTES: Final = 64 * 2**20

_MAX_TARGET_CHARS: Final = 16_384
_POLL_SECONDS: Final = 0.05
# They describe one connection, or an encoding that the proxy undoes.
_NOT_PASSED_ON: Final = frozenset(
    {
        *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
        *("te", "trailer", "transfer-encoding", "upgrade", "expect"),
        *("host", "content-length", "accept-encoding"),
    }
)

Headers = list[tuple[str, str]]


@dataclass(frozen=True)
class Incoming:
    route: Route
    method: str
    # What the client added to the variable's value.
    path: str
    query: str
    headers: Headers
    body: bytes
    # The variable's value, as the client has it.
    base_url: str = ""
    # Whether the client has closed its connection.
    has_hung_up: Callable[[], bool] = lambda: False

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")


@dataclass(frozen=True)
class Outgoing:
    status: int
    headers: Headers
    # A generator is sent piece by piece, and raises ConnectionError if the reply breaks off.
    body: bytes | Generator[bytes, None, None]


def refusal(status: int, message: str) -> Outgoing:
    """Build an error reply, in a shape that the clients of OpenAI, Anthropic and Google all show."""
    error = {"type": "dprov_error", "code": status, "message": f"dprov: {message}"}
    headers = [("Content-Type", "application/json")]
    if status < 500:
        headers.append(("x-should-retry", "false"))
    return Outgoing(status, headers, json.dumps({"type": "error", "error": error}).encode())


class Proxy(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, routes: Sequence[Route], answer: Callable[[Incoming], Outgoing]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        # Other users of this machine, and pages in its browsers, can reach the port too.
        self._secret = f"/{secrets.token_hex(8)}"
        self._routes, self.answer = routes, answer
        self.connections: set[socket.socket] = set()
        threading.Thread(
            target=self.serve_forever, args=[_POLL_SECONDS], name="dprov-proxy", daemon=True
        ).start()

    def server_bind(self) -> None:
        """Skip the base class's look-up of the host's name, which can take seconds."""
        TCPServer.server_bind(self)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def variables(self) -> dict[str, str]:
        """Return the variables that lead clients here. A closing slash is kept, as a client may need it."""
        return {
            route.variable: self.base_url(route) + ("/" if route.upstream.endswith("/") else "")
            for route in self._routes
        }

    def base_url(self, route: Route) -> str:
        return f"http://127.0.0.1:{self.server_address[1]}{self._secret}{route.prefix}"

    def locate(self, path: str) -> tuple[Route, str] | None:
        for route in self._routes:
            rest = path.removeprefix(self._secret + route.prefix)
            if rest != path and rest[:1] in ("", "/") and stays_inside(rest):
                return route, rest
        return None


class _Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def _serve(self) -> None:
        target = self.path
        path, _, query = target.partition("?")
        is_plain = len(target) <= _MAX_TARGET_CHARS and target.isascii() and target.isprintable()
        try:
            body = self._body()
        except ValueError as error:
            self.close_connection = True
            return self._send(refusal(400, str(error)))
        if not (is_plain and "#" not in target and (found := self.server.locate(path))):
            return self._send(refusal(404, "this proxy serves only the addresses that it gave out"))
        headers = [
            (name, value) for name, value in self.headers.items() if name.lower() not in _NOT_PASSED_ON
        ]
        route, rest = found
        base_url = self.server.base_url(route)
        incoming = Incoming(route, self.command, rest, query, headers, body, base_url, self._has_hung_up)
        return self._send(self.server.answer(incoming))

    def _has_hung_up(self) -> bool:
        self.connection.setblocking(False)
        try:
            return not self.connection.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        finally:
            self.connection.setblocking(True)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _serve

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self._read(int(self.headers.get("Content-Length", "0")), 0)
        body = bytearray()
        while size := int(self.rfile.readline(_MAX_TARGET_CHARS).partition(b";")[0], 16):
            body += self._read(size, len(body))
            self.rfile.readline(_MAX_TARGET_CHARS)
        while self.rfile.readline(_MAX_TARGET_CHARS).strip():
            pass
        return bytes(body)

    def _read(self, size: int, so_far: int) -> bytes:
        if not 0 <= size <= MAX_BODY_BYTES - so_far:
            raise ValueError(f"the request is over the limit of {MAX_BODY_BYTES // 2**20} MiB")
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError
        return data

    def _send(self, reply: Outgoing) -> None:
        body, has_body = reply.body, self.command != "HEAD" and reply.status not in (204, 304)
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            if name.lower() not in _NOT_PASSED_ON:
                self.send_header(name, value)
        if isinstance(body, bytes):
            content = body if has_body else b""
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)
            return
        if has_body:
            self.send_header("Transfer-Encoding", "chunked")
        with closing(body):
            self._write(None)
            for piece in body:
                if piece and has_body:
                    self._write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if has_body:
            self._write(b"0\r\n\r\n")

    def _write(self, data: bytes | None) -> None:
        """Write the data, or the headers for None. A reply is read to its end even if the client left."""
        with suppress(OSError):
            self.end_headers() if data is None else self.wfile.write(data)
