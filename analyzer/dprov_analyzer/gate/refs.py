"""A REF names runs: a file, a folder, a run id, `context:NAME`, `label:NAME` or `query:TEXT`."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from dprov_analyzer.errors import RefError, StoreError
from dprov_analyzer.otlp.batch import Batch
from dprov_analyzer.otlp.files import read_batches, trace_files
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.runs.prices import LIST_PRICES, Prices
from dprov_analyzer.store.derivation import damage_of

if TYPE_CHECKING:
    from dprov_analyzer.baseline.model import Baseline
    from dprov_analyzer.store.protocol import RunReader

_MAX_IDS_SHOWN = 5
_NO_FILES = "no baseline and no trace file; `dprov run --accept` or `dprov baseline` writes baselines"
_LIKE_A_QUERY = re.compile(r"[=<>]|^(has|missing|not|failed|anomalous)( |$)")
# Without revisions a label holds all its history. This is far more than anyone gives to --repeat.
MAX_RUNS_PER_CONTEXT = 100


@dataclass
class Side:
    """The runs and baselines that one or more REFs name. Runs come oldest first."""

    refs: tuple[str, ...] = ()
    runs: list[Run] = field(default_factory=list)
    baselines: "list[Baseline]" = field(default_factory=list)
    from_store: bool = False
    # The REF names whichever runs are newest, so it can fall back on old ones unnoticed.
    follows_newest: bool = False
    # Why a REF named nothing.
    empty: list[str] = field(default_factory=list)
    # What could not be read. It is unknown which run it belonged to, and what that run did.
    damaged: list[str] = field(default_factory=list)
    # The older runs of a label that were not loaded, and a sentence on each such label.
    passed_over: list[RunSummary] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Resolver:
    """Reads REFs, and opens the store only for those that need it."""

    def __init__(
        self,
        open_reader: "Callable[[], RunReader]",
        warn: Callable[[str], None],
        prices: Prices = LIST_PRICES,
    ) -> None:
        self._prices = prices
        self._open_reader = open_reader
        self._reader: RunReader | None = None
        self._warn = warn
        self._warned: set[str] = set()
        self._duplicates: dict[str, int] = {}

    @property
    def reader(self) -> "RunReader":
        if self._reader is None:
            self._reader = self._open_reader()
        return self._reader

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()

    def side(self, *refs: str, whole: bool = False) -> Side:
        """Read what these REFs name, which may be nothing. One trace may be spread over their files.

        Of a query, or a label with no revision, it takes each context's newest runs, unless `whole`.
        """
        side = Side(refs)
        paths = [ref for ref in refs if os.path.exists(ref)]
        runs = self._from_files(side, paths) if paths else []
        for ref in refs:
            if ref not in paths:
                runs += self._from_store(side, ref, whole)
        for damage in filter(None, map(damage_of, runs)):
            side.damaged.append(damage)
            self._warn_once(damage)
        if self._prices.by_model:
            runs = [replace(run, prices=self._prices) for run in runs]
        distinct = {(run.id, run.trace_id): run for run in runs}
        side.runs = sorted(distinct.values(), key=lambda run: (run.start_ns, run.id))
        return side

    def runs_side(self, *refs: str, whole: bool = False) -> Side:
        """Like `side`, but refuse REFs that name only baselines."""
        side = self.side(*refs, whole=whole)
        if side.baselines and not side.runs:
            raise RefError(f"{', '.join(refs)} is a baseline, and this needs runs")
        return side

    def runs(self, *refs: str) -> list[Run]:
        """Read the runs that these REFs name, oldest first. A file or a name may have none."""
        return self.runs_side(*refs, whole=True).runs

    def one_run(self, ref: str) -> Run:
        side = self.runs_side(ref)
        runs = side.runs
        if len(runs) > 1:
            raise RefError(
                f"{ref} names {len(runs)} runs, and this needs one: {_some_ids(runs)}. "
                "Give a run's id, after `dprov import` if they are in files"
            )
        if not runs:
            raise RefError(f"{ref} names no run: {'; '.join(side.empty)}")
        return runs[0]

    def duplicates(self, run: Run) -> int:
        """Count the spans of the run's trace that came more than once."""
        if run.trace_id in self._duplicates:
            return self._duplicates[run.trace_id]
        return self.reader.duplicate_count(run.trace_id)

    def _from_files(self, side: Side, refs: list[str]) -> list[Run]:
        files: list[Path] = []
        for path in map(Path, refs):
            if path.suffix.lower() == ".toml" or path.is_dir():
                side.baselines += _baselines_at(path)
            if path.is_dir():
                files += trace_files(path)
            elif path.suffix.lower() != ".toml":
                files.append(path)
        spans = [span for path in dict.fromkeys(files) for span in self._read(side, path)]
        copies = Counter(span.trace_id for span in spans)
        copies.subtract(trace_id for trace_id, _ in {(span.trace_id, span.span_id) for span in spans})
        self._duplicates.update(copies)
        runs = build_runs(spans)
        if not (runs or side.baselines):
            held = "spans, but no step of an agent, a model or a tool" if spans else "no spans"
            if not files:
                held = _NO_FILES
            side.empty.append(f"{', '.join(refs)} holds {held}")
        return runs

    def _read(self, side: Side, path: Path) -> list[Span]:
        read = Batch([])
        for batch in read_batches(path):
            read.extend(batch)
        for problem in read.problems:
            self._warn_once(f"{path}: left out {problem}")
        if read.rejected:
            side.damaged.append(f"{path} is damaged or cut off, and this was left out: {read.problems[0]}")
        return read.spans

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._warn(message)

    def _from_store(self, side: Side, ref: str, whole: bool) -> list[Run]:
        side.from_store = True
        prefix, colon, name = ref.partition(":")
        kind = prefix.lower() if colon else ""
        if kind == "context":
            found = self.reader.find_runs(context=name)[:1]
        elif kind == "label":
            found = self.reader.find_runs(label=name)
            found = [run for run in found if run.revision == found[0].revision]
            if found and not (whole or found[0].revision):
                found = self._newest(side, f"The runs of {ref} name no revision", found)
        elif kind == "query":
            found = self._matching(name)
            if not whole:
                found = self._newest(side, f"{ref} matches many runs", found)
        else:
            return [self._by_id(ref)]
        side.follows_newest = True
        if not found:
            asked = "that matches" if kind == "query" else f"with the {kind}"
            side.empty.append(f"the store has no run {asked} {name!r}")
        runs = list(self.reader.get_runs(found))
        return self._of_one_build(side, ref, runs) if kind == "label" and not whole else runs

    def _of_one_build(self, side: Side, ref: str, runs: list[Run]) -> list[Run]:
        from dprov_analyzer.gate.invocations import superseded

        if left_out := superseded(runs):
            self._pass_over(
                side,
                left_out,
                f"{len(left_out):,} of the {len(runs):,} runs of {ref} were left out: an earlier `dprov run` "
                "made them, and they differ from the newest runs in their set-up or in what those all do.",
            )
        gone = set(map(id, left_out))
        return [run for run in runs if id(run) not in gone]

    def _matching(self, text: str) -> list[RunSummary]:
        from dprov_analyzer.query import as_query, query_hints

        # An empty shell variable must not select the whole store.
        if not text.strip():
            raise RefError("query: has no query after it. For every run, write query:all")
        query = as_query(text)
        for hint in query_hints(query, self.reader.names):
            self._warn_once(hint)
        return self.reader.list_runs(query)

    def _newest(self, side: Side, why: str, newest_first: list[RunSummary]) -> list[RunSummary]:
        kept: list[RunSummary] = []
        older: list[RunSummary] = []
        seen: Counter[str] = Counter()
        for run in newest_first:
            seen[run.context] += 1
            (kept if seen[run.context] <= MAX_RUNS_PER_CONTEXT else older).append(run)
        if older:
            used = f"the newest {MAX_RUNS_PER_CONTEXT} of each context were used"
            self._pass_over(side, older, f"{why}, so {used}: {len(kept):,} of {len(newest_first):,}.")
        return kept

    def _pass_over(self, side: Side, runs: Sequence[RunSummary], note: str) -> None:
        side.passed_over += runs
        side.notes.append(note)
        self._warn_once(note)

    def _by_id(self, ref: str) -> Run:
        try:
            reader = self.reader
        except StoreError as error:
            raise RefError(f"{ref}: no such file or folder, and no run either: {error}") from None
        for spelling in dict.fromkeys((ref, ref.lower())) if ref else ():
            if run := reader.get_run(spelling):
                return run
            found = reader.find_runs(id_prefix=spelling)
            if len(found) > 1:
                raise RefError(f"{ref} begins the ids of {len(found)} runs: {_some_ids(found)}")
            if found and (run := reader.get_run(found[0].id)):
                return run
        hint = ". A query needs query: ahead of it" if _LIKE_A_QUERY.search(ref) else ""
        raise RefError(f"{ref}: no such file or folder, and no run in the store has that id{hint}")


def _baselines_at(path: Path) -> "list[Baseline]":
    from dprov_analyzer.gate.baseline_files import baseline_files, read_baseline

    return [read_baseline(file) for file in (baseline_files(path) if path.is_dir() else [path])]


def _some_ids(runs: Sequence[RunSummary]) -> str:
    more = ", ..." if len(runs) > _MAX_IDS_SHOWN else ""
    return ", ".join(run.id for run in runs[:_MAX_IDS_SHOWN]) + more
