"""Uvicorn on a background thread."""

import asyncio
import socket
import threading

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from dprov_analyzer.errors import ServerError
from dprov_analyzer.server import limits
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.server.sockets import Address, connection_limit, listen

# asyncio accepts a whole backlog before it tells of any connection, which could use up the open files.
# So it is given a short one, and the system's queue is lengthened afterwards.
_ACCEPTED_AT_ONCE = 4
_QUEUED_CONNECTIONS = 2048


class _Connection(H11Protocol):
    """A connection that is closed when it idles.

    Uvicorn's own timer starts only after a reply, and any byte stops it.
    """

    _deadline: asyncio.TimerHandle | None = None
    _idle_since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request(limits.MAX_SILENCE_SECONDS)
        if len(self.connections) > connection_limit(limits.MAX_HTTP_CONNECTIONS):
            idle = (
                other for other in self.connections if isinstance(other, _Connection) and other._is_idle()
            )
            oldest = min(idle, key=lambda other: other._idle_since, default=self)
            self.connections.discard(oldest)
            oldest.transport.abort()

    def on_response_complete(self) -> None:
        self._await_request(limits.MAX_IDLE_SECONDS + limits.MAX_SILENCE_SECONDS)
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _await_request(self, seconds: float) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._idle_since = self.loop.time()
        self._deadline = self.loop.call_later(seconds, self._close_if_idle)

    def _is_idle(self) -> bool:
        is_answered = self.cycle is None or self.cycle.response_complete
        return is_answered and not self.transport.get_write_buffer_size()

    def _close_if_idle(self) -> None:
        if self._is_idle():
            self.transport.close()


class HttpListener:
    def __init__(self, address: Address, options: ServerOptions, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            # httptools is a little quicker, but has no limit on headers, and drops the body of a request
            # that offers an upgrade to HTTP/2, as Java's client does. Its spans would be lost.
            http=_Connection,
            h11_max_incomplete_event_size=limits.MAX_HEADER_BYTES,
            loop="asyncio",
            backlog=_ACCEPTED_AT_ONCE,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            # Its warnings are about single requests, and any sender could fill the log with them.
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=limits.MAX_IDLE_SECONDS,
            timeout_graceful_shutdown=limits.DRAIN_SECONDS,
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
        )
        config.load()
        self._server = uvicorn.Server(config)
        sockets = listen(address, "--http")
        self.address = Address(address.host, sockets[0].getsockname()[1])
        self._thread = threading.Thread(
            target=self._server.run, args=[sockets], name="dprov-http", daemon=True
        )
        self._thread.start()
        self._wait_started(sockets)
        for listener in sockets:
            listener.listen(_QUEUED_CONNECTIONS)

    def begin_stop(self) -> None:
        self._server.should_exit = True

    def wait_stopped(self) -> None:
        self._thread.join()

    def _wait_started(self, sockets: list[socket.socket]) -> None:
        while not self._server.started:
            self._thread.join(0.002)
            if not self._thread.is_alive():
                for listener in sockets:
                    listener.close()
                raise ServerError(f"the HTTP server on {self.address} did not start")
