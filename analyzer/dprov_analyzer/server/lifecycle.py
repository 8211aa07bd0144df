"""Starting and stopping everything that serves a store."""

from contextlib import ExitStack
from typing import Protocol, Self

from dprov_analyzer.errors import ServerError
from dprov_analyzer.server.access import Access
from dprov_analyzer.server.app import build_app
from dprov_analyzer.server.background import BackgroundTasks
from dprov_analyzer.server.http_listener import HttpListener
from dprov_analyzer.server.intake import Intake, Stats
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.server.sockets import Address
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.protocol import TraceStore

_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Listener(Protocol):
    address: Address

    def begin_stop(self) -> None: ...

    def wait_stopped(self) -> None: ...


class Server:
    """Serves a store from background threads, once. The caller owns the store and closes it afterwards."""

    def __init__(
        self, store: TraceStore, options: ServerOptions | None = None, settings: Settings | None = None
    ) -> None:
        self.store = store
        self.options = options or ServerOptions()
        self.settings = settings or Settings()
        self._background = BackgroundTasks(self.store, self.options, self.settings)
        self._intake = Intake(self.store, self.options.privacy, self._background.spans_arrived.set)
        self._listeners: dict[str, _Listener] = {}
        self._running = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def stats(self) -> Stats:
        return self._intake.stats

    @property
    def http_url(self) -> str:
        return f"{self.options.scheme}://{self._address('HTTP')}"

    @property
    def grpc_url(self) -> str:
        return f"{self.options.scheme}://{self._address('gRPC')}"

    @property
    def grpc_address(self) -> str:
        return str(self._address("gRPC"))

    def start(self) -> None:
        """Start serving, and return once the ports take requests."""
        options = self.options
        addresses = options.addresses
        with ExitStack() as stack:
            if options.workers and options.receive:
                from dprov_analyzer.server.workers import deriving_in_workers

                stack.enter_context(deriving_in_workers(self.store, options.workers, options.max_workers))
            stack.callback(self._background.stop)
            stack.callback(self._intake.close)
            stack.callback(self._drain)
            if grpc := addresses.get("gRPC"):
                from dprov_analyzer.server.otlp_grpc import GrpcListener

                self._listeners["gRPC"] = GrpcListener(grpc, options, self._intake)
            if http := addresses.get("HTTP"):
                app = build_app(self.store, options, self.settings, self._intake, self._background)
                guarded = Access(app, http, options, self._intake.refuse)
                self._listeners["HTTP"] = HttpListener(http, options, guarded)
            if options.receive:
                own_site = self.http_url if http and options.ui else ""
                self._background.start((options.public_url or own_site).rstrip("/"))
            self._running = stack.pop_all()

    def stop(self) -> None:
        """Stop taking requests, and answer those in progress."""
        self._running.close()

    def _drain(self) -> None:
        for listener in self._listeners.values():
            listener.begin_stop()
        for listener in self._listeners.values():
            listener.wait_stopped()

    def _address(self, protocol: str) -> Address:
        if protocol not in self._listeners:
            raise ServerError(f"the server is not listening for {protocol}")
        bound = self._listeners[protocol].address
        return Address(_REACHED_AT.get(bound.host, bound.host), bound.port)
