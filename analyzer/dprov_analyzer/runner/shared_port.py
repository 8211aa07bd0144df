"""One port for both OTLP protocols.

There is one endpoint variable, and an application that builds its exporter in code ignores the protocol
variable. So each connection is passed on to the listener that its first bytes call for.
"""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Self
from urllib.parse import urlsplit

_LOOPBACK = "127.0.0.1"
_HTTP2_PREFACE = b"PRI"
_TLS_HANDSHAKE = b"\x16\x03"
_CHUNK_BYTES = 2**18
_POLL_SECONDS = 0.02


class SharedPort(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, *, grpc_url: str, http_url: str) -> None:
        super().__init__((_LOOPBACK, 0), _Connection)
        self.grpc_port, self.http_port = urlsplit(grpc_url).port, urlsplit(http_url).port
        self.url = f"http://{_LOOPBACK}:{self.server_address[1]}"
        self.saw_tls = False

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[_POLL_SECONDS], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    server: SharedPort

    def handle(self) -> None:
        with suppress(OSError):
            opening = self.request.recv(len(_HTTP2_PREFACE), socket.MSG_WAITALL)
            if opening.startswith(_TLS_HANDSHAKE):
                self.server.saw_tls = True
                return
            port = self.server.grpc_port if opening == _HTTP2_PREFACE else self.server.http_port
            with socket.create_connection((_LOOPBACK, port)) as listener:
                listener.sendall(opening)
                replies = threading.Thread(target=_relay, args=[listener, self.request], daemon=True)
                replies.start()
                _relay(self.request, listener)
                replies.join()


def _relay(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(_CHUNK_BYTES):
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
