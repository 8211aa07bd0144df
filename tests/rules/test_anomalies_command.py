import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from dprov_analyzer.cli import dprov
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.cli import invoke, saved
from tests.frameworks import trace_file
from tests.servers import running
from tests.spans import path

NEEDS_VERIFY = [{"type": "tool_drop", "required_step": "verify"}]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.json").write_text(json.dumps({"rules": NEEDS_VERIFY}))
    return tmp_path


def keep(spans, rules=None):
    with closing(SQLiteTraceStore(".dprov/runs.db", rules=rules)) as store:
        store.add_spans(spans)


def anomalies(*arguments):
    result = CliRunner().invoke(dprov, ["anomalies", "--json", *map(str, arguments)], catch_exceptions=False)
    return result.exit_code, [each["rule"] for each in json.loads(result.stdout)["anomalies"]]


def test_files_need_no_store(project):
    assert anomalies(trace_file("strands", "golden")) == (0, [])
    assert anomalies(trace_file("strands", "regress-loop-search")) == (1, ["looping"])
    assert anomalies(trace_file("strands", "regress-drop-verify"), "--rules", "rules.json") == (
        1,
        ["tool_drop:verify"],
    )
    assert not (project / ".dprov").exists()


def test_other_rules_leave_the_saved_results_alone():
    keep(path("pay!").spans)
    assert anomalies("--rules", "rules.json") == (1, ["tool_drop:verify"])
    assert anomalies() == anomalies("--evaluate") == (1, ["ignored_error"])


def test_the_stores_rules_apply_unless_there_are_settings(project):
    keep(path("search", context="c").spans, RuleSet(parse_rules(NEEDS_VERIFY)))
    assert anomalies() == anomalies("context:c") == (1, ["tool_drop:verify"])
    (project / "dprov.toml").write_text('[[rules]]\ntype = "forbidden_step"\nstep = "search"')
    assert anomalies() == (1, ["forbidden_step:search"])


def test_a_late_span_revises_the_result():
    root, failure, retry = path("pay! pay").spans
    keep([root, failure])
    assert anomalies() == (1, ["ignored_error"])
    keep([retry])
    assert anomalies() == (0, [])


def test_seeing_nothing_is_no_pass():
    keep([])
    assert anomalies() == (3, [])
    keep(path("search rank").spans[1:])
    assert anomalies("--rules", "rules.json") == (3, [])
    assert anomalies("--rules", "rules.json", "--allow-incomplete") == (1, ["tool_drop:verify"])
    said = CliRunner().invoke(dprov, ["anomalies", "--rules", "rules.json"]).stdout
    assert "In 1 run, the rule tool_drop:verify could not be checked: the run is incomplete." in said


def test_a_ref_that_names_nothing_is_no_pass_beside_one_that_does():
    keep(path("search", context="c").spans)
    done = invoke("anomalies", "context:c", "label:mian")
    assert (done.exit_code, "no run with the label 'mian'" in done.stderr) == (3, True)


@pytest.mark.parametrize("entries", [[], [{**NEEDS_VERIFY[0], "contexts": "suport"}]])
def test_runs_that_no_rule_applies_to_are_no_pass(entries):
    keep(path("search", context="support").spans, RuleSet(parse_rules(entries), defaults=()))
    done = invoke("anomalies")
    assert (done.exit_code, "nothing was checked" in done.stderr) == (3, True)


def test_settings_that_bear_on_no_run_are_named(project):
    (project / "dprov.toml").write_text("""
        steps.Refund.state_changing = true
        steps.Search.aliases = ["search"]
        rules = [
            {type = "tool_drop", required_step = "verify", contexts = "suport"},
            {type = "looping", step = "tool_call.start"},
            {type = "looping", step = "Search"},
            {type = "forbidden_step", step = "delete"},
        ]
    """)
    runs = [saved(project / f"{name}.json", path("search refund", context="support").spans) for name in "ab"]
    idle = "rules ask about: tool_drop:verify, looping:tool_call.start."
    assert idle in invoke("anomalies", *runs).stderr
    done = invoke("gate", "--golden", runs[0], "--candidate", runs[1], "--only", "state-changing", "--json")
    rules, miscased, nothing_judged = json.loads(done.stdout)["notes"]
    assert (done.exit_code, rules.endswith(idle)) == (0, True)
    assert "for Refund do not apply to refund" in miscased and "No candidate calls" in nothing_judged


def test_a_path_is_new_once_and_the_store_agrees():
    rules = RuleSet(parse_rules([{"type": "new_path"}]))
    runs = [path(steps) for steps in ("a b", "a b", "b a", "b a")]
    keep([span for run in runs for span in run.spans], rules)
    assert [anomalies(run.id) for run in runs] == [(0, []), (0, []), (1, ["new_path"]), (0, [])]
    assert anomalies() == (1, ["new_path"])
    with closing(SQLiteTraceStore(".dprov/runs.db")) as store:
        assert [finding.run_id for finding in store.get_anomalies()] == [runs[2].id]


def test_a_shared_analyzer_answers_by_its_own_rules(project):
    store = SQLiteTraceStore(project / "team.db", rules=RuleSet(parse_rules(NEEDS_VERIFY)))
    with closing(store), running(store) as server:
        store.add_spans(path("search", context="c").spans)
        assert anomalies("--server", server.http_url) == (1, ["tool_drop:verify"])
        assert anomalies("context:c", "--server", server.http_url) == (1, ["tool_drop:verify"])


def test_names_stay_text():
    keep(path("\x1b[2Jpay!", context="a\n::error::b").spans)
    said = CliRunner().invoke(dprov, ["anomalies"], color=True).stdout
    assert "\\x1b[2Jpay failed" in said
    assert "\x1b" not in said and "\n::" not in said


def gate(golden, candidate):
    result = CliRunner().invoke(
        dprov, ["gate", "--golden", str(golden), "--candidate", str(candidate), "--json"]
    )
    return result.exit_code, [each["rule"] for each in json.loads(result.stdout)["findings"] if each["rule"]]


def test_the_users_rules_fail_the_gate_and_the_defaults_do_not(project):
    loops = trace_file("strands", "regress-loop-search")
    copy = project / "copy.json.gz"
    copy.write_bytes(loops.read_bytes())
    assert gate(loops, copy) == (0, [])
    (project / "dprov.toml").write_text('[[rules]]\ntype = "looping"\nseverity = "low"')
    assert gate(loops, copy) == (1, ["looping"])


@pytest.mark.parametrize("scenario", ["benign-rerun", "benign-retry"])
def test_a_goldens_path_is_not_new_in_its_baseline_file(project, scenario):
    (project / "dprov.toml").write_text('[[rules]]\ntype = "new_path"')
    golden = trace_file("pydantic-ai", scenario)
    assert CliRunner().invoke(dprov, ["baseline", str(golden), "--out", "baselines"]).exit_code == 0
    assert gate("baselines", golden) == (0, [])
