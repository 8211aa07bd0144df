"""Runs with a given answer and tool calls, and what a case's checks say of them."""

import json

from dprov_analyzer.rules import RuleSet
from dprov_analyzer.rules.row_checks import parse_checks
from tests.spans import agent, run_of, tool


def answering(answer, calls=(), turn=0):
    attributes = {} if answer is None else {"dprov.run.answer": json.dumps(answer)}
    attributes |= {"gen_ai.conversation.id": "thread"} if turn else {}
    root = agent("agent", *(tool(*call) for call in calls), attributes=attributes)
    return run_of(root, context="case", resource={"dprov.case.id": "case", "dprov.execution.id": "1"})


def faults(case, run):
    outcome = RuleSet(parse_checks(case.checks) if case.checks else (), defaults=()).check(run)
    return [finding.message for finding in (*outcome.findings, *outcome.unchecked)]
