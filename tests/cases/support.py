"""Runs of a support agent, and what the gate says of them under a row."""

import json
from pathlib import Path

from msgspec.structs import replace

from dprov_analyzer.gate.judge import judge
from dprov_analyzer.otlp.span import Event, with_names
from dprov_analyzer.runs.build import build_runs
from dprov_otel.case_files import read_cases
from dprov_otel.vocabulary import EXECUTION_ID
from tests.cli import invoke, saved
from tests.spans import agent, spans_of, tool

LOOP = [tool("search", {"q": 1})] * 5


def support(*steps, asked="Refund A-1", answer="Done.", error=None, attributes=None, score=None, **options):
    said = {"dprov.run.input": asked, "dprov.run.answer": answer}
    known = {key: json.dumps(value) for key, value in said.items() if value is not None}
    steps = [tool(each) if isinstance(each, str) else each for each in steps]
    *inner, root = spans_of(
        agent("support", *steps, error=error, attributes=known | (attributes or {})), **options
    )
    scored = {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.value": score}
    events = [] if score is None else [Event(name="gen_ai.evaluation.result", time_ns=0, attributes=scored)]
    return [*inner, replace(root, events=tuple(events))]


def add(spans, *options, file="cases.jsonl"):
    return invoke("add-case", saved(Path("run.json"), spans), "--cases", file, *options)


def rows(file="cases.jsonl"):
    return [case.row for case in read_cases(file)]


def verdict(spans, file="cases.jsonl"):
    """On these spans as one execution of the last row, which has no golden, with no settings."""
    case = read_cases(file)[-1]
    names = {"dprov.context.id": case.id, "dprov.case.id": case.id, "dprov.case.checks": case.checks}
    golden, other = (build_runs(support("search", context="other")) for _ in range(2))
    return judge(golden, [*other, *build_runs(with_names(spans, names | {EXECUTION_ID: "1"}))]).verdict
