"""What may explain drift: the gate's causes, read from a few whole runs of each side."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Final, Protocol

from msgspec.structs import replace

from dprov_analyzer.baseline.setups import learn_setups
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.drift.kinds import FAILED, RETRIED, WHOLE_RUN
from dprov_analyzer.drift.result import Direction, DriftFinding, DriftResult
from dprov_analyzer.features.calls import step_key
from dprov_analyzer.features.failures import reported_failures, with_errors
from dprov_analyzer.gate.causes import run_causes
from dprov_analyzer.gate.result import Cause
from dprov_analyzer.population.model import Population, SampledRun
from dprov_analyzer.runs.model import Run, RunSummary

# Runs that are loaded: drawn from each side, and from before in each context that a run after has.
_BEFORE: Final = 24
_AFTER: Final = 12
_OF_CONTEXT: Final = 6
_FINDINGS_EXPLAINED: Final = 12
_MAX_ERROR_CHARS: Final = 200
_NO_POLICY: Final = Policy()

_Key = tuple[str, str, str]


class RunSource(Protocol):
    """The part of a store's reader that is needed here."""

    def get_run(self, run_id: str) -> Run | None: ...

    def get_runs(self, summaries: Iterable[RunSummary]) -> Iterable[Run]: ...


def explained(
    result: DriftResult, before: Population, after: Population, reader: RunSource, policy: Policy = _NO_POLICY
) -> DriftResult:
    """A finding's causes are those of all its runs. The result's are also those of half the runs after."""
    if not (before.sample and after.sample):
        return result
    named = {run for each in result.findings[:_FINDINGS_EXPLAINED] for run in each.runs}
    drawn = after.sample[:_AFTER]
    now = {
        run.id: run for run in _loaded(reader, (*drawn, *(run for run in after.sample if run.id in named)))
    }
    now |= {name: run for name in sorted(named - now.keys()) if (run := reader.get_run(name))}
    causes = _causes_by_run(now, before, after, reader)
    findings = tuple(
        _with_causes(each, [(now[run], causes[run]) for run in each.runs if run in now], policy)
        for each in result.findings
    )
    seen = Counter(key for run in drawn for key in causes.get(run.id, ()))
    usual = {
        key: cause
        for run in drawn
        for key, cause in causes.get(run.id, {}).items()
        if 2 * seen[key] >= len(drawn)
    }
    every = {_key(cause): cause for each in findings for cause in each.causes} | usual
    return replace(result, findings=findings, causes=tuple(every.values()))


def _loaded(reader: RunSource, runs: Iterable[SampledRun]) -> list[Run]:
    """Two releases may well use one id for a run each, so the trace is named too."""
    names = {(run.id.removesuffix(f"@{run.trace_id}"), run.trace_id): run.id for run in runs}
    wanted = (RunSummary(id=f"{name}@{trace_id}", trace_id=trace_id) for name, trace_id in names)
    found = {(run.id.removesuffix(f"@{run.trace_id}"), run.trace_id): run for run in reader.get_runs(wanted)}
    return [replace(found[key], id=name) for key, name in names.items() if key in found]


def _causes_by_run(
    now: dict[str, Run], before: Population, after: Population, reader: RunSource
) -> dict[str, dict[_Key, Cause]]:
    old, new = _shares_of_models(before), _shares_of_models(after)
    # A model that was tried on a few runs before, and now serves twice the share, is still a change.
    usual = {models for models, share in old.items() if not models or 2 * share > new.get(models, 0)}
    sample = [run for run in before.sample if run.traits.get("model", "") in usual]
    contexts = sorted({run.context for run in now.values() if run.setups})
    wanted = sample[: _BEFORE * bool(contexts)]
    for context in contexts:
        wanted += [run for run in sample if run.context == context][:_OF_CONTEXT]
    earlier = _loaded(reader, wanted)
    agents = learn_setups(earlier)
    # Contexts may each have a prompt or tools of their own.
    known = {
        context: (learn_setups(peers), peers)
        for context in contexts
        if _OF_CONTEXT <= len(peers := [run for run in earlier if run.context == context]) < len(earlier)
    }
    found: dict[str, dict[_Key, Cause]] = {}
    for name, run in now.items():
        causes = list(run_causes(run, *known.get(run.context, (agents, earlier)), len(agents) > 1))
        # A usual model can be missing from the runs that were loaded, and its prompt with it.
        models = ", ".join(sorted(run.models))
        is_unseen = models and models in usual and any(each.kind == "model" for each in causes)
        found[name] = {} if is_unseen else {_key(each): each for each in causes}
    return found


def _shares_of_models(population: Population) -> dict[str, float]:
    runs = Counter(run.traits.get("model", "") for run in population.sample)
    return {models: count / len(population.sample) for models, count in runs.items()}


def _with_causes(
    finding: DriftFinding, runs: Sequence[tuple[Run, dict[_Key, Cause]]], policy: Policy
) -> DriftFinding:
    shared = (
        [cause for key, cause in runs[0][1].items() if all(key in each for _, each in runs)] if runs else []
    )
    shared.sort(key=lambda cause: not cause.name or cause.name != finding.step)
    errors: Counter[str] = Counter()
    if finding.kind in (FAILED.name, RETRIED.name) and finding.direction is Direction.WORSE:
        errors.update(filter(None, (_error(run, finding.step, policy) for run, _ in runs)))
    return replace(finding, causes=tuple(shared), error=max(errors, key=errors.__getitem__, default=""))


def _error(run: Run, key: str, policy: Policy) -> str:
    steps = with_errors(run, reported_failures(run, policy)).steps
    errors = [step.error for step in steps if step.failed and step_key(step, policy) == key]
    return (run.error if key == WHOLE_RUN else errors[-1] if errors else "")[:_MAX_ERROR_CHARS]


def _key(cause: Cause) -> _Key:
    return cause.kind, cause.agent, cause.name
