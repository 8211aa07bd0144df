"""Checks in the rows of a cases file."""

import csv
import json
import sys

import pytest

from dprov_analyzer.rules import parse_rules
from dprov_analyzer.rules.row_checks import parse_checks
from dprov_otel.case_files import read_cases
from tests.cli import invoke
from tests.pipeline.programs import answer, dprov

AGENT = """
import dprov_otel

@dprov_otel.traced
def refund(order):
    return {"amount": 25}

@dprov_otel.traced(role="agent")
def support(question):
    refund("A-1")
    dprov_otel.score("helpful", 0.5)
    return "Refunded 25 dollars."

for row in dprov_otel.cases("cases.jsonl"):
    support("Refund it")
"""
FLOOR = {"type": "score", "score": "helpful", "at_least": 0.8}
RESULT = {"type": "result", "step": "refund", "schema": {"required": ["currency"]}}
ROW = {
    "id": "a",
    "contains": ["A-1", "two, three"],
    "lacks": "sorry",
    "matches": r"\d+ ",
    "schema": {"type": "string"},
    "rules": [FLOOR, RESULT],
}
RULES = parse_rules(
    [
        *({"type": "answer", key: ROW[key]} for key in ("contains", "lacks", "matches", "schema")),
        FLOOR,
        RESULT,
    ]
)


def written(path, *rows):
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            cells = (
                [each if isinstance(each, str) else json.dumps(each) for each in r.values()] for r in rows
            )
            csv.writer(file, delimiter=";").writerows([[key.title() for key in rows[0]], *cells])
    return path


def rules_of(path):
    return [parse_checks(case.checks) if case.checks else () for case in read_cases(path)]


@pytest.mark.parametrize("name", ["cases.jsonl", "cases.csv"])
@pytest.mark.parametrize(
    ("row", "rules"),
    [
        (ROW, RULES),
        ({"id": "a", "expect": {key: ROW[key] for key in ROW if key != "id"}}, RULES),
        ({"id": "a", "contains": 42.5}, parse_rules([{"type": "answer", "contains": "42.5"}])),
        ({"id": "a", "lacks": "[name]"}, parse_rules([{"type": "answer", "lacks": "[name]"}])),
        ({"id": "a", "contains": "", "lacks": " ", "matches": " ", "rules": [], "expect": "a refund"}, ()),
    ],
)
def test_a_rows_checks_are_the_rules_that_the_settings_would_give(tmp_path, name, row, rules):
    assert rules_of(written(tmp_path / name, row)) == [rules]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"matches": "("}, "matches is not a regular expression"),
        ({"schema": "public"}, "schema: it is not JSON"),
        ({"schema": {"type": "text"}}, "schema is not a JSON Schema"),
        ({"contains": {"a": 1}}, "contains[0]: expected `str`"),
        ({"expect": {"contain": "x"}}, "Did you mean 'contains'?"),
        ({"rules": [{"type": "score", "score": "x"}]}, "missing key `at_least`"),
    ],
)
def test_a_mistake_names_its_line_before_anything_runs(tmp_path, monkeypatch, cells, cause):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "cases.jsonl", {"id": "a"}, {"id": "b", **cells})
    done = invoke("run", "--cases", "cases.jsonl", "--", "touch", "ran")
    assert done.exit_code == 2 and "cases.jsonl, line 2" in done.stderr and cause in done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("options", [["--cases", "cases.jsonl"], []], ids=["one row each", "a loop"])
def test_checks_fail_their_own_row_alone(tmp_path, options):
    rows = [{"id": "a*", "lacks": "refunded", "rules": [FLOOR, RESULT]}, {"id": "ab", "contains": 25}]
    written(tmp_path / "cases.jsonl", *rows)
    program = ["--", sys.executable, "-c", AGENT]
    assert dprov(tmp_path, "run", "--label", "main", *program).returncode == 0
    gate = answer(dprov(tmp_path, "run", *options, "--golden", "label:main", "--json", *program), 1)
    found = {(each["context"], each["kind"]) for each in gate["findings"] if each["fails"]}
    assert found == {("a*", "answer"), ("a*", "score"), ("a*", "result")}
    assert not gate["doubts"]


def test_a_loop_neither_leaks_nor_drops_checks_that_the_privacy_policy_hides(tmp_path):
    written(tmp_path / "cases.jsonl", {"id": "a", "contains": "Ada Lovelace"})
    program = ["--", sys.executable, "-c", AGENT]
    dprov(tmp_path, "run", "--label", "main", *program, DPROV_HASH_ONLY=1)
    exported = dprov(tmp_path, "export", "label:main").stdout
    assert "dprov.case.checks" in exported and "Lovelace" not in exported
    done = dprov(tmp_path, "run", "--golden", "label:main", *program, DPROV_HASH_ONLY=1)
    assert done.returncode == 2 and "cases.jsonl, line 1: the privacy policy" in done.stderr
