"""What the rest of the product asks of a store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Literal, Protocol, Self

from msgspec import Struct

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.errors import StoreUnavailableError
from dprov_analyzer.otlp.batch import CheckedRequest
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.aggregates import Bucket, Release, Totals
from dprov_analyzer.store.derivation import Identity
from dprov_analyzer.store.listing import Excerpt, Order

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from dprov_analyzer.population.model import Population
    from dprov_analyzer.query import QueryLike
    from dprov_analyzer.rules import RuleSet
    from dprov_analyzer.store.outbox import Outbox

NameKind = Literal[
    "step", "engine", "role", "context", "label", "service", "version", "environment", "model", "attribute"
]


class BacklogFullError(StoreUnavailableError):
    """So many spans wait to be derived that no more are taken for now."""


class StoreStats(Struct, frozen=True):
    runs: int
    spans: int
    anomalies: int
    # Traces with spans that their runs do not show yet. Reading any run brings them up to date.
    pending_traces: int
    size_bytes: int
    # The size of the requests that hold such spans, before compression.
    backlog_bytes: int = 0


class Pruned(Struct, frozen=True):
    """What was deleted, and how many pinned runs the store holds."""

    runs: int = 0
    spans: int = 0
    pinned_runs: int = 0


class TraceState(Struct, frozen=True):
    """What a store knows of a trace, beside its spans."""

    id: str
    span_count: int
    resent: int
    overflowed: bool
    received_ns: int
    # The time that its age is counted from.
    active_ns: int
    # The ids of its pinned runs.
    pins: tuple[str, ...]


class TraceRecord(Struct, frozen=True):
    """All of a trace that cannot be derived."""

    state: TraceState
    # Empty if they are damaged.
    spans: list[Span]
    # The anomalies that are yet to be announced.
    unannounced: frozenset[Identity]


class RunReader(Protocol):
    """The reads that work on a local store and on a remote analyzer alike. They see every stored span.

    The ids that it hands out are unique. Where several traces hold a run of one id, the newest keeps
    that id and the others go by `ID@TRACE_ID`, a form that names any run.
    """

    @property
    def rules(self) -> "RuleSet":
        """The rules that are applied to runs as they are derived."""

    def get_run(self, run_id: str) -> Run | None:
        """Return the run with exactly this id. If its spans are damaged, it is incomplete and has none."""

    def get_runs(self, summaries: Iterable[RunSummary]) -> Iterator[Run]:
        """Yield the whole runs in any order, reading each trace once. Those that are gone are left out."""

    def find_runs(
        self, *, id_prefix: str = "", context: str | None = None, label: str | None = None
    ) -> list[RunSummary]:
        """Return the matching runs, newest first. Names match exactly, never as globs."""

    def list_runs(
        self,
        query: "QueryLike | None" = None,
        *,
        limit: int | None = None,
        offset: int = 0,
        order: Order = "started",
        ascending: bool = False,
    ) -> list[RunSummary]:
        """List runs, newest first or by the highest value of `order`. Unknown values always come last."""

    def get_excerpts(self, run_ids: Iterable[str]) -> dict[str, Excerpt]:
        """Return the excerpts by id, for those of the runs that the store has."""

    def count_runs(self, query: "QueryLike | None" = None) -> int: ...

    def step_names(self) -> list[str]:
        return self.names("step")

    def names(self, kind: NameKind) -> list[str]:
        """Return the distinct values, sorted. For `attribute`, return the keys."""

    def totals(self, query: "QueryLike | None" = None) -> Totals: ...

    def buckets(self, query: "QueryLike | None" = None, *, seconds: float) -> list[Bucket]:
        """Add up runs by the period of their start, oldest first. Empty periods are left out."""

    def releases(self, query: "QueryLike | None" = None) -> list[Release]:
        """Return each version's runs, in the order in which the versions first ran."""

    def population(self, query: "QueryLike | None" = None) -> "Population":
        """Return the counts and the sample that drift compares. No span is read."""

    def get_anomalies(self, run_ids: Iterable[str] | None = None) -> list[Finding]:
        """Return what the rules found when these runs, or all runs, were last derived."""

    def duplicate_count(self, trace_id: str) -> int:
        """Count the spans of a trace that were exact resends."""

    def close(self) -> None: ...


