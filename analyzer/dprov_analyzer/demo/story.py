"""The demo's script. Every result in it is read back from the store."""

from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path
from textwrap import indent
from typing import Final

from dprov_analyzer.compare.findings import Comparison, Mark
from dprov_analyzer.demo.agent import CANDIDATE, GOLDEN, run_both_builds
from dprov_analyzer.errors import ServerError
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.gate.pairs import compare_runs
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.report.text import counted
from dprov_analyzer.report.trail import explanation_text, replay_text
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.runs.lineage import explain
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.replay import replay
from dprov_analyzer.server import Server, ServerOptions
from dprov_analyzer.store.opening import open_store

_QUERY: Final = "has search and not has verify"
_RULES: Final = (
    {"type": "tool_drop", "required_step": "verify"},
    {"type": "looping", "step": "search", "max_repeats": 3},
)


def tell(db: Path) -> Iterator[tuple[str, str]]:
    """Run the demo on a new store at `db`, and yield the heading and text of each part."""
    with closing(open_store(db, rules=RuleSet(parse_rules(_RULES)))) as store:
        with Server(store, ServerOptions(grpc=None, http="127.0.0.1:0", ui=False)) as server:
            url = server.http_url
            run_both_builds(url)
        runs = {run.context: run for run in store.query_runs()}
        if runs.keys() != {GOLDEN, CANDIDATE}:
            raise ServerError(f"The demo's spans did not reach its own analyzer at {url}.")
        golden, candidate = runs[GOLDEN], runs[CANDIDATE]
        yield (
            "Record: OpenTelemetry SDK -> DProvSpanProcessor -> OTLP -> store",
            _recorded(golden, candidate, url),
        )

        matches = [run.context for run in store.list_runs(_QUERY)]
        yield f"Query: dprov runs '{_QUERY}'", f"{counted(len(matches), 'run')}: {', '.join(matches)}"

        anomalies = [f"[{anomaly.rule}] {anomaly.message}" for anomaly in store.get_anomalies([candidate.id])]
        yield "Rules: dprov anomalies", "\n".join(anomalies)

    yield "Diff: dprov diff GOLDEN CANDIDATE", "\n".join(_differences(compare_runs(golden, candidate)))
    yield "Replay: dprov replay CANDIDATE --at 2", replay_text(replay(candidate, 2))
    yield "Lineage: dprov explain GOLDEN verify", explanation_text(explain(golden, "verify"))
    yield "Gate: dprov gate --golden GOLDEN --candidate CANDIDATE", gate_text(judge([golden], [candidate]))


def _recorded(golden: Run, candidate: Run, url: str) -> str:
    paths = [
        f"{run.context:<23} {' > '.join(step.name for step in run.steps)}" for run in (golden, candidate)
    ]
    spans = counted(golden.span_count + candidate.span_count, "span")
    return f"A research agent ran twice and sent {spans} to {url}.\n" + indent("\n".join(paths), "  ")


def _differences(comparison: Comparison) -> Iterator[str]:
    changed = [
        (f"{step.name} ({step.engine}) {row.mark.name.lower()}", step.seq)
        for mark in (Mark.REMOVED, Mark.ADDED)
        for row in comparison.rows
        if row.mark is mark and (step := row.golden or row.candidate)
    ]
    for words, group in groupby(changed, key=lambda pair: pair[0]):
        first, *rest = (seq for _, seq in group)
        yield f"{words} @seq {first}" + (f"..{rest[-1]}" if rest else "")
