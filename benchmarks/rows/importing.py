"""`dprov import` of OTLP JSON Lines, as a whole process."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.clocks import typical
from benchmarks.figures import MIB, Figure, Ratio, Reading, ratio, span_rate
from benchmarks.peers import dpk
from benchmarks.processes import DPROV, Finished, database_bytes, run_to_end
from benchmarks.setting import Setting
from benchmarks.workloads.agent import SPANS_PER_RUN, agent_runs
from benchmarks.workloads.traffic import batches, traffic_of
from dprov_analyzer.otlp.encode import encode_json

_ROUNDS = 3
_TIMES_LARGER = 5


def json_lines(setting: Setting) -> Iterator[Figure]:
    runs = setting.sized(50_000 // SPANS_PER_RUN)
    spans, wire_bytes = runs * SPANS_PER_RUN, traffic_of(agent_runs(runs)).wire_bytes
    commands = {"dprov": (DPROV, "import")}
    if setting.with_peers:
        commands["DProvenanceKit"] = dpk.command(setting), "ingest"
    imported = partial(_imported, setting, _file_of(setting, runs))
    rounds = [
        {name: imported(*command) for name, command in commands.items()}
        for _ in range(setting.sized(_ROUNDS))
    ]
    costs = {name: typical(results[name][0].cost for results in rounds) / spans for name in commands}
    for name, (finished, store_bytes) in rounds[-1].items():
        yield span_rate(f"{name}, {spans:,} spans", costs[name])
        yield Reading(f"{name}: peak memory", f"{finished.peak_bytes / MIB:.0f} MiB")
        yield Reading(f"{name}: store / protobuf bytes", f"{store_bytes / wire_bytes:.2f}")
    if setting.with_peers:
        yield ratio("DProvenanceKit / dprov", costs["DProvenanceKit"], costs["dprov"], at_least=3)
    larger, _ = _imported(setting, _file_of(setting, runs * _TIMES_LARGER), *commands["dprov"])
    growth = larger.peak_bytes / rounds[-1]["dprov"][0].peak_bytes
    yield Ratio(f"peak memory with {_TIMES_LARGER} times the spans / before", growth, at_most=1.1)


def _file_of(setting: Setting, runs: int) -> Path:
    path = setting.folder / f"{runs}.jsonl"
    with path.open("wb") as file:
        file.writelines(
            encode_json(batch) + b"\n" for batch in batches(chain.from_iterable(agent_runs(runs)))
        )
    return path


def _imported(setting: Setting, file: Path, *command: str | Path) -> tuple[Finished, int]:
    """Import a file into a new store, and return the finished process and the store's size."""
    db = Path(mkdtemp(dir=setting.folder), "store.db")
    return run_to_end(setting, *command, "--db", db, file), database_bytes(db)
