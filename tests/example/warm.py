"""Gate changes to the example agent in one process, since starting LangGraph costs more than running it.

python -m tests.example.warm FOLDER CHANGE...    # with examples/support on the path

Baselines are recorded in FOLDER unless it has them, and each change's reports are written there.
"""

import os
import sys
from pathlib import Path

from agent import CASES, support_agent

from dprov_analyzer import InMemoryTraceStore
from dprov_analyzer.gate.baseline_files import read_folder
from dprov_analyzer.gate.baseline_writing import plan_baselines
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.judge import result_of
from dprov_analyzer.gate.plan import Plan
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.report.data import gate_data, json_bytes
from dprov_analyzer.report.html import html_report
from dprov_analyzer.report.markdown import markdown_report
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.runner.session import Batch, Session
from dprov_analyzer.settings import DEFAULT_GOLDENS, Budgets, Settings
from dprov_analyzer.stats.sequential import DEFAULT_MAX_RERUNS
from dprov_otel import traced_run
from dprov_otel.case_files import read_cases
from dprov_otel.integrations.langchain import register

INPUTS = {case.id: case.row["input"] for case in read_cases(CASES)}
SETTINGS = Settings(budgets=Budgets(tokens=0.3))
BASELINES = Path("baselines")


def executor(change=None):
    ask = support_agent(change)

    def run(context):
        store = InMemoryTraceStore()
        with traced_run(store, context_id=context) as traced:
            ask(INPUTS[context])
        return store.get_run(traced.run_id)

    return lambda contexts: Batch(list(map(run, contexts)))


def judged(change):
    execute = executor(change)
    gate = Gate(Side(baselines=list(read_folder(BASELINES).values())), SETTINGS)
    suite = gate.suite(Plan(DEFAULT_MAX_RERUNS))
    suite.add(execute(INPUTS).runs)
    Session(suite).settle(execute)
    return result_of(suite)


def main(folder, *changes):
    os.chdir(folder)
    register()
    if not BASELINES.exists():
        plan_baselines(executor()([*INPUTS] * DEFAULT_GOLDENS).runs, BASELINES, SETTINGS).write()
    for change in changes:
        result = judged(None if change == "none" else change)
        Path(f"{change}.json").write_bytes(json_bytes(gate_data(result)))
        for suffix, report in (("txt", gate_text), ("md", markdown_report), ("html", html_report)):
            Path(f"{change}.{suffix}").write_text(report(result), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
