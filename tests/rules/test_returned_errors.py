"""A tool whose span is fine and whose result reports an error."""

from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.features import failures
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.store.memory import InMemoryTraceStore
from tests.spans import run_of, span, spans_of, tool

REFUSED = tool("refund", {"order": 1}, result={"error": "gateway 502"})
PAID = tool("refund", {"order": 1}, result={"amount": 5})
NOT_FOUND = tool("lookup", result={"error": "not found"})


def rules(*entries, **fails_when):
    policy = Policy({name: StepPolicy(fails_when=each) for name, each in fails_when.items()})
    return RuleSet(parse_rules(entries), policy)


def said(rule_set, *steps):
    return [finding.message for finding in rule_set.evaluate(run_of(span("root", *steps)))]


def test_it_is_no_anomaly_until_the_user_says_so():
    assert said(rules(), NOT_FOUND, REFUSED) == []
    assert said(rules({"type": "ignored_error", "step": "refund"}), REFUSED) == []
    for told in (
        rules(refund=True),
        rules({"type": "ignored_error", "step": "refund", "results": True}),
        rules({"type": "ignored_error", "step": "refund", "results": True}, refund=True),
        rules({"type": "ignored_error", "results": True}, lookup=False),
    ):
        assert said(told, NOT_FOUND, REFUSED) == [
            "refund failed (gateway 502) and no later call of it succeeded"
        ]
        assert said(told, NOT_FOUND, REFUSED, PAID) == []
    assert said(rules({"type": "ignored_error", "results": False}, refund=True), REFUSED) == []


def test_fails_when_says_what_a_failure_looks_like():
    assert said(rules(refund="^Denied"), REFUSED) == []
    assert len(said(rules(refund="^Denied"), tool("refund", result="Denied: too late"))) == 1


def test_retries_and_guards_count_it_too():
    storm = {"type": "retry_storm", "max_failures": 1}
    assert said(rules(storm), REFUSED, REFUSED, PAID) == []
    assert said(rules(storm, refund=True), REFUSED, REFUSED, PAID) == [
        "refund failed 2 times in a row, against 1 allowed"
    ]
    order = {"type": "required_order", "step": "refund", "preceded_by": "lookup"}
    assert said(rules(order), NOT_FOUND, PAID) == []
    assert said(rules(order | {"results": True}), NOT_FOUND, PAID) == ["refund ran after lookup had failed"]


def test_a_result_that_cannot_be_read_does_not_pass():
    told = rules({"type": "ignored_error", "step": "refund", "results": True})
    for result in (None, {"error": "sha256:0123456789abcdef"}):
        (note,) = told.check(run_of(span("root", tool("refund", result=result)))).unchecked
        assert "the result of refund was not captured, or was hashed" in note.message


def test_a_store_reads_each_result_once_for_its_rules_and_for_drift(monkeypatch):
    read, real = [], failures.result_error
    monkeypatch.setattr(failures, "result_error", lambda value: read.append(value) or real(value))
    with InMemoryTraceStore(rules=rules(refund=True)) as store:
        store.add_spans(spans_of(span("root", NOT_FOUND, REFUSED)))
        assert store.count_runs("anomalous") == store.population().runs == 1
    assert len(read) == 2
