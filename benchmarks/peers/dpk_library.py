"""Run by DProvenanceKit's own Python: prints the cost of the measure that the arguments name."""

import json
import sys
from pathlib import Path

from dprovenancekit import InMemoryTraceStore
from dprovenancekit.instrument import traced, traced_run
from dprovenancekit.otel_ingest import ingest_otlp
from dprovenancekit.testing import RegressionGate

from benchmarks.clocks import Cost, timed, typical

_ROUNDS = 5


def gate(*files: str) -> Cost:
    store = InMemoryTraceStore()
    imported = [run for file in files for run in ingest_otlp(json.loads(Path(file).read_bytes()), store)]
    golden, candidate = (store.get_run(run.run_id) for run in imported)
    return timed(lambda: RegressionGate().check(golden, candidate))


def traced_call(calls: str) -> Cost:
    @traced
    def search(query: str, limit: int = 5) -> list[str]:
        return ["doc-1", "doc-2"]

    def run() -> None:
        with traced_run(InMemoryTraceStore()):
            for _ in range(int(calls)):
                search("refund policy", limit=3)

    return typical(timed(run) for _ in range(_ROUNDS)) / int(calls)


if __name__ == "__main__":
    cost = {"gate": gate, "traced_call": traced_call}[sys.argv[1]](*sys.argv[2:])
    print(json.dumps([cost.cpu, cost.wall]))
