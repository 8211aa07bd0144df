"""`dprov run` settling suspects, and accepting a change."""

import shlex
import shutil

import pytest

from tests.pipeline.programs import answer, dprov
from tests.pipeline.suites import BROKEN, CASE_AGENT, GOOD, NOISY, executions, run_cases, write_cases

SUITE = {"a": GOOD, "b": NOISY, "c": NOISY, "d": GOOD}
GOLDEN = ["--golden", "baselines", "--json"]


@pytest.fixture(scope="module")
def baselines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("goldens")
    write_cases(folder, **SUITE)
    assert run_cases(folder, "--repeat", "6", "--label", "main").returncode == 0
    assert dprov(folder, "baseline", "label:main", "--out", "baselines").returncode == 0
    return folder / "baselines"


@pytest.fixture
def suite(tmp_path, baselines):
    shutil.copytree(baselines, tmp_path / "baselines")
    return lambda **changed: write_cases(tmp_path, **SUITE | changed)


def failed(gate):
    return {(each["context"], each["step"]) for each in gate["findings"] if each["fails"]}


def files(folder):
    return {path.stem: path.read_text() for path in (folder / "baselines").iterdir()}


def accepted(gate):
    return {each["context"]: each["goldens"] for each in gate["accepted"]}


def pasted(folder, gate, ending):
    commands = [command for advice in gate["advice"] for command in advice.split("`")[1::2]]
    (command,) = {command for command in commands if f"{ending} -- " in command}
    return dprov(folder, *shlex.split(command)[1:], CI="")


def test_a_fault_in_one_case_is_proved_by_running_that_case_alone(tmp_path, suite):
    suite(b=BROKEN)
    assert failed(answer(run_cases(tmp_path, *GOLDEN), 1)) == {("b", "verify")}
    counts = executions(tmp_path)
    assert counts.pop("b") > 1
    assert set(counts.values()) == {1}


def test_a_slip_is_cleared(tmp_path, suite):
    suite(b="|".join([BROKEN, *[GOOD] * 12]))
    assert answer(run_cases(tmp_path, *GOLDEN))["suspects"] == []
    assert 1 < executions(tmp_path)["b"] < 13


def test_a_command_that_loops_is_run_again_only_on_request_and_told_what_is_wanted(tmp_path, suite):
    suite(b=BROKEN)
    gate = answer(dprov(tmp_path, "run", *GOLDEN, "--", *CASE_AGENT))
    assert [each["context"] for each in gate["suspects"]] == ["b"]
    assert set(executions(tmp_path).values()) == {1}
    assert pasted(tmp_path, gate, "--max-reruns 12").returncode == 1
    assert executions(tmp_path)["a"] == 2 < executions(tmp_path)["b"]


def test_the_setting_limits_the_re_runs(tmp_path, suite):
    suite(b=BROKEN)
    (tmp_path / "dprov.toml").write_text("max_reruns = 1")
    assert answer(run_cases(tmp_path, *GOLDEN), 3)["suspects"]
    assert executions(tmp_path)["b"] == 2


def test_cases_that_are_not_picked_are_not_missing(tmp_path, suite):
    suite(b=BROKEN)
    gate = answer(run_cases(tmp_path, *GOLDEN, "--case", "[ac]"))
    assert [each["context"] for each in gate["contexts"]] == ["a", "c"]


def test_a_crash_is_the_doubt_of_its_own_case(tmp_path, suite):
    suite(a=f"{GOOD} +fail")
    gate = answer(run_cases(tmp_path, *GOLDEN), 3)
    assert [each["context"] for each in gate["contexts"] if each["verdict"] != "pass"] == ["a"]


def test_the_advice_accepts_the_failing_and_the_new_cases_and_touches_no_other(tmp_path, suite):
    suite(a=f"{GOOD} notify", b=BROKEN, e=GOOD)
    with (tmp_path / "baselines/b.toml").open("a") as file:
        file.write("\n# Mine.\n[steps.extra]\nunchecked = true\n")
    before = files(tmp_path)
    gate = answer(run_cases(tmp_path, *GOLDEN, command=[*CASE_AGENT, "it's $HOME", "{id}"]), 1)
    done = pasted(tmp_path, gate, "--accept")
    assert done.returncode == 0, done.stdout + done.stderr
    assert """["it's $HOME", "b"]""" in done.stdout
    after = files(tmp_path)
    assert {name for name in after if after[name] != before.get(name)} == {"a", "b", "e"}
    assert ("runs = 6" in after["b"], "# Mine." in after["b"], "runs = 5" in after["e"]) == (True,) * 3
    assert answer(run_cases(tmp_path, *GOLDEN, "--accept"))["accepted"] == []
    assert files(tmp_path) == after


def test_a_command_that_loops_can_be_accepted_too(tmp_path, suite):
    suite(b=BROKEN)
    done = dprov(tmp_path, "run", *GOLDEN, "--accept", "--max-reruns", "12", "--", *CASE_AGENT, CI="")
    assert accepted(answer(done)) == {"b": 6}
    assert executions(tmp_path)["a"] == 1


