"""The private OTLP receiver, which serves one execution of the command at a time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runner.process import Ending
from dprov_analyzer.runner.shared_port import SharedPort
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.server import Server, ServerOptions, Stats
from dprov_analyzer.store.memory import InMemoryTraceStore

_FREE_PORT = "127.0.0.1:0"
# More than twice the batch delay that the environment asks for.
_QUIET_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 5.0
_POLL_SECONDS = 0.01
_COUNTS = ("spans_accepted", "spans_refused", "requests_refused", "logs_and_metrics")

# Is given spans as they arrive. Returns them as they are to be judged, and how many it refused.
Keep = Callable[[Sequence[Span]], tuple[Sequence[Span], int]]


@dataclass(frozen=True)
class ReceivedSpans:
    """What one execution sent."""

    spans: Sequence[Span]
    stats: Stats
    # False if spans were still arriving when the time ran out.
    settled: bool
    saw_tls: bool


class _Inbox(InMemoryTraceStore):
    """Holds the spans of one execution alone, so that nothing else can be judged by mistake."""

    def __init__(self) -> None:
        super().__init__()
        self.keep: Keep | None = None
        self.received: list[Span] = []

    def add_spans(self, spans: Sequence[Span]) -> int:
        kept, refused = self.keep(spans) if self.keep else (spans, 0)
        self.received += kept
        return refused


class Receiver:
    """Gives each execution its own port, so that an earlier one's late spans are not taken for its.

    The server behind that port is slow to start and stop, so it stays while nothing is left connected to it.
    """

    def __init__(self) -> None:
        self._inbox = _Inbox()
        self._server: Server | None = None

    def close(self) -> None:
        if self._server:
            self._server.stop()
        self._server = None

    def receive(
        self, execute: Callable[[str], Ending], wait_seconds: float | None, keep: Keep | None = None
    ) -> tuple[Ending, ReceivedSpans]:
        """Call `execute` with the endpoint, and wait for late spans. None waits while more are likely."""
        self._inbox.keep, self._inbox.received = keep, []
        if self._server is None:
            self._server = Server(self._inbox, ServerOptions(grpc=_FREE_PORT, http=_FREE_PORT, ui=False))
            self._server.start()
        server, before = self._server, self._server.stats
        with SharedPort(grpc_url=server.grpc_url, http_url=server.http_url) as port:
            ending = execute(port.url)
            settled = self._wait_for_spans(server, port, ending, wait_seconds)
        if port.is_connected or server.stats.backlog:
            self.close()
        after = server.stats
        stats = replace(after, **{name: getattr(after, name) - getattr(before, name) for name in _COUNTS})
        return ending, ReceivedSpans(self._inbox.received, stats, settled, port.saw_tls)

    def _wait_for_spans(
        self, server: Server, port: SharedPort, ending: Ending, wait_seconds: float | None
    ) -> bool:
        """Wait for late spans. Returns False if some were still arriving when the time ran out."""
        ended = time.monotonic()
        deadline = ended + (_LONGEST_WAIT_SECONDS if wait_seconds is None else wait_seconds)
        has_failed = ending.status or ending.interrupted_by or ending.timed_out_after
        received, looked_at, whole = self._inbox.received, 0, False
        while True:
            # In the order that a span travels, so that none slips between two of these.
            is_gone = ending.is_watched and not ending.left_processes() and port.is_idle
            stats, now = server.stats, time.monotonic()
            last_export = max(stats.last_export or ended, ended)
            quiet = not stats.backlog and (is_gone or now - last_export >= _QUIET_SECONDS)
            if quiet and wait_seconds is None and looked_at != len(received):
                spans = received[:]
                runs = build_runs(spans)
                looked_at, whole = len(spans), bool(runs) and all(run.complete for run in runs)
            if quiet and (has_failed or (whole and not ending.left_processes())):
                return True
            if now >= deadline:
                return quiet or (not stats.backlog and last_export == ended)
            time.sleep(_POLL_SECONDS)
