"""promptfoo's files, and the meaning of their assertions."""

import json

import pytest

from dprov_analyzer.cases.reading import checked_cases
from dprov_analyzer.errors import SettingsError
from tests.cases.judging import answering, faults

CONFIG = """\
prompts: ['Customer {{name}} asks: {{question}}']
providers: [echo]
assertionTemplates:
  polite: {type: not-icontains, value: stupid}
defaultTest:
  vars: {name: Ann}
  assert:
    - $ref: '#/assertionTemplates/polite'
tests:
  - vars: {question: [Open?, Closed?], wanted: No}
    assert:
      - type: starts-with
        value: '{{ wanted }}'
  - file://more/*.csv
  - vars: {question: 'file://question.txt'}
    options: {disableDefaultAsserts: true, prefix: 'Be brief. '}
scenarios:
  - config: [{vars: {name: Bo}}]
    tests: [{vars: {question: 'Am I {{name}}?'}}]
"""


def read(tmp_path, text, name="tests.yaml", evaluators=()):
    (tmp_path / name).write_text(text)
    return checked_cases(tmp_path / name, evaluators, pytest.fail)


def test_a_configuration_gives_every_test_with_its_defaults(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.csv").write_text("question,cityName,__expected\nWhere?,Oslo,contains: {{cityName}}\n")
    (tmp_path / "question.txt").write_text("From a file\n")
    cases = read(tmp_path, CONFIG)
    assert [case.row["input"] for case in cases] == [
        "Customer Ann asks: Open?",
        "Customer Ann asks: Closed?",
        "Customer Ann asks: Where?",
        "Be brief. Customer Ann asks: From a file",
        "Customer Bo asks: Am I Bo?",
    ]
    assert [len(faults(case, answering("Stupid"))) for case in cases] == [2, 2, 2, 0, 1]
    assert not any(faults(case, answering("No, in Oslo")) for case in cases)
    edited = read(tmp_path, CONFIG.replace("Ann", "Al").replace("stupid", "rude").replace("asks", "says"))
    assert [case.id for case in edited] == [case.id for case in cases]


def test_variables_with_the_names_of_our_checks_are_no_checks(tmp_path):
    for name, text in [
        ("t.yaml", "- vars: {schema: 'a(b)'}"),
        ("t.csv", "schema,path,__expected\na(b),/,\n"),
    ]:
        (case,) = read(tmp_path, text, name)
        assert (case.row["schema"], case.checks) == ("a(b)", "")


@pytest.mark.parametrize(
    ("cell", "right", "wrong"),
    [
        ("Paris", "Paris", "Paris."),
        ("Note: shut", "Note: shut", "shut"),
        ("equals: 4", "4", "44"),
        ("not-equals:4", "44", "4"),
        ("contains: Paris", "In Paris", "in paris"),
        ("icontains:PARIS", "in paris", "in Rome"),
        ("not-contains:Sorry", "sorry", "Sorry"),
        ('contains-any: "1,000", thousand', "1,000", "1 or 000"),
        ("icontains-all:a,B", "b A", "a"),
        ("not-contains-all:a,b", "a", "a b"),
        ("starts-with:Yes", "Yes.", " Yes"),
        (r"regex:^(?<n>\d+) \k<n>$", "12 12", "12 12\n"),
        (r"regex:[$]\d", "$5", "5"),
        ("is-json", "[1]", "It is [1]"),
        ("is-json:{required: [a]}", '{"a": 1}', '{"b": 1}'),
        ("contains-json", 'See { this: {"a": 1}.', "See [1]."),
        ("levenshtein(1):colour", "color", "colr"),
        ("word-count:2", "a b", "a b c"),
        ("latency(1500)", "any", None),
        ("not-latency(1500)", None, "any"),
    ],
)
def test_a_cell_keeps_its_meaning(tmp_path, cell, right, wrong):
    text = 'q,__expected2\nhi,"{}"\n'.format(cell.replace('"', '""'))
    (case,) = read(tmp_path, text, "tests.csv")
    assert right is None or not faults(case, answering(right))
    assert wrong is None or faults(case, answering(wrong))


CALLS = [("search", {"q": "a", "page": 1}), ("search", {"q": "b"}), ("reply", {})]
EITHER = [{"type": "contains", "value": "yes", "weight": 3}, {"type": "contains", "value": "no"}]


@pytest.mark.parametrize(
    ("assertion", "holds"),
    [
        ({"type": "equals", "value": {"b": 2, "say": "yes"}}, True),
        ({"type": "equals", "value": {"b": 2}}, False),
        ({"type": "contains", "value": "absent", "weight": 0}, True),
        ({"type": "assert-set", "assert": EITHER}, False),
        ({"type": "assert-set", "assert": EITHER, "threshold": 0.75}, True),
        ({"type": "assert-set", "assert": EITHER, "threshold": 0.8}, False),
        ({"type": "trajectory:tool-used", "value": ["search", "reply"]}, True),
        ({"type": "not-trajectory:tool-used", "value": ["delete", "reply"]}, False),
        ({"type": "trajectory:tool-used", "value": {"pattern": "se*", "max": 1}}, False),
        ({"type": "trajectory:tool-sequence", "value": {"steps": ["search", "reply"]}}, True),
        ({"type": "trajectory:tool-sequence", "value": {"steps": ["reply", "search"]}}, False),
        (
            {"type": "trajectory:tool-sequence", "value": {"steps": ["search", "reply"], "mode": "exact"}},
            False,
        ),
        ({"type": "trajectory:tool-args-match", "value": {"name": "search", "args": {"q": "{{q}}"}}}, True),
        ({"type": "trajectory:tool-args-match", "value": {"name": "search", "args": {"q": "c"}}}, False),
    ],
)
def test_an_assertion_keeps_its_meaning(tmp_path, assertion, holds):
    (case,) = read(tmp_path, json.dumps([{"vars": {"q": "a"}, "assert": [assertion]}]), "tests.json")
    assert (not faults(case, answering('{"say": "yes", "b": 2}', CALLS))) is holds


def test_a_tests_threshold_lets_an_assertion_fail(tmp_path):
    (case,) = read(tmp_path, "q,__expected1,__expected2,__threshold\nhi,contains:a,contains:b,0.5", "t.csv")
    assert not faults(case, answering("a"))
    assert "scored 0, against 0.5 required" in faults(case, answering("c"))[0]


def test_a_credential_in_the_answer_is_not_repeated(tmp_path):
    (case,) = read(tmp_path, "q,__expected\nhi,Paris", "t.csv")
    assert "x7Qp" not in faults(case, answering("Use sk-proj-" + "x7Qp9Lm2Vb" * 4))[0]


def test_an_answer_that_was_not_captured_passes_nothing(tmp_path):
    (case,) = read(tmp_path, "q,__expected\nhi,not-contains:a", "t.csv")
    assert "could not be checked: the answer was not captured" in faults(case, answering(None))[0]


@pytest.mark.parametrize(
    ("assertion", "message"),
    [
        ("{type: llm-rubric, value: polite}", r"line 3: dprov cannot check .*\[evaluators.llm-rubric\]"),
        ("{type: not-javascript, value: '{{'}", r"line 3: .*\[evaluators.javascript\]"),
        ("{type: contains, value: 'file://a.py'}", r"line 3: .*\[evaluators.contains\]"),
        ("{type: contains, value: a, transform: output.x}", r"line 3: .*\[evaluators.transform\]"),
        ("{type: contains}", "line 3: contains: its value must be text"),
        ("{type: contains, value: '{{typo}}'}", "line 3: .*'typo' is undefined"),
        ("{type: regex, value: '('}", "line 3: regex: its value is not a regular expression"),
        ("{type: latency}", "line 3: latency: it needs a threshold"),
        ("{value: a}", "line 3: an assertion needs a type"),
        ("{$ref: '#/none'}", "line 3: .* points to nothing"),
    ],
)
def test_what_cannot_be_checked_is_refused_with_its_line(tmp_path, assertion, message):
    with pytest.raises(SettingsError, match=message):
        read(tmp_path, f"- vars: {{q: hi}}\n  assert:\n    - {assertion}\n")


@pytest.mark.parametrize(
    "tests", ["file://make.py:tests", "https://example.com/a.csv", "file://gone.csv", "{path: a.py}"]
)
def test_tests_that_cannot_be_read_are_not_skipped(tmp_path, tests):
    with pytest.raises(SettingsError, match=r"dprov reads tests from|there is no file"):
        read(tmp_path, f"tests:\n  - vars: {{q: hi}}\n  - {tests}\n")
