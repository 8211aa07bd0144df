"""The 13 validation scenarios of the v1 specification, as spans, through the default aligner.

Every finding counts, the low ones too, and it has to have the right kind, step and severity.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from conformance.events import Event, run_of
from conformance.result import Result
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.gate.pairs import compare_runs


@dataclass(frozen=True)
class Scenario:
    name: str
    golden: list[Event]
    candidate: list[Event]
    # Each is "kind step severity".
    findings: list[str]
    policy: Policy = field(default_factory=Policy)


def _decision(name: str) -> Event:
    return Event(name, "decide", "critical")


def _tool(name: str, **arguments: Any) -> Event:
    return Event(name, "tool", "structural", arguments)


def _note(text: str) -> Event:
    return Event("note", "plan", "diagnostic", {"text": text})


_READ = Event("read_file", "retrieval", "structural", {"path": "billing.py"})
_LOOK_UP = _tool("search_docs", topic="rounding")
_TEST = _tool("run_tests", target="billing")
_FETCH = _tool("fetch_rates", currency="EUR")
_PATCH, _ANSWER = _decision("write_patch"), _decision("answer")

SCENARIOS = (
    Scenario(
        "coding agent",
        [_READ, _LOOK_UP, _decision("validate_api"), _PATCH, _TEST],
        [_READ, _PATCH],
        ["removed validate_api high", "removed search_docs low", "removed run_tests low"],
    ),
    Scenario(
        "semantic evolution",
        [_LOOK_UP],
        [_tool("lookup_reference", topic="rounding")],
        ["substituted search_docs low"],
    ),
    Scenario(
        "reordered execution",
        [_READ, _LOOK_UP],
        [_LOOK_UP, _READ],
        ["reordered read_file low", "reordered search_docs low"],
    ),
    Scenario(
        "branch collapse",
        [_note("a stale cache"), _note("a rounding error"), _note("a wrong rate"), _PATCH],
        [_note("a stale cache"), _note("a wrong rate"), _PATCH],
        [],
    ),
    Scenario(
        "caching",
        [_FETCH, _ANSWER],
        [_tool("fetch_cached_rates", currency="EUR"), _ANSWER],
        ["substituted fetch_rates low"],
    ),
    Scenario("noise", [_READ, _PATCH], [_READ, Event("log", priority="diagnostic"), _PATCH], []),
    Scenario(
        "semantic drift",
        [_decision("authorize_payment")],
        [_decision("precheck_payment")],
        ["substituted authorize_payment high"],
    ),
    Scenario("degenerate", [], [], []),
    Scenario(
        "dependency inversion",
        [_decision("open_account"), _decision("send_invoice")],
        [_decision("send_invoice"), _decision("open_account")],
        ["reordered open_account high", "reordered send_invoice high"],
    ),
    Scenario("causal ambiguity", [_FETCH, _FETCH], [_FETCH, _FETCH], []),
    Scenario(
        "truncation",
        [_decision("reserve"), _decision("charge"), _decision("confirm")],
        [_decision("reserve"), _decision("charge")],
        ["removed confirm high"],
    ),
    Scenario(
        "substitution trap",
        [_FETCH, _ANSWER],
        [_tool("recompute_rates", currency="EUR"), _ANSWER],
        ["substituted fetch_rates low"],
    ),
    # Nothing in the spans says that one tool does the work of two, so the user declares it.
    Scenario(
        "tool collapse",
        [_tool("get_profile", user="u_7"), _tool("get_orders", user="u_7")],
        [_tool("get_account", user="u_7")],
        ["substituted get_profile none", "substituted get_orders none"],
        Policy({"get_account": StepPolicy(aliases=("get_profile", "get_orders"))}),
    ),
)


def check_scenarios(scenarios: Iterable[Scenario] = SCENARIOS) -> Iterator[Result]:
    for scenario in scenarios:
        golden, candidate = (run_of(scenario.name, side) for side in (scenario.golden, scenario.candidate))
        findings = compare_runs(golden, candidate, scenario.policy).findings
        actual = sorted(f"{finding.kind} {finding.step} {finding.severity!s}" for finding in findings)
        yield Result(scenario.name, sorted(scenario.findings), actual)


def score(results: Iterable[Result]) -> tuple[float, float, float]:
    """Precision, recall and F1 over the findings of all the scenarios together."""
    right = reported = expected = 0
    for result in results:
        right += (Counter(result.actual) & Counter(result.expected)).total()
        reported += len(result.actual)
        expected += len(result.expected)
    if not right:
        return 0.0, 0.0, 0.0
    return right / reported, right / expected, 2 * right / (reported + expected)
