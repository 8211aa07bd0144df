"""A key in a span from another SDK stays in the store, and out of all that is sent or written."""

import json

from dprov_analyzer.cases.new_case import CaseMaker
from dprov_analyzer.report.events import anomaly_event
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.server.alerts.digest import Digest
from dprov_analyzer.server.alerts.messages import anomaly_message
from dprov_analyzer.store.outbox import Anomaly
from tests.spans import agent, spans_of, tool

KEY = "sk-proj-" + "A1b2" * 10


def failed_run(step="refund"):
    failing = tool(step, error=f"401 for https://pay.example/v1?api_key={KEY}")
    (run,) = build_runs(
        spans_of(agent("a", failing, attributes={"dprov.run.input": json.dumps(f"Use {KEY}")}))
    )
    return run, RuleSet().evaluate(run, set())[0]


def message_about(*steps):
    digest = Digest()
    digest.add(Anomaly(finding=finding, run=run.summary()) for run, finding in map(failed_run, steps))
    return json.loads(anomaly_message(digest, "https://dprov.example"))


def test_a_key_reaches_no_webhook_event_or_new_case():
    run, finding = failed_run()
    assert "sk-proj" in finding.message and KEY in run.input
    for shared in (
        message_about("refund"),
        anomaly_event(finding, run),
        CaseMaker(RuleSet()).case(run).row(),
    ):
        assert "sk-proj" not in str(shared) and "[REDACTED]" in str(shared)


def test_discord_gets_content_within_its_limit_and_no_mention():
    message = message_about(*(f"step {number} <&> " + "x" * 200 for number in range(9)))
    assert 1000 < len(message["content"]) <= 2000 and message["allowed_mentions"] == {"parse": []}
    assert "<&>" in message["content"] and "[The run](<https://dprov.example/run?id=" in message["content"]
