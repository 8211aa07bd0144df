"""Exporters behind a load balancer: any batch goes to any analyzer, and what is refused to another."""

import http.client
import queue
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from random import Random
from typing import Self

import grpc

from crashes.analyzers import Analyzer

_GRPC_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_PROTOCOLS = "HTTP", "HTTP", "gRPC", "gRPC"
# So many batches are sent again although they were acknowledged, as when a reply is lost on its way.
_REPEATED = 0.1
_RETRY_SECONDS = 0.05
_PATIENCE_SECONDS = 120

# Whether the request was acknowledged. False is for what exporters retry.
Send = Callable[[bytes], bool]


class Senders:
    def __init__(self, analyzers: Sequence[Analyzer], seed: int) -> None:
        self._analyzers = analyzers
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._failure: Exception | None = None
        self._is_over = False
        self.given = self.acknowledged = self.resent = 0
        self.taken_by: Counter[Analyzer] = Counter()
        self._threads = [
            threading.Thread(target=self._run, args=(protocol, Random(f"{seed} {number}")))
            for number, protocol in enumerate(_PROTOCOLS)
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over = True
        for _ in self._threads:
            self._waiting.put(None)
        for thread in self._threads:
            thread.join()

    def give(self, request: bytes) -> None:
        self.given += 1
        self._waiting.put(request)

    def wait(self, until_left: int = 0) -> None:
        """Wait until at most so many batches are not yet acknowledged."""
        with self._changed:
            is_done = self._changed.wait_for(
                lambda: self._failure or self.given - self.acknowledged <= until_left, _PATIENCE_SECONDS
            )
        if self._failure:
            sys.exit(f"An export failed in a way that exporters do not retry: {self._failure}")
        if not is_done:
            sys.exit(f"The analyzers left batches unacknowledged for {_PATIENCE_SECONDS} seconds.")

    def _run(self, protocol: str, chance: Random) -> None:
        links = [_Link(analyzer, protocol) for analyzer in self._analyzers]
        try:
            while (request := self._waiting.get()) is not None:
                chance.shuffle(links)
                attempts = self._deliver(request, links)
                if chance.random() < _REPEATED:
                    attempts += self._deliver(request, links)
                with self._changed:
                    self.acknowledged += 1
                    self.resent += attempts > 1
                    self._changed.notify()
        except Exception as error:
            with self._changed:
                self._failure = error
                self._changed.notify()
        finally:
            for link in links:
                link.close()

    def _deliver(self, request: bytes, links: list["_Link"]) -> int:
        """Send a batch, each attempt to the next analyzer, and return the number of attempts."""
        attempts = 0
        while not self._is_over:
            for _ in links:
                links.append(link := links.pop(0))
                if (addresses := link.analyzer.addresses) is not None:
                    attempts += 1
                    if link.send(addresses, request):
                        with self._changed:
                            self.taken_by[link.analyzer] += 1
                        return attempts
            time.sleep(_RETRY_SECONDS)
        return attempts


class _Link:
    """A connection to an analyzer, made again for each of its processes."""

    def __init__(self, analyzer: Analyzer, protocol: str) -> None:
        self.analyzer, self._protocol = analyzer, protocol
        self._open, self._addresses = ExitStack(), {}

    def send(self, addresses: dict[str, str], request: bytes) -> bool:
        if addresses is not self._addresses:
            self.close()
            connect = _over_http if self._protocol == "HTTP" else _over_grpc
            self._send = self._open.enter_context(connect(addresses[self._protocol]))
            self._addresses = addresses
        return self._send(request)

    def close(self) -> None:
        self._open.close()


@contextmanager
def _over_http(address: str) -> Iterator[Send]:
    def send(request: bytes) -> bool:
        try:
            connection.request("POST", "/v1/traces", request, {"content-type": "application/x-protobuf"})
            reply = connection.getresponse()
            body = reply.read()
        except (OSError, http.client.HTTPException):
            connection.close()
            return False
        if reply.status != 503 and (reply.status, body) != (200, b""):
            raise RuntimeError(f"HTTP {reply.status}, {body!r}")
        return reply.status == 200

    with closing(http.client.HTTPConnection(address, timeout=_PATIENCE_SECONDS)) as connection:
        yield send


@contextmanager
def _over_grpc(address: str) -> Iterator[Send]:
    def send(request: bytes) -> bool:
        try:
            reply = export(request, timeout=_PATIENCE_SECONDS)
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.UNAVAILABLE:
                raise
            return False
        if reply:
            raise RuntimeError(f"a partial success, {reply!r}")
        return True

    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        export = channel.unary_unary(_GRPC_EXPORT)
        yield send
