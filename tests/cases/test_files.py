"""Rows are added to files as users keep them."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dprov_analyzer.cases.appending import add_cases, case_line
from dprov_analyzer.cases.new_case import CaseMaker
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.runs.build import build_runs
from tests.cases.support import LOOP, add, rows, support, verdict

ASKED = ' He said "no"; a|b,\tc\nd\u2028é $(x) '


@pytest.mark.parametrize(
    ("name", "before", "kept"),
    [
        ("c.jsonl", '{"id": "a",  "input": "x"}', '{"id": "a",  "input": "x"}\n'),
        ("c.jsonl", '\ufeff{"id": "a", "input": "x"}\r\n\r\n', None),
        ("c.txt", '{"id": "a", "input": "x"}\n', None),
        ("c.csv", "id,input\na,x", "id,input,rules,added_from\na,x\n"),
        ("c.csv", "\ufeffID;Input\r\na;x\r\n", "\ufeffID;Input;rules;added_from\r\na;x\r\n"),
        ("c.csv", "sep=|\rCases\r\rinput|id\rx|a\r", "sep=|\rCases\r\rinput|id|rules|added_from\rx|a\r"),
        ("c.csv", "id, input\na, x\n", "id, input, rules, added_from\na, x\n"),
        ("c.csv", 'id,input,"a\nb",,\na,x,,,\n', 'id,input,"a\nb",,,rules,added_from\na,x,,,\n'),
        ("c.csv", "id,input\na,x\nid,input\n", "id,input,rules,added_from\na,x\nid,input\n"),
        ("c.csv", "id,input\na,x\nTotal,1\n", "id,input,rules,added_from\na,x\nTotal,1\n"),
        ("c.tsv", "id\tAdded_From\tRules\tinput\na\t\t\tx\n", None),
    ],
)
def test_the_users_rows_stay_as_they_are(name, before, kept):
    Path(name).write_bytes(before.encode())
    assert add(support(*LOOP, asked=ASKED), file=name).exit_code == 0
    after = Path(name).read_bytes().decode()
    assert after.startswith(kept or before)
    assert after.endswith("\r\n" if "\r\n" in before else "\r" if "\r" in before else "\n")
    assert [row["input"] for row in rows(name)] == ["x", ASKED]
    assert (verdict(support(*LOOP), name), verdict(support("search"), name)) == ("regression", "pass")


@pytest.mark.parametrize(
    ("name", "before", "opening"),
    [
        ("new/c.jsonl", None, '{"id"'),
        ("c.CSV", None, "id,input,rules"),
        ("c.tsv", "", "id\tinput\trules"),
        ("c.csv", "\ufeff", "\ufeffid,input"),
        ("c.csv", "id;input", "id;input;rules"),
    ],
)
def test_a_file_is_begun_and_a_run_is_added_to_it_once(name, before, opening):
    if before is not None:
        Path(name).write_bytes(before.encode())
    spans = support(*LOOP)
    add(spans, file=name)
    first = Path(name).read_bytes()
    again = add(spans, "--input", "edited", file=name)
    assert again.exit_code == 0 and "already covers" in again.stdout
    assert Path(name).read_bytes() == first and first.decode().startswith(opening) and len(rows(name)) == 1


def test_ids_never_clash():
    for asked in "ab":
        add(support(*LOOP, asked=asked, context="A refund # 2", trace_id="ab" * 15 + asked + "0"))
    assert [row["id"] for row in rows()] == ["A-refund-2-abababab", "A-refund-2-abababab-2"]
    assert "line 1: the id" in add(support(*LOOP), "--id", "A-refund-2-abababab").stderr
    assert [add(support(*LOOP), "--id", each).exit_code for each in (" ", "a # 2", "mine")] == [2, 2, 0]


@pytest.mark.parametrize(
    ("columns", "asked", "options", "cells"),
    [
        (["Question", "customer"], "Hi", [], {"Question": "Hi"}),
        (["utterance", "contains"], "Hi", [], {"utterance": "Hi"}),
        (["order", "reason"], {"order": "A-1", "reason": "late"}, [], {"order": "A-1", "reason": "late"}),
        (["input"], {"order": 1, "reason": "late"}, [], {"input": {"order": 1, "reason": "late"}}),
        (["a", "b"], "Hi", ["--input-column", "b"], {"b": "Hi"}),
    ],
)
def test_the_input_goes_where_the_other_rows_have_theirs(columns, asked, options, cells):
    Path("cases.jsonl").write_text(json.dumps(dict.fromkeys(["id", *columns], "x")))
    done = add(support(*LOOP, asked=asked), *options)
    assert {
        key: value for key, value in rows()[1].items() if key not in ("id", "rules", "added_from")
    } == cells
    assert ("every other row has customer" in done.stderr) == ("customer" in columns)


@pytest.mark.parametrize(
    ("before", "asked", "cause"),
    [
        (b'{"id": "a"}\n{"id": ', "Hi", "line 2: it is not JSON"),
        (b'{"id": "caf\xe9"}', "Hi", "not UTF-8"),
        (b'{"id": "a", "x": 1, "y": 2}', "Hi", "--input-column"),
        (b'{"id": "a"}', "a\0b", "NUL"),
        (b'{"id": "a"}', "long " * 30_000, "over the limit"),
    ],
    ids=range(5),
)
def test_what_could_not_be_run_is_not_written(before, asked, cause):
    Path("cases.jsonl").write_bytes(before)
    done = add(support(*LOOP, asked=asked))
    assert done.exit_code == 2 and cause in done.stderr and Path("cases.jsonl").read_bytes() == before


def test_an_input_that_looks_like_a_formula_is_kept_and_pointed_out():
    assert "formula" in add(support(*LOOP, asked="=1+1"), file="c.csv").stderr
    assert rows("c.csv")[0]["input"] == "=1+1"


def test_writers_at_the_same_time_lose_no_row():
    cases = [CaseMaker(RuleSet()).case(*build_runs(support(*LOOP, asked=f"q{n}"))) for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda case: add_cases(Path("cases.jsonl"), [case]), cases))
    assert sorted(Path("cases.jsonl").read_text().splitlines(True)) == sorted(map(case_line, cases))


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("c.csv", "id,input,cost\na,Hi,1\nTotal,,=SUM(C2:C2)\nb,Ho,2\nGrand total:,2,$3.00\n", ["a", "b"]),
        ("c.csv", "id,input\na,Hi\ntotal,What is my total?\n", ["a", "total"]),
        ("c.csv", "id,input\na,1+1\nsum,2+2\n", ["a", "sum"]),
        ("c.csv", "```csv\nid,input\na,Hi\n```\n", ["a"]),
        ("c.txt", '```json\n{"id": "a"}\n```\n', ["a"]),
    ],
)
def test_a_row_of_sums_and_a_markdown_fence_are_no_cases(name, text, ids):
    Path(name).write_text(text)
    assert [row["id"] for row in rows(name)] == ids


@pytest.mark.parametrize(("name", "text"), [("c.jsonl", '{"input": "Hi"}\n'), ("c.csv", "input\nHi\n")])
def test_a_row_joins_a_file_without_ids_and_renames_no_other(name, text):
    Path(name).write_text(text)
    (before,) = rows(name)
    assert add(support(*LOOP), "--id", "new", file=name).exit_code == 0
    assert [row["id"] for row in rows(name)] == [before["id"], "new"]


@pytest.mark.parametrize(
    ("name", "text"), [("c.json", '[{"id": "a"}]'), ("c.yaml", "- id: a"), ("c.csv", "q,__expected\na,b")]
)
def test_a_file_of_another_kind_is_left_as_it_is(name, text):
    Path(name).write_text(text)
    done = add(support(*LOOP), file=name)
    assert done.exit_code == 2 and "Name another file" in done.stderr and Path(name).read_text() == text
