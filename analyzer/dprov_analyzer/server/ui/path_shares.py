"""How a context's runs are shared among its paths, and how that differs between two labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, zip_longest

from msgspec import Struct
from rapidfuzz.distance import Indel

from dprov_analyzer.query import TraceQueryDSL
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.store.paths import StepKey
from dprov_analyzer.store.protocol import RunReader

# A path whose share moves this much ranks with those that are new or gone.
_LARGE_CHANGE = 0.1

# By fingerprint.
PathSteps = Mapping[str, Sequence[StepKey]]


class RunGroup(Struct, frozen=True):
    """The runs that a share is of, newest first: all of the context's, or one revision of a label."""

    label: str | None
    query: TraceQueryDSL
    runs: list[RunSummary]
    # How many runs the label has in its other revisions.
    left_out: int = 0

    @property
    def size(self) -> int:
        return len(self.runs)


class Share(Struct, frozen=True):
    count: int
    of: int

    @property
    def value(self) -> float:
        return self.count / self.of


class SharedPath(Struct, frozen=True):
    fingerprint: str
    # For each group, its runs that took the path, newest first, and their share of it.
    runs: list[list[RunSummary]]
    shares: list[Share]

    @property
    def change(self) -> float:
        return self.shares[-1].value - self.shares[0].value

    @property
    def fate(self) -> str:
        return "new" if not self.runs[0] else "gone" if not self.runs[-1] else ""

    @property
    def all_runs(self) -> list[RunSummary]:
        """The path's runs in all groups. Both groups may have the same label, so repeats are dropped."""
        return list({run.id: run for runs in self.runs for run in runs}.values())

    def example(self, side: int) -> RunSummary:
        """Pick the newest run that the gate can judge, else the newest."""
        return next((run for run in self.runs[side] if run.complete), self.runs[side][0])


def label_groups(store: RunReader, whole: RunGroup, labels: Iterable[str]) -> list[RunGroup]:
    """Group the runs of each label's newest revision, or of the newest that this context has."""
    groups = []
    for label in labels:
        runs = [run for run in whole.runs if run.label == label]
        newest = store.list_runs(TraceQueryDSL().filter_label(label), limit=1)
        revisions = {run.revision for run in runs}
        revision = next(run.revision for run in (*newest, *runs) if run.revision in revisions)
        kept = [run for run in runs if run.revision == revision]
        query = whole.query.filter_label(label)
        if len(revisions) > 1:
            query = query.where("revision", "=", revision)
        groups.append(RunGroup(label, query, kept, len(runs) - len(kept)))
    return groups


def labels_by_time(newest_first: Iterable[RunSummary]) -> list[str]:
    """Sort labels by when their newest revision began, so that one which keeps running stays put."""
    revisions: dict[str, str] = {}
    began: dict[str, int] = {}
    for run in newest_first:
        if revisions.setdefault(run.label, run.revision) == run.revision:
            began[run.label] = run.start_ns
    return sorted(began, key=began.__getitem__)


def ranked_paths(groups: Sequence[RunGroup]) -> list[SharedPath]:
    """List the paths: first those whose share changed, then the commonest."""
    runs_of: defaultdict[str, list[list[RunSummary]]] = defaultdict(lambda: [[] for _ in groups])
    for side, group in enumerate(groups):
        for run in group.runs:
            runs_of[run.fingerprint][side].append(run)
    paths = [
        SharedPath(key, runs, [Share(len(own), group.size) for own, group in zip(runs, groups, strict=True)])
        for key, runs in runs_of.items()
    ]
    # Rounded, so that equal changes tie whatever the floats' last digits.
    paths.sort(key=lambda path: (-round(abs(path.change), 9), -path.shares[0].value))
    changed: dict[str, list[SharedPath]] = {"new": [], "gone": [], "": []}
    rest: list[SharedPath] = []
    for path in paths:
        (changed[path.fate] if path.fate or abs(path.change) >= _LARGE_CHANGE else rest).append(path)
    # The kinds take turns, or many that are gone would push every new one off the first page.
    turns = (filter(None, turn) for turn in zip_longest(*changed.values()))
    return [*chain.from_iterable(turns), *rest]


def counterpart(path: SharedPath, paths: Iterable[SharedPath], steps: PathSteps) -> SharedPath:
    """Find the most similar path whose share moved the other way, where this one's runs likely went."""
    own = steps.get(path.fingerprint, ())
    others = [other for other in paths if other.change * path.change < 0]
    known = [other for other in others if other.fingerprint in steps]
    nearest = min(known, key=lambda other: Indel.distance(own, steps[other.fingerprint]), default=None)
    return nearest or next(iter(others), path)


def step_counts(paths: Iterable[SharedPath], steps: PathSteps) -> list[Counter[StepKey]]:
    """Count the runs that take each step, for the earlier and the later label."""
    counts: list[Counter[StepKey]] = [Counter(), Counter()]
    for path in paths:
        for count, runs in zip(counts, path.runs, strict=True):
            count.update(dict.fromkeys(steps.get(path.fingerprint, ()), len(runs)))
    return counts
