"""Uvicorn on a background thread."""

import socket
import threading

import uvicorn
from starlette.types import ASGIApp

from dprov_analyzer.errors import ServerError
from dprov_analyzer.server import limits
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.server.sockets import Address, listen

# Longer than the 90 seconds for which Go's client keeps an idle connection, so that it is the
# sender that closes, and no export meets a connection that is just going away.
_KEEP_ALIVE_SECONDS = 95


class HttpListener:
    def __init__(self, address: Address, options: ServerOptions, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            # httptools is a little quicker, but has no limit on headers, and drops the body of a request
            # that offers an upgrade to HTTP/2, as Java's client does. Its spans would be lost.
            http="h11",
            h11_max_incomplete_event_size=limits.MAX_HEADER_BYTES,
            loop="asyncio",
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            # Its warnings are about single requests, and any sender could fill the log with them.
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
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

    def begin_stop(self) -> None:
        self._server.should_exit = True

    def wait_stopped(self) -> None:
        self._thread.join()

    def _wait_started(self, sockets: list[socket.socket]) -> None:
        while not self._server.started:
            self._thread.join(0.002)
            if not self._thread.is_alive():
                for each in sockets:
                    each.close()
                raise ServerError(f"the HTTP server on {self.address} did not start")
