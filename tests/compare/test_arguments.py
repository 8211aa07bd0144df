import pytest

from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.gate.pairs import compare_runs
from tests.spans import run_of, step, tool

UUIDS = "3f2504e0-4f89-41d3-9a0c-0305e82c3301", "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d"
TIMES = "2026-01-02T03:04:05.678Z", "2026-03-04T05:06:07+01:00"


def severity(old, new, **policy):
    found = compare_runs(run_of(tool("t", old)), run_of(tool("t", new)), Policy({"t": StepPolicy(**policy)}))
    return str(found.findings[0].severity) if found.findings else "none"


@pytest.mark.parametrize(
    ("key", "old", "new", "by_default", "changing_state"),
    [
        ("amount", 10, 100, "medium", "medium"),
        ("amount", 10, 10.0, "none", "none"),
        ("amount", 10, "10.00", "none", "none"),
        ("n", "25", "25.00", "none", "none"),
        ("version", "3.10", "3.1", "medium", "medium"),
        ("force", False, True, "medium", "medium"),
        ("force", 1, True, "medium", "medium"),
        ("limit", None, 5, "medium", "medium"),
        ("order_id", "A-1", "A-2", "medium", "medium"),
        ("message_id", "m1", "m2", "medium", "medium"),
        ("day", "2026-01-02", "2026-01-03", "medium", "medium"),
        ("order_id", *UUIDS, "none", "medium"),
        ("file", *(f"out/{uuid.replace('-', '')}.txt" for uuid in UUIDS), "none", "medium"),
        ("when", *TIMES, "none", "medium"),
        ("created_at", 1_760_000_000, 1_760_000_999, "none", "medium"),
        ("account", 1_760_000_000, 1_760_000_999, "medium", "medium"),
        ("client", "<Client at 0x7f3a2c001d90>", "<Client at 0x7f9b10f4e2b0>", "none", "medium"),
        ("memo", "please refund this", "refund it, please", "low", "medium"),
        ("memo", "请退款", "请尽快退款", "low", "medium"),
        ("searchQuery", "cats", "kittens", "low", "medium"),
        ("ids", ["a", "b"], ["b", "a"], "none", "medium"),
        ("ids", ["a", "b"], ["a", "c"], "medium", "medium"),
        ("ids", ["a"], [], "medium", "medium"),
        ("items", [{"sku": "a", "note": "x"}], [{"sku": "a", "note": "y"}], "low", "medium"),
    ],
)
def test_what_counts_as_a_change(key, old, new, by_default, changing_state):
    assert severity({key: old}, {key: new}) == by_default
    assert severity({key: old}, {key: new}, state_changing=True) == changing_state


def test_unknown_null_and_unnamed_arguments():
    assert severity({"id": 1}, None) == "none"
    assert severity({"id": 1, "page": None}, {"id": 1}) == "none"
    assert severity({"id": "doc-1"}, "doc-1") == "none"
    assert severity({"id": "doc-1"}, "doc-2") == "medium"
    assert severity({"query": "cats"}, "kittens") == "low"


def test_settings_ignore_or_require_arguments_by_key_or_path():
    old, new = {"order": {"items": [{"nonce": 1}]}}, {"order": {"items": [{"nonce": 2}]}}
    for pattern in ("nonce", "order.items.nonce", "order", "non*", "*"):
        assert severity(old, new, state_changing=True, ignore_arguments=(pattern,)) == "none"
    assert severity({"query": "a b"}, {"query": "b c"}, require_arguments=("query",)) == "medium"


def test_a_change_says_where_and_what():
    old, new = (
        run_of(tool("t", {"note": note, "items": [{"n": n}]})) for note, n in (("a b", 1), ("b c", 2))
    )
    changes = [change for finding in compare_runs(old, new).findings for change in finding.changes]
    assert [(change.path, change.old, change.new) for change in changes] == [
        ("items[0].n", 1, 2),
        ("note", "a b", "b c"),
    ]


def test_results_and_events_are_low():
    for old, new in (
        (tool("t", {}, result={"n": 1}), tool("t", {}, result={"n": 2})),
        (step("e", role="event", arguments={"n": 1}), step("e", role="event", arguments={"n": 2})),
    ):
        (finding,) = compare_runs(run_of(old), run_of(new)).findings
        assert (finding.kind, str(finding.severity)) == ("changed", "low")
