"""Reads that could cost more than their job, each at one size and at ten times that."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp

from msgspec.structs import replace

from benchmarks.clocks import Cost, timed, typical
from benchmarks.figures import Figure, duration, ratio
from benchmarks.processes import timed_in
from benchmarks.serving import serving
from benchmarks.setting import Setting
from benchmarks.workloads.agent import agent_runs
from benchmarks.workloads.traffic import batches
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.store.protocol import RunReader
from dprov_analyzer.store.remote import RemoteStore
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from dprov_otel.vocabulary import LABEL, RUN_ID

_SHARDS = 4
_ROUNDS = 3
_ARGUMENTS = "gen_ai.tool.call.arguments"


def reads(setting: Setting) -> Iterator[Figure]:
    measures: dict[str, Callable[[SQLiteTraceStore, int], Cost]] = {
        "label in 4 traces": _label,
        "the same, from a server": partial(_remote_label, setting),
        "run beside a growing trace": _other_run,
        "argument beside a long text": _small_argument,
    }
    for name, measure in measures.items():
        costs = []
        for runs in (setting.sized(200, _SHARDS), setting.sized(2_000, 10 * _SHARDS)):
            with SQLiteTraceStore(Path(mkdtemp(dir=setting.folder), "runs.db")) as store:
                costs.append(measure(store, runs))
            yield duration(f"{name}, {runs:,} runs", costs[-1])
        yield ratio(f"{name}: larger / smaller", costs[1], costs[0], at_most=15)


def _sessions(count: int, traces: int) -> Iterator[list[Span]]:
    """Runs that take turns among a few traces, as parallel test shards make them."""
    for number, spans in enumerate(agent_runs(count)):
        *steps, root = (replace(span, trace_id=f"{number % traces + 1:032x}") for span in spans)
        names = {RUN_ID: f"run-{number}", LABEL: "pr"}
        yield [*steps, replace(root, parent_id="f" * 16, attributes=root.attributes | names)]


def _fill(store: SQLiteTraceStore, runs: Iterator[list[Span]]) -> None:
    for batch in batches(chain.from_iterable(runs), 5000):
        store.add_spans(batch)
    store.count_runs()


def _load_label(open_reader: Callable[[], RunReader], count: int) -> None:
    with closing(Resolver(open_reader, print)) as resolver:
        if len(resolver.runs("label:pr")) != count:
            raise RuntimeError("the label lacks runs")


def _label(store: SQLiteTraceStore, count: int) -> Cost:
    _fill(store, _sessions(count, _SHARDS))
    path = store.path
    return typical(timed(lambda: _load_label(lambda: SQLiteTraceStore(path), count)) for _ in range(_ROUNDS))


def _remote_label(setting: Setting, store: SQLiteTraceStore, count: int) -> Cost:
    """Measure the reader's and the server's process together."""
    _fill(store, _sessions(count, _SHARDS))
    ours = []
    with serving(setting, str(store.path)) as served:
        open_reader = partial(RemoteStore, f"http://{served.address('HTTP')}")
        both = timed_in(served.process, lambda: ours.append(timed(lambda: _load_label(open_reader, count))))
    return Cost(both.cpu + ours[0].cpu, both.wall)


def _other_run(store: SQLiteTraceStore, count: int) -> Cost:
    runs = list(_sessions(count + _ROUNDS, 1))
    other = next(agent_runs(1))
    _fill(store, iter([other, *runs[:count]]))
    costs = []
    for spans in runs[count:]:
        store.add_spans(spans)
        costs.append(timed(lambda: store.get_run(other[0].trace_id)))
    return typical(costs)


def _small_argument(store: SQLiteTraceStore, count: int) -> Cost:
    def with_long_text(span: Span) -> Span:
        if _ARGUMENTS not in span.attributes:
            return span
        longer = span.attributes[_ARGUMENTS].replace("{", f'{{"reason": "{"why " * 100}", ', 1)
        return replace(span, attributes=span.attributes | {_ARGUMENTS: longer})

    _fill(store, (list(map(with_long_text, spans)) for spans in agent_runs(count, with_model=False)))
    return typical(timed(lambda: store.count_runs("has *(record < 0)")) for _ in range(_ROUNDS))