def test_nothing_is_written_for_a_case_that_crashes_at_first_or_while_it_is_recorded(tmp_path, suite):
    suite(a=f"{BROKEN} +fail", b=BROKEN, e=f"{GOOD}|{GOOD}|{GOOD} +fail")
    before = files(tmp_path)
    gate = answer(run_cases(tmp_path, *GOLDEN, "--accept"), 3)
    assert accepted(gate) == {"b": 6}
    assert {each["context"] for each in gate["not_accepted"]} == {"a", "e"}
    assert files(tmp_path) | {"b": ""} == before | {"b": ""}


def test_a_rule_cannot_be_accepted_away(tmp_path, suite):
    suite(a=f"{GOOD} wipe", e=f"{GOOD}|{GOOD} wipe")
    (tmp_path / "dprov.toml").write_text('[[rules]]\ntype = "forbidden_step"\nstep = "wipe"')
    before = files(tmp_path)
    done = run_cases(tmp_path, "--golden", "baselines", "--accept")
    assert (done.returncode, done.stdout.count("cannot lift your own rule")) == (1, 2), done.stderr
    assert files(tmp_path) == before


def test_a_budget_is_accepted_in_the_cases_that_passed_it(tmp_path, suite):
    suite(d=f"{GOOD} +tokens")
    (tmp_path / "dprov.toml").write_text('[budgets]\ntokens = "20%"')
    assert accepted(answer(run_cases(tmp_path, *GOLDEN, "--accept"))) == {"d": 6}
    assert answer(run_cases(tmp_path, *GOLDEN))["verdict"] == "pass"


def test_a_change_in_every_case_is_accepted_in_every_case(tmp_path, suite):
    suite(**dict.fromkeys(SUITE, BROKEN))
    assert accepted(answer(run_cases(tmp_path, *GOLDEN, "--accept"))) == dict.fromkeys(SUITE, 6)


def test_a_baseline_that_was_not_judged_is_not_replaced(tmp_path, suite):
    suite(b=BROKEN)
    gate = answer(run_cases(tmp_path, "--golden", "baselines/a.toml", "--json", "--accept"), 3)
    assert gate["accepted"] == []


def test_an_empty_folder_gets_its_first_baselines(tmp_path):
    write_cases(tmp_path, a=GOOD)
    (tmp_path / "baselines").mkdir()
    assert accepted(answer(run_cases(tmp_path, *GOLDEN, "--accept"))) == {"a": 5}


@pytest.mark.parametrize(
    ("golden", "ci", "cause"), [("baselines", "true", "CI is set"), ("golden.json", "", "baseline files")]
)
def test_accepting_needs_baseline_files_and_no_ci(project, suite, golden, ci, cause):
    suite()
    done = run_cases(project, "--golden", golden, "--accept", CI=ci)
    assert (done.returncode, executions(project)) == (2, {})
    assert cause in done.stderr


def test_advice_shows_no_key_from_the_command_line(tmp_path, suite):
    suite(b=BROKEN)
    gate = answer(run_cases(tmp_path, *GOLDEN, "--max-reruns", "0", command=[*CASE_AGENT, "sk-" + "x" * 30]))
    assert "'[REDACTED]'`" in gate["advice"][0]


def test_a_step_that_fades_across_the_suite_is_accepted_in_the_cases_that_took_it(tmp_path):
    names, often = "abcdef", "|".join([*[GOOD] * 3, BROKEN, BROKEN])
    write_cases(tmp_path, other="browse", **dict.fromkeys(names, often))
    (tmp_path / "baselines").mkdir()
    assert run_cases(tmp_path, *GOLDEN, "--accept").returncode == 0
    write_cases(tmp_path, other="browse", **dict.fromkeys(names, BROKEN))
    gate = answer(run_cases(tmp_path, *GOLDEN, "--repeat", "2", "--accept"))
    assert failed(gate) == {("", "verify")}
    assert accepted(gate) == dict.fromkeys(names, 5)


def test_only_the_cases_whose_outcome_held_are_accepted_as_routes(tmp_path):
    yes, no = "+say=approved", "+say=rejected"
    write_cases(tmp_path, a=f"{GOOD} {yes}", b=f"{GOOD} {yes}")
    (tmp_path / "baselines").mkdir()
    assert accepted(answer(run_cases(tmp_path, *GOLDEN, "--accept"))) == {"a": 5, "b": 5}
    write_cases(tmp_path, a=f"{BROKEN} {yes}", b=f"{BROKEN} {no}")
    only = answer(run_cases(tmp_path, *GOLDEN, "--only", "outcomes"), 1)
    assert {context for context, _ in failed(only)} == {"b"}
    assert accepted(answer(run_cases(tmp_path, *GOLDEN, "--accept-routes"), 1)) == {"a": 5}
    assert {context for context, _ in failed(answer(run_cases(tmp_path, *GOLDEN), 1))} == {"b"}
