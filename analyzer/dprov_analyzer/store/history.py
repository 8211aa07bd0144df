"""The anomalies of runs as they are committed: rules about earlier runs, and what was announced already."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from msgspec import Struct

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.runs.model import Run
from dprov_analyzer.store.derivation import DerivedRun, Identity, TraceKey, anomaly_identity, find_anomalies

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet


class History(Protocol):
    """The complete runs of each context in order of start, including those being committed."""

    def has_earlier(self, run: Run, path: str | None) -> bool:
        """Whether an earlier run in its context has this fingerprint. None stands for any."""

    def first_later(self, run: Run, path: str | None) -> TraceKey | None:
        """Return the trace of the first later run in its context with this fingerprint.

        None stands for any.
        """


class Committed(Struct, frozen=True):
    """A trace whose runs are being written."""

    key: TraceKey
    runs: list[DerivedRun]
    # The anomalies that were announced before it was derived again.
    announced: Collection[Identity] = ()
    # For a trace that was just copied in: the only anomalies that were not announced yet.
    unannounced: Collection[Identity] | None = None


class RunAnomaly(NamedTuple):
    key: TraceKey
    # The run's place in its trace, and the finding's in its run.
    ordinal: int
    position: int
    finding: Finding
    announced: bool


def anomalies_of(
    traces: Sequence[Committed], rules: "RuleSet", history: History
) -> tuple[list[RunAnomaly], set[TraceKey]]:
    """Return the traces' anomalies, and the other traces to judge again because these runs came first."""
    found, overtaken = [], set()
    for trace in traces:
        for ordinal, result in enumerate(trace.runs):
            findings = result.findings
            if findings is None:
                earlier = _EarlierPaths(history, result.run)
                findings = find_anomalies(rules, result.run, earlier)
                overtaken.update(earlier.overtaken())
            for position, finding in enumerate(findings):
                identity = anomaly_identity(finding)
                is_old = identity in trace.announced or (
                    trace.unannounced is not None and identity not in trace.unannounced
                )
                found.append(RunAnomaly(trace.key, ordinal, position, finding, is_old))
    return found, overtaken.difference(trace.key for trace in traces)


class _EarlierPaths:
    """The fingerprints of the complete runs ahead of one in its context, looked up as they are asked for."""

    def __init__(self, history: History, run: Run) -> None:
        self._history, self._run = history, run

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and self._history.has_earlier(self._run, path)

    def __bool__(self) -> bool:
        return self._history.has_earlier(self._run, None)

    def overtaken(self) -> list[TraceKey]:
        """The traces of the runs that were the first with this path, or the first of all, until now."""
        run = self._run
        if not run.complete or run.fingerprint in self:
            return []
        paths = [run.fingerprint] if self else [run.fingerprint, None]
        return [key for path in paths if (key := self._history.first_later(run, path)) is not None]
