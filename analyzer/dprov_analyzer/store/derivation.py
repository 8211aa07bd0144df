"""Traces to runs, and what every store keeps beside a run: its profile, excerpt and anomalies.

Every reader derives what is pending before it reads. A defect that one odd trace brings out must
therefore stay with that trace, or it would close the whole store.
"""

from collections.abc import Container, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from dprov_analyzer.compare.findings import Finding, Severity
from dprov_analyzer.errors import RefError
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.build import runs_of_trace
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.runs.prices import LIST_PRICES, Prices
from dprov_analyzer.store import arrivals
from dprov_analyzer.store.listing import Excerpt, excerpt_and_words

if TYPE_CHECKING:
    from dprov_analyzer.rules import RuleSet

# An anomaly's run, rule, kind and step.
Identity = tuple[str, str, str, str]
# What a back end knows a trace by.
TraceKey = Any


class Criteria(Struct, frozen=True):
    """The store's rules and prices. They are the same whichever process derives a trace."""

    rules: "RuleSet"
    prices: Prices


class LoadedTrace(Struct, frozen=True):
    spans: Sequence[Span]
    overflowed: bool
    # What takes the place of its runs if its spans are damaged.
    stand_ins: Sequence[Run] = ()


class DerivedRun(Struct, frozen=True):
    run: Run
    # What drift counts of it, packed. None for an incomplete run.
    profile: bytes | None
    # None if the rules ask about earlier runs: those are known only inside the commit.
    findings: list[Finding] | None
    excerpt: Excerpt = Excerpt()
    # What a search finds it by.
    words: str = ""


def derive_traces(traces: Sequence[LoadedTrace], criteria: Criteria) -> list[list[DerivedRun]]:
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
    results = map(DerivedRun, runs, profiles, findings, *zip(*excerpts, strict=True))
    return [[next(results) for _ in trace] for trace in derived]


def _profile(run: Run, rules: "RuleSet") -> bytes:
    from dprov_analyzer.population.profile import Profile, packed, profile_of

    try:
        return packed(profile_of(run, rules.policy))
    except Exception:
        # As in deriving runs, a defect stays with the trace that brings it out.
        return packed(Profile(failed=run.failed))


def derive_runs(spans: Sequence[Span], overflowed: bool, prices: Prices = LIST_PRICES) -> list[Run]:
    try:
        runs = runs_of_trace(spans)
    except Exception as error:
        gap = f"its steps could not be derived: {error!r}"
        trace_id, start_ns = spans[0].trace_id, min(span.start_ns for span in spans)
        summary = RunSummary(id=trace_id, trace_id=trace_id, span_count=len(spans), start_ns=start_ns)
        return [stand_in(summary, gap)]
    if prices.by_model:
        runs = [replace(run, prices=prices) for run in runs]
    if overflowed:
        gap = f"its trace has more than {arrivals.MAX_TRACE_SPANS:,} spans, and the rest were refused"
        return [_with_gap(run, gap) for run in runs]
    return runs


def stand_in(summary: RunSummary, gap: str) -> Run:
    """A run with no steps or spans, so that it shows in lists and no gate passes on it."""
    return _with_gap(replace(Run(**asdict(summary)), step_count=0), gap)


def damage_of(run: Run) -> str:
    """Say why a stored run is only a stand-in, or return "" for a real one."""
    return "" if run.spans else f"the run {run.id} cannot be read: {'; '.join(run.gaps)}"


def trace_by_trace(summaries: Iterable[RunSummary]) -> Iterable[list[RunSummary]]:
    """Group runs by trace, since reading one run derives its whole trace."""
    traces: dict[str, list[RunSummary]] = {}
    for summary in summaries:
        traces.setdefault(summary.trace_id, []).append(summary)
    return traces.values()


def _with_gap(run: Run, gap: str) -> Run:
    return replace(run, complete=False, gaps=(*run.gaps, gap))


def find_anomalies(rules: "RuleSet", run: Run, seen_paths: Container[str] | None) -> list[Finding]:
    try:
        return rules.evaluate(run, seen_paths)
    except Exception as error:
        message = f"the rules could not be checked: {error!r}"
        return [Finding("unchecked", Severity.LOW, "", message, context=run.context, run_id=run.id)]


def anomaly_identity(finding: Finding) -> Identity:
    """Return what identifies an anomaly. A loop that has grown by a turn is still the same one."""
    return finding.run_id, finding.rule, finding.kind, finding.step


def meanings_of_id(run_id: str) -> list[tuple[str, str | None]]:
    """List what an id may mean, as (id, trace id): first a run of that very id, then `ID@TRACE_ID`."""
    plain, at, trace_id = run_id.rpartition("@")
    return [(run_id, None), (plain, trace_id)] if at else [(run_id, None)]


def no_such_run(run_id: str) -> RefError:
    return RefError(f"the store has no run {run_id}")
