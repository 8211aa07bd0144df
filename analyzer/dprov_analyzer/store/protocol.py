"""What the rest of the product asks of a store."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run, RunSummary

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from dprov_analyzer.query import QueryLike


class RunReader(Protocol):
    """The reading half, which an analyzer on another machine offers too. It sees every stored span."""

    def get_run(self, run_id: str) -> Run | None:
        """The run with exactly this id."""

    def find_runs(
        self, *, id_prefix: str = "", context: str | None = None, label: str | None = None
    ) -> list[RunSummary]:
        """Newest first. Names match exactly, never as globs."""

    def list_runs(
        self, query: "QueryLike | None" = None, *, limit: int | None = None, offset: int = 0
    ) -> list[RunSummary]:
        """Newest first."""

    def count_runs(self, query: "QueryLike | None" = None) -> int: ...

    def step_names(self) -> list[str]:
        """Every name that a step has, sorted."""

    def get_anomalies(self, run_ids: Iterable[str] | None = None) -> list[Finding]:
        """What the rules found when these runs, or all runs, last changed."""

    def close(self) -> None: ...


class TraceStore(RunReader, Protocol):
    """Safe to share between threads."""

    def add_spans(self, spans: Sequence[Span]) -> None:
        """Keep the spans. Once this returns they survive a crash. Resent spans count once."""

    def write_spans(self, spans: "Sequence[ReadableSpan]") -> None:
        """The same for the SDK's spans."""

    def query_runs(self, query: "QueryLike | None" = None, *, limit: int | None = None) -> list[Run]:
        """Newest first, with their steps."""

    def reindex(self) -> int:
        """Derive every run again from its spans, and say how many there are."""
