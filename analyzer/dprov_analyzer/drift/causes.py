"""Load whole runs of each side, and look in a few of them for what may have caused the drift."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Final, Protocol

from msgspec.structs import replace

from dprov_analyzer.baseline.setups import learn_setups
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.drift.details import Details, ReadDetails, details_of
from dprov_analyzer.drift.result import Direction, DriftFinding, DriftResult
from dprov_analyzer.features.calls import step_key
from dprov_analyzer.features.failures import reported_failure
from dprov_analyzer.features.model import WHOLE_RUN
from dprov_analyzer.features.steps import FAILED, RETRIED
from dprov_analyzer.gate.causes import run_causes, shared_causes
from dprov_analyzer.gate.result import Cause
from dprov_analyzer.population.model import Population, SampledRun
from dprov_analyzer.runs.model import Run, RunSummary

# How many runs are loaded: of each side, and of the earlier side for each context of a later run.
_BEFORE: Final = 24
_AFTER: Final = 12
_OF_CONTEXT: Final = 6
_FINDINGS_EXPLAINED: Final = 12
_MAX_ERROR_CHARS: Final = 200
_LOADED_AT_ONCE: Final = 20


class RunSource(Protocol):
    """The part of a store's reader that is needed here."""

    def get_run(self, run_id: str) -> Run | None: ...

    def get_runs(self, summaries: Iterable[RunSummary]) -> Iterable[Run]: ...


def load_runs(reader: RunSource, runs: Sequence[SampledRun]) -> Iterator[Run | None]:
    """Yield each run in full, or None if it is gone. Releases may share ids, so the trace is named too."""
    for start in range(0, len(runs), _LOADED_AT_ONCE):
        batch = runs[start : start + _LOADED_AT_ONCE]
        wanted = (RunSummary(id=_full_id(run), trace_id=run.trace_id) for run in batch)
        found = {_full_id(run): run for run in reader.get_runs(wanted)}
        yield from (found.get(_full_id(run)) for run in batch)


def _full_id(run: Run | SampledRun) -> str:
    return f"{run.id.removesuffix(f'@{run.trace_id}')}@{run.trace_id}"


def details_reader(reader: RunSource, policy: Policy) -> ReadDetails:
    return lambda runs: (details_of(run, policy) if run else Details() for run in load_runs(reader, runs))


def explained(
    result: DriftResult, before: Population, after: Population, reader: RunSource, policy: Policy
) -> DriftResult:
    """Add the causes that all of a finding's runs share, and those that half of the runs after have."""
    if not (before.sample and after.sample):
        return result
    named = {run for finding in result.findings[:_FINDINGS_EXPLAINED] for run in finding.runs}
    drawn = after.sample[:_AFTER]
    wanted = [*drawn, *(run for run in after.sample if run.id in named)]
    now = {brief.id: run for brief, run in zip(wanted, load_runs(reader, wanted), strict=True) if run}
    now |= {name: run for name in sorted(named - now.keys()) if (run := reader.get_run(name))}
    causes = _causes_by_run(now, before, after, reader)
    findings = tuple(
        _with_causes(finding, [(now[run], causes[run]) for run in finding.runs if run in now], policy)
        for finding in result.findings
    )
    seen = [cause for run in drawn for cause in causes.get(run.id, ())]
    counts = Counter(cause.key for cause in seen)
    every = {cause.key: cause for finding in findings for cause in finding.causes}
    every |= {cause.key: cause for cause in seen if 2 * counts[cause.key] >= len(drawn)}
    return replace(result, findings=findings, causes=tuple(every.values()))


def _causes_by_run(
    now: dict[str, Run], before: Population, after: Population, reader: RunSource
) -> dict[str, list[Cause]]:
    old, new = _shares_of_models(before), _shares_of_models(after)
    # A model that was tried on a few runs before, and now serves twice the share, is still a change.
    usual = {models for models, share in old.items() if not models or 2 * share > new.get(models, 0)}
    sample = [run for run in before.sample if run.traits.get("model", "") in usual]
    contexts = sorted({run.context for run in now.values() if run.setups})
    wanted = sample[:_BEFORE] if contexts else []
    for context in contexts:
        wanted += [run for run in sample if run.context == context][:_OF_CONTEXT]
    earlier = list(filter(None, load_runs(reader, list({run.id: run for run in wanted}.values()))))
    agents = learn_setups(earlier)
    # Contexts may each have a prompt or tools of their own.
    known = {
        context: (learn_setups(peers), peers)
        for context in contexts
        if _OF_CONTEXT <= len(peers := [run for run in earlier if run.context == context]) < len(earlier)
    }
    found: dict[str, list[Cause]] = {}
    for name, run in now.items():
        causes = list(run_causes(run, *known.get(run.context, (agents, earlier)), len(agents) > 1))
        # A usual model can be missing from the runs that were loaded, and its prompt with it.
        models = ", ".join(sorted(run.models))
        is_unseen = models and models in usual and any(cause.kind == "model" for cause in causes)
        found[name] = [] if is_unseen else causes
    return found


def _shares_of_models(population: Population) -> dict[str, float]:
    runs = Counter(run.traits.get("model", "") for run in population.sample)
    return {models: count / len(population.sample) for models, count in runs.items()}


def _with_causes(
    finding: DriftFinding, runs: Sequence[tuple[Run, list[Cause]]], policy: Policy
) -> DriftFinding:
    shared = shared_causes([causes for _, causes in runs])
    shared.sort(key=lambda cause: not cause.name or cause.name != finding.step)
    errors: Counter[str] = Counter()
    if finding.kind in (FAILED.name, RETRIED.name) and finding.direction is Direction.WORSE:
        errors.update(filter(None, (_error(run, finding.step, policy) for run, _ in runs)))
    return replace(finding, causes=tuple(shared), error=max(errors, key=errors.__getitem__, default=""))


def _error(run: Run, key: str, policy: Policy) -> str:
    steps = [step for step in reversed(run.steps) if step_key(step, policy) == key]
    errors = (step.error if step.failed else reported_failure(step, policy) for step in steps)
    return (run.error if key == WHOLE_RUN else next(filter(None, errors), ""))[:_MAX_ERROR_CHARS]
