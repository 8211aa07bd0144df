"""What the goldens agree on is required, what varies is allowed, and the user's edits outrank both."""

import tomllib

import pytest

from dprov_analyzer.gate.baseline_writing import baseline_text
from tests.baselines.files import edited, failures, gate, text_of
from tests.spans import agent, path, run_of, tool

# Each way to vary is there twice, so that no golden surprises the others.
VARIED = text_of(*2 * ["login search rank verify", "login rank search search think verify"])
PLAIN = text_of(*3 * ["search rank verify"])


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ("login search rank think verify", set()),
        ("login rank search verify", set()),
        ("login search search search search rank verify", set()),
        ("login search rank", {("removed", "verify")}),
        ("login search rank verify!", {("failed", "verify")}),
        ("login search rank wander verify", {("added", "wander")}),
        ("login search search search search search rank verify", {("loop", "search")}),
        ("search login rank verify", {("reordered", "search"), ("reordered", "login")}),
    ],
)
def test_what_varied_goldens_allow(candidate, expected):
    assert failures(gate(VARIED, path(candidate))) == expected


def test_the_file_says_what_was_learned():
    steps = tomllib.loads(VARIED)["steps"]
    assert steps["search"] == {"required": True, "count": [1, 2], "after": ["login"]}
    assert steps["think"]["required"] is False
    # An optional step does not stand for the ones before it.
    assert steps["verify"]["after"] == ["rank", "search", "think"]


def refund(**arguments):
    return run_of(agent("support", tool("refund", arguments)))


def test_only_the_arguments_that_the_goldens_agree_on_are_checked():
    text = baseline_text([refund(amount=10, request=number) for number in range(3)])
    assert tomllib.loads(text)["steps"]["refund"]["arguments"] == [{"amount": 10, "request": "<number>"}]
    assert gate(text, refund(amount=10, request=7)).verdict == "pass"
    assert failures(gate(text, refund(amount=99, request=7))) == {("changed", "refund")}


def test_no_prose_id_time_or_secret_is_written():
    private = {
        "note": "my card was charged twice, please help",
        "session": "0b9f6a52-7c1e-4d3a-9f00-5a1b2c3d4e5f",
        "at": "2025-01-01T10:00:07Z",
        "password": "hunter2",
        "to": "ann@example.com",
    }
    golden = refund(order="A-1", **private)
    text = baseline_text([golden])
    assert "A-1" in text
    assert not [value for value in (*private.values(), golden.id) if value in text]
    other = refund(order="A-1", **{**private, "to": "bob@example.com"})
    assert failures(gate(text, other)) == {("changed", "refund")}


@pytest.mark.parametrize(
    ("step", "old", "new", "candidate"),
    [
        ("rank", "required = true", "required = false", "search verify"),
        ("rank", "count = [1, 1]", "count = [0, 1]", "search verify"),
        ("rank", "count = [1, 1]", "count = [1, 5]", "search rank rank rank rank rank verify"),
        ("rank", "required = true", "required = true\nmay_fail = true", "search rank! verify"),
        ("rank", 'after = ["search"]', "", "rank search verify"),
        ("rank", "required = true", "unchecked = true", "rank! search verify"),
    ],
)
def test_an_edit_allows_what_was_refused(step, old, new, candidate):
    text = edited(PLAIN, step, old, new)
    assert gate(PLAIN, path(candidate)).verdict == "regression"
    assert gate(text, path(candidate)).verdict == "pass"
    assert ("removed", "verify") in failures(gate(text, path("search rank")))


def test_a_step_may_be_added_by_hand():
    assert gate(PLAIN + "[steps.think]\n", path("search think rank verify")).verdict == "pass"
    assert failures(gate(PLAIN + "[steps.audit]\nrequired = true\n", path("search rank verify"))) == {
        ("removed", "audit")
    }


@pytest.mark.parametrize(
    ("step", "old", "new", "candidate", "kind"),
    [
        ("think", "required = false", "required = true", "search verify", "removed"),
        ("search", "count = [1, 2]", "count = [1, 1]", "search search verify", "loop"),
    ],
)
def test_a_tighter_limit_fails_whatever_the_noise(step, old, new, candidate, kind):
    noisy = text_of("search verify", "search verify", "search search think verify")
    assert gate(noisy, path(candidate)).verdict == "pass"
    result = gate(edited(noisy, step, old, new), path(candidate))
    assert failures(result) == {(kind, step)}


def test_a_deleted_argument_is_not_checked():
    text = edited(baseline_text([refund(amount=10, order="A-1")]), "refund", "amount = 10, ", "")
    assert gate(text, refund(amount=99, order="A-1")).verdict == "pass"
    assert gate(text, refund(amount=10, order="A-2")).verdict == "regression"


def test_strict_puts_nothing_down_to_noise():
    noisy, candidate = text_of("search", "search", "search think"), path("search wander")
    assert gate(noisy, candidate).verdict == "inconclusive"
    assert gate(noisy.replace("version = 3", "version = 3\nstrict = true"), candidate).verdict == "regression"


def test_a_table_that_is_keyed_by_data_is_one_field_that_varies():
    def run(sku, store="north"):
        return run_of(tool("save", {"rows": {sku: {"count": 1}}, "store": store}))

    text = baseline_text([run("sku1"), run("sku2"), run("sku3")])
    assert 'rows = "<varies>"' in text and "sku1" not in text
    assert not gate(text, run("sku4")).findings
    assert [each.message for each in gate(text, run("sku4", "south")).findings] == ["save gets another store"]
