"""Run by the peers' own Python: how many of the suites on standard input does each peer turn red?

A candidate passes if it matches any one of its task's goldens, which is the reading kindest to the peers.
"""

import json
import sys
from functools import cache

from agentevals.trajectory.match import create_trajectory_match_evaluator
from dprovenancekit import InMemoryTraceStore
from dprovenancekit.otel_ingest import ingest_otlp
from dprovenancekit.testing import RegressionGate


def main():
    given = json.load(sys.stdin)
    trials = given["trials"]

    @cache
    def imported(key):
        store = InMemoryTraceStore()
        (run,) = ingest_otlp(trials[key]["otlp"], store)
        return store.get_run(run.run_id)

    def messages(key):
        return [
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [
                    {"function": {"name": name, "arguments": arguments}} for name, arguments in turn
                ],
            }
            for turn in trials[key]["turns"]
            if turn
        ]

    def strict_match(arguments):
        match = create_trajectory_match_evaluator(
            trajectory_match_mode="strict", tool_args_match_mode=arguments
        )
        return lambda golden, run: match(outputs=messages(run), reference_outputs=messages(golden))["score"]

    peers = {
        "agentevals, strict match": strict_match("exact"),
        "agentevals, strict match, arguments ignored": strict_match("ignore"),
        "DProvenanceKit, default gate": lambda golden, run: (
            RegressionGate().check(imported(golden), imported(run)).passed
        ),
    }
    rates = {}
    for name, passes in peers.items():
        passes = cache(passes)
        failing = [
            [not any(passes(golden, run) for golden in goldens) for goldens, run in suite]
            for suite in given["suites"]
        ]
        rates[name] = {
            "suites": sum(map(any, failing)) / len(failing),
            "tasks": sum(map(sum, failing)) / sum(map(len, failing)),
        }
    json.dump(rates, sys.stdout)


if __name__ == "__main__":
    main()
