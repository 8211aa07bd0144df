"""Traces to runs, and what every back end keeps beside a run: its profile, excerpt and anomalies."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from msgspec import Struct

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.prices import Prices
from dprov_analyzer.store.derivation import Identity, anomaly_identity, derive_runs, find_anomalies
from dprov_analyzer.store.listing import Excerpt, excerpt_and_words

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet

# What a back end knows a trace by.
TraceKey = Any


class Criteria(Struct, frozen=True):
    """The store's rules and prices. They are the same whichever process derives a trace."""

    rules: "RuleSet"
    prices: Prices


class Loaded(Struct, frozen=True):
    spans: Sequence[Span]
    overflowed: bool
    # What takes the place of its runs if its spans are damaged.
    stand_ins: Sequence[Run] = ()


class Judged(Struct, frozen=True):
    run: Run
    # What drift counts of it, packed. None for an incomplete run.
    profile: bytes | None
    # None if the rules ask about earlier runs: those are known only inside the commit.
    findings: list[Finding] | None
    excerpt: Excerpt = Excerpt()
    # What a search finds it by.
    words: str = ""


def judged(traces: Sequence[Loaded], criteria: Criteria) -> list[list[Judged]]:
    """Derive each trace's runs. It goes stage by stage, which keeps a stage's code in the CPU's cache."""
    rules = criteria.rules
    derived = [
        trace.stand_ins or derive_runs(trace.spans, trace.overflowed, criteria.prices) for trace in traces
    ]
    runs = [run for trace in derived for run in trace]
    profiles = [_profile(run, rules) if run.complete else None for run in runs]
    needs_history = rules.needs_history
    findings = [None if needs_history else find_anomalies(rules, run, None) for run in runs]
    excerpts = [excerpt_and_words(run, rules.policy) for run in runs]
    results = map(Judged, runs, profiles, findings, *zip(*excerpts, strict=True))
    return [[next(results) for _ in trace] for trace in derived]


def _profile(run: Run, rules: "RuleSet") -> bytes:
    from dprov_analyzer.population.profile import Profile, packed, profile_of

    try:
        return packed(profile_of(run, rules.policy))
    except Exception:
        # As in deriving runs, a defect stays with the trace that brings it out.
        return packed(Profile(failed=run.failed))


class History(Protocol):
    """The complete runs of each context in order of start, including those being committed."""

    def has_earlier(self, run: Run, path: str | None) -> bool:
        """Whether an earlier run in its context has this fingerprint. None stands for any."""

    def first_later(self, run: Run, path: str | None) -> TraceKey | None:
        """Return the trace of the first later run in its context with this fingerprint.

        None stands for any.
        """

    def paths(self, context: str) -> list[str]: ...


class Committed(Struct, frozen=True):
    """A trace whose runs are being written."""

    key: TraceKey
    runs: list[Judged]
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


class _EarlierPaths(Collection[str]):
    """The fingerprints of the complete runs ahead of one in its context, looked up as they are asked for."""

    def __init__(self, history: History, run: Run) -> None:
        self._history, self._run = history, run

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and self._history.has_earlier(self._run, path)

    def __bool__(self) -> bool:
        return self._history.has_earlier(self._run, None)

    def __iter__(self) -> Iterator[str]:
        return (path for path in self._history.paths(self._run.context) if path in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def overtaken(self) -> list[TraceKey]:
        """The traces of the runs that were the first with this path, or the first of all, until now."""
        run = self._run
        if not run.complete or run.fingerprint in self:
            return []
        paths = [run.fingerprint] if self else [run.fingerprint, None]
        return [key for path in paths if (key := self._history.first_later(run, path)) is not None]