class StoreReader(RunReader, Protocol):
    """The further reads that only a local store has."""

    @property
    def name(self) -> str:
        """The name to show in messages. It holds no password."""

    @property
    def prices(self) -> Prices:
        """The prices that it was opened with, else those that were saved with the rules."""

    def query_runs(self, query: "QueryLike | None" = None, *, limit: int | None = None) -> list[Run]:
        """Return the matching runs with their steps, newest first."""

    def has_trace(self, trace_id: str) -> bool:
        """Whether any span of the trace is stored. It derives nothing, so it is quick."""

    def get_spans(self, trace_id: str) -> list[Span]:
        """Return one copy of each span of a trace, whether or not it is a run."""

    def run_counts(self, field: Literal["context", "label"]) -> dict[str, int]:
        """Count the runs of each context or label, sorted by name."""

    def pinned_runs(self) -> list[RunSummary]:
        """Return the pinned runs, newest first."""

    def stats(self) -> StoreStats:
        """Count what the store holds. It derives nothing, so it is quick."""

    def version(self) -> int:
        """Return a number that changes whenever the store's contents may have. It derives nothing."""

    def without_waiting(self) -> "StoreReader":
        """Return a view that derives nothing, and so shows each trace as it was last derived."""


class TraceStore(StoreReader, Protocol):
    """All that a store does. It is safe to share between threads."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def outbox(self) -> "Outbox": ...

    def add_spans(self, spans: Sequence[Span]) -> int:
        """Keep the spans. Once this returns they survive a crash. Resent spans count once.

        Returns how many were refused because their trace is full, which leaves its runs incomplete.
        """

    def append(self, spans: Sequence[Span] | CheckedRequest) -> int:
        """Keep the spans and derive nothing, as a server does. It may raise `BacklogFullError`."""

    def write_spans(self, spans: "Sequence[ReadableSpan]") -> None:
        """Like `add_spans`, for the SDK's spans."""
        from dprov_analyzer.otlp.sdk import from_sdk

        self.add_spans(from_sdk(spans))

    def settle(self, quiet_seconds: float = 1.0, *, queues: Sequence[str] = ()) -> list[Finding]:
        """Derive the traces that are whole or quiet, and return the anomalies that were not announced yet.

        The commit that marks them as announced also adds them to these queues of the outbox. As long as
        passes go on, the store keeps the rules that it was opened with.
        """

    def check_writable(self) -> None:
        """Raise the error that a write would."""

    def adopt(self, rules: "RuleSet", prices: Prices) -> bool:
        """Save these rules and prices. Returns False, and changes nothing, if an analyzer applies others."""

    def reindex(self, progress: Callable[[int, int], None] | None = None) -> int:
        """Derive every run again from its spans, and say how many there are.

        `progress` is told how many traces are done, and of how many.
        """

    def pin(self, run_id: str, pinned: bool = True) -> None:
        """Keep a run, and the rest of its trace, from being pruned."""

    def prune(
        self, *, older_than: timedelta | None = None, max_bytes: int | None = None, dry_run: bool = False
    ) -> Pruned:
        """Delete whole traces: those past the age, then the oldest until the store fits."""

    def list_traces(self, *, after: str = "", limit: int) -> list[TraceState]:
        """Return a page of traces, in the order of their ids."""

    def find_traces(self, trace_ids: Sequence[str]) -> list[TraceState]:
        """Return those of the traces that are stored. It derives nothing, and does not read the log."""

    def export_traces(self, trace_ids: Sequence[str]) -> list[TraceRecord]: ...

    def restore_traces(self, records: Sequence[TraceRecord]) -> None:
        """Store traces in one commit. One that is here already gains the spans and pins that it lacks."""
