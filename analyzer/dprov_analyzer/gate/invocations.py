"""Find a label's outdated runs. If it was recorded again after a change, they would pass for noise."""

from collections.abc import Sequence

from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.model import Proof, Signal
from dprov_analyzer.gate.causes import run_causes
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.playback import fresh
from dprov_otel.vocabulary import INVOCATION_ID


def invocation_of(run: Run) -> str:
    """Name the `dprov run` that made the run, if one did."""
    return str(run.spans[0].resource.attributes.get(INVOCATION_ID, "")) if run.spans else ""


def superseded(runs: Sequence[Run]) -> list[Run]:
    """Find, for each case, the runs of earlier invocations that disagree with those of the newest."""
    cases: dict[str, dict[str, list[Run]]] = {}
    for run in sorted(fresh(runs), key=lambda run: -run.start_ns):
        if invocation := invocation_of(run):
            cases.setdefault(run.context, {}).setdefault(invocation, []).append(run)
    found = []
    for name, invocations in cases.items():
        newest, *earlier = invocations.values()
        if earlier:
            rows = GoldenRows.from_runs(name, conversations(newest), Policy())
            found += [run for own in earlier if _disagree(conversations(own), rows) for run in own]
    return found


def _disagree(runs: Sequence[Run], newest: GoldenRows) -> bool:
    """Whether they had another set-up, all differ in one way, or any lacks a step or does harm."""
    baseline = newest.baseline
    if all(any(run_causes(run, baseline.setups, baseline.runs, False)) for run in runs):
        return True
    shared: set[Signal] | None = None
    for run in runs:
        differences = newest.compared(run).differences.values()
        weights = {seen.signal: seen.weight for seen in differences if seen.weight.severity > Severity.LOW}
        if any(weight.severity is Severity.HIGH or weight.proof is Proof.HARM for weight in weights.values()):
            return True
        shared = set(weights) if shared is None else shared & weights.keys()
    return bool(shared)
