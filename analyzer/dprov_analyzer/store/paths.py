"""The distinct sequences of steps that the runs of each context took."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import zip_longest

from msgspec import Struct

from dprov_analyzer.query import QueryLike
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.store.derivation import damage_of
from dprov_analyzer.store.protocol import RunReader
from dprov_otel.vocabulary import Priority

# A step's name and engine, which are what a fingerprint is made of.
StepKey = tuple[str, str]


class RunPath(Struct, frozen=True):
    """The runs of one context that share a fingerprint."""

    fingerprint: str
    # The names of the steps that the fingerprint is made of.
    steps: tuple[str, ...]
    count: int
    share: float
    labels: dict[str, int]
    # How many of the runs are incomplete, and so may have gone further than this.
    incomplete: int
    first_seen_ns: int
    last_seen_ns: int
    # The newest of the runs.
    run_id: str
    # The engine of each step. Two paths may differ in nothing else.
    engines: tuple[str, ...] = ()

    @property
    def step_keys(self) -> list[StepKey]:
        return list(zip_longest(self.steps, self.engines, fillvalue=""))


class ContextPaths(Struct, frozen=True):
    context: str
    run_count: int
    path_count: int
    # The most common first.
    paths: tuple[RunPath, ...]


def find_paths(
    reader: RunReader,
    query: QueryLike | None = None,
    *,
    limit: int | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[ContextPaths]:
    """Find the paths of the matching runs, by context. `limit` is the number of paths shown for each."""
    by_context: dict[str, dict[str, list[RunSummary]]] = {}
    for run in reader.list_runs(query):
        by_context.setdefault(run.context, {}).setdefault(run.fingerprint, []).append(run)
    ranked = {context: sorted(paths.values(), key=len, reverse=True) for context, paths in by_context.items()}
    steps = path_steps(reader, [group for groups in ranked.values() for group in groups[:limit]], warn)
    contexts = []
    for context, groups in sorted(ranked.items()):
        total = sum(map(len, groups))
        paths = tuple(_path(group, steps.get(group[0].fingerprint, []), total) for group in groups[:limit])
        contexts.append(ContextPaths(context, total, len(groups), paths))
    return contexts


def path_steps(
    reader: RunReader, groups: list[list[RunSummary]], warn: Callable[[str], None] = lambda _: None
) -> dict[str, list[StepKey]]:
    """Return each group's steps by fingerprint, from the first of its runs that is not damaged."""
    found, depth = {}, 0
    while groups:
        fingerprints = {group[depth].id: group[depth].fingerprint for group in groups}
        for run in reader.get_runs([group[depth] for group in groups]):
            if damage := damage_of(run):
                warn(damage)
            elif run.id in fingerprints:
                steps = (step for step in run.steps if step.priority >= Priority.STRUCTURAL)
                found[fingerprints[run.id]] = [(step.name, step.engine) for step in steps]
        depth += 1
        groups = [group for group in groups if group[0].fingerprint not in found and len(group) > depth]
    return found


def step_titles(steps: Iterable[StepKey]) -> dict[StepKey, str]:
    """Name steps that are shown together. The engine is added where several have a step of one name."""
    distinct = dict.fromkeys(steps)
    engines = Counter(name for name, _ in distinct)
    return {
        (name, engine): f"{name} by {engine}" if engine and engines[name] > 1 else name
        for name, engine in distinct
    }


def _path(newest_first: list[RunSummary], steps: list[StepKey], total: int) -> RunPath:
    newest = newest_first[0]
    return RunPath(
        fingerprint=newest.fingerprint,
        steps=tuple(name for name, _ in steps),
        count=len(newest_first),
        share=len(newest_first) / total,
        labels=dict(Counter(run.label for run in newest_first).most_common()),
        incomplete=sum(not run.complete for run in newest_first),
        first_seen_ns=newest_first[-1].start_ns,
        last_seen_ns=newest.start_ns,
        run_id=newest.id,
        engines=tuple(engine for _, engine in steps),
    )
