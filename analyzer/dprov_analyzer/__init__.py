"""Read agents' spans as runs, store and query them, and judge one run against another."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dprov_analyzer.assertion import InconclusiveError, RegressionError, assert_no_regression
    from dprov_analyzer.compare.findings import Comparison, Finding, Severity
    from dprov_analyzer.compare.policy import Policy, StepPolicy
    from dprov_analyzer.drift.check import drift_between, find_drift
    from dprov_analyzer.drift.result import DriftFinding, DriftResult
    from dprov_analyzer.errors import DprovError, StoreError
    from dprov_analyzer.gate.judge import judge
    from dprov_analyzer.gate.pairs import compare_runs
    from dprov_analyzer.gate.result import GateResult, Verdict
    from dprov_analyzer.otlp.files import read_spans
    from dprov_analyzer.query import ArgumentTest, StepPattern, TraceQueryDSL
    from dprov_analyzer.rules import RuleSet, parse_rules
    from dprov_analyzer.runs.build import build_runs
    from dprov_analyzer.runs.lineage import explain
    from dprov_analyzer.runs.model import Run, RunSummary, Step
    from dprov_analyzer.runs.replay import replay
    from dprov_analyzer.server import Server, ServerOptions
    from dprov_analyzer.settings import Budgets, Settings, load_settings
    from dprov_analyzer.store.memory import InMemoryTraceStore
    from dprov_analyzer.store.opening import open_store
    from dprov_analyzer.store.protocol import TraceStore
    from dprov_analyzer.store.remote import RemoteStore
    from dprov_analyzer.store.sqlite import SQLiteTraceStore

# Each is loaded on first use, so that a command pays only for what it needs.
_HOMES = {
    "compare.findings": ("Comparison", "Finding", "Severity"),
    "gate.pairs": ("compare_runs",),
    "compare.policy": ("Policy", "StepPolicy"),
    "drift.check": ("drift_between", "find_drift"),
    "drift.result": ("DriftFinding", "DriftResult"),
    "errors": ("DprovError", "StoreError"),
    "assertion": ("InconclusiveError", "RegressionError", "assert_no_regression"),
    "gate.judge": ("judge",),
    "gate.result": ("GateResult", "Verdict"),
    "settings": ("Budgets", "Settings", "load_settings"),
    "otlp.files": ("read_spans",),
    "query": ("ArgumentTest", "StepPattern", "TraceQueryDSL"),
    "rules": ("RuleSet", "parse_rules"),
    "runs.build": ("build_runs",),
    "runs.lineage": ("explain",),
    "runs.model": ("Run", "RunSummary", "Step"),
    "runs.replay": ("replay",),
    "server": ("Server", "ServerOptions"),
    "store.memory": ("InMemoryTraceStore",),
    "store.opening": ("open_store",),
    "store.protocol": ("TraceStore",),
    "store.remote": ("RemoteStore",),
    "store.sqlite": ("SQLiteTraceStore",),
}

__all__ = [
    "ArgumentTest",
    "Budgets",
    "Comparison",
    "DprovError",
    "DriftFinding",
    "DriftResult",
    "Finding",
    "GateResult",
    "InMemoryTraceStore",
    "InconclusiveError",
    "Policy",
    "RegressionError",
    "RemoteStore",
    "RuleSet",
    "Run",
    "RunSummary",
    "SQLiteTraceStore",
    "Server",
    "ServerOptions",
    "Settings",
    "Severity",
    "Step",
    "StepPattern",
    "StepPolicy",
    "StoreError",
    "TraceQueryDSL",
    "TraceStore",
    "Verdict",
    "assert_no_regression",
    "build_runs",
    "compare_runs",
    "drift_between",
    "explain",
    "find_drift",
    "judge",
    "load_settings",
    "open_store",
    "parse_rules",
    "read_spans",
    "replay",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
