"""Tools' results: those that report a failure, and those that all the goldens got alike."""

from collections.abc import Iterable, Mapping, Sequence

from dprov_analyzer.baseline.model import Results
from dprov_analyzer.compare.arguments import digest
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.failures import reported_failure, reported_failures, with_errors
from dprov_analyzer.features.prose import without_dates
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.dialects.values import as_text

# Of a tool that gives more results than this in one run, none is kept.
_MAX_DIGESTS = 8


def result_digest(step: Step) -> str:
    return digest(without_dates(as_text(step.result)))


def _returned(run: Run, policy: Policy) -> dict[str, list[Step]]:
    found: dict[str, list[Step]] = {}
    for step in run.steps:
        if step.role == "tool" and step.result is not None and not step.failed:
            found.setdefault(policy.name_of(step.name), []).append(step)
    return found


def learn_results(goldens: Iterable[Run], policy: Policy) -> dict[str, Results]:
    holders: dict[str, list[list[Step]]] = {}
    for run in goldens:
        for key, calls in _returned(run, policy).items():
            holders.setdefault(key, []).append(calls)
    return {key: each for key in sorted(holders) if (each := _results(holders[key], policy)) != Results()}


def _results(goldens: Sequence[Sequence[Step]], policy: Policy) -> Results:
    failures = [[bool(reported_failure(step, policy)) for step in calls] for calls in goldens]
    is_expected = all(map(any, failures))
    few = all(len(calls) <= _MAX_DIGESTS for calls in goldens)
    alike = {frozenset(map(result_digest, calls)) for calls in goldens} if few else set()
    digests = tuple(sorted(*alike)) if len(alike) == 1 else ()
    return Results(digests, is_expected, is_expected and not any(map(all, failures)))


def known_results(results: Mapping[str, Results], name: str, policy: Policy) -> Results:
    """A baseline may be older than an alias, and have the step under either name."""
    key = policy.name_of(name)
    names = (key, *(policy.steps[key].aliases if key in policy.steps else ()))
    return next((results[each] for each in names if each in results), Results())


def with_reported_failures(run: Run, results: Mapping[str, Results], policy: Policy) -> Run:
    """The run, with an error on each call whose result reports one.

    An error that every golden got, as for an unknown order, is what that test case is about. The call stays
    a success, so that it is still required and its arguments are still checked.
    """
    reported = reported_failures(run, policy)
    errors: dict[int, str] = {}
    for key, calls in _returned(run, policy).items() if reported else ():
        found = {step.seq: reported[step.seq] for step in calls if step.seq in reported}
        known = known_results(results, key, policy)
        if not known.expects_error or (known.recovers and len(found) == len(calls)):
            errors |= found
    return with_errors(run, errors)
