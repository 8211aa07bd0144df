import json
import shlex
import shutil
import string
from pathlib import Path

import pytest
import yaml

from dprov_analyzer.gate.result import Verdict
from dprov_analyzer.runner.script_words import with_variables
from tests.pipeline.action_runner import ACTION, ARTIFACT_URL, run_action
from tests.pipeline.programs import ROOT, SCRIPTED_AGENT, dprov, execute, first_on_path, tool
from tests.pipeline.suites import CASE_AGENT, GOOD, executions, write_cases, write_rows
from tests.recording.provider import serving
from tests.warm import python_with

GITLAB_JOB = yaml.safe_load((ROOT / "ci-templates" / "gitlab.yml").read_text())[".dprov"]
REPORTS = {"report.html", "report.md", "junit.xml"}


def agent(script):
    return shlex.join([*SCRIPTED_AGENT, script])


@pytest.fixture
def action(project, forge):
    def run(command, **inputs):
        inputs = {name.replace("_", "-"): value for name, value in inputs.items()}
        return run_action(project, forge.github, {"command": command, "golden": "golden.json", **inputs})

    return run


def test_the_action_fails_on_a_regression_and_its_comment_follows_the_fix(action, forge):
    broken = action(agent("search decide"))
    assert (broken.failed, broken.output("verdict")) == (True, "regression"), broken.log
    assert broken.uploads[0]["path"] == broken.output("reports")
    assert {path.name for path in Path(broken.output("reports")).iterdir()} == REPORTS
    (body,) = forge.bodies
    assert "verify" in broken.summary
    assert broken.summary.strip() in body
    assert ARTIFACT_URL in body

    mended = action(f'test -z "$GITHUB_TOKEN" && {agent("search verify decide")}', fail_on="high")
    assert (mended.failed, mended.output("verdict")) == (False, "pass"), mended.log
    (body,) = forge.bodies
    assert "✅ pass" in body


def test_a_read_only_token_costs_the_comment_and_not_the_verdict(action, forge):
    outcome = action(agent("search verify decide"), github_token="read-only")
    assert (outcome.failed, forge.bodies) == (False, [])
    assert "::warning" in outcome.log
    assert "✅ pass" in outcome.summary


def test_a_command_that_fails_fails_the_action(action, forge):
    outcome = action(f"false | cat\n{agent('search verify decide')}", comment="false", upload="false")
    assert (outcome.failed, outcome.output("verdict")) == (True, "inconclusive")
    assert (forge.bodies, outcome.uploads) == ([], [])


@pytest.mark.parametrize(
    "name",
    [
        "golden",
        "cases",
        "jobs",
        "max_reruns",
        "repeat",
        "fail_on",
        "config",
        "working_directory",
        "playback",
        "on_miss",
    ],
)
def test_a_bad_input_stays_text_and_is_reported_as_an_error(action, forge, project, name):
    outcome = action("touch ran", **{name: '"; touch ran; "$(touch ran) `touch ran`'})
    assert (outcome.failed, outcome.output("verdict")) == (True, "error")
    assert not (project / "ran").exists()
    assert "could not run" in forge.bodies[0]


def test_gitlab_leaves_the_variable_of_a_case_for_its_shell():
    """GitLab puts a variable's value in once, and does not look into one that says `expand: false`."""
    variable = GITLAB_JOB["variables"]["DPROV_CASE"]
    command = string.Template('printf %s "$DPROV_CASE"').substitute(DPROV_CASE=variable["value"])
    assert variable["expand"] is False
    assert execute(["sh", "-ec", command], ROOT, DPROV_CASE='{"id": "a"}').stdout == '{"id": "a"}'


def test_the_action_and_the_gitlab_job_run_a_command_that_loops(action, project):
    write_cases(project, support=GOOD, other=GOOD)
    action(shlex.join(CASE_AGENT), cases="cases.jsonl", loop="true", max_reruns="0")
    job = {"CI_PROJECT_DIR": project, "DPROV_COMMAND": shlex.join(CASE_AGENT), "DPROV_GOLDEN": "golden.json"}
    job |= {**GITLAB_JOB["variables"], "DPROV_CASES": "cases.jsonl", "DPROV_LOOP": 1, "DPROV_MAX_RERUNS": 0}
    execute(["sh", "-ec", "\n".join(GITLAB_JOB["script"])], project, **job)
    assert (project / "rounds").read_text() == ".." and executions(project) == {"support": 2, "other": 2}


def test_the_action_and_the_gitlab_job_run_a_file_of_cases(action, project):
    checked = {"rules": [{"type": "tool_drop", "required_step": "verify"}]}
    write_rows(project, [{"id": "support", "script": GOOD}, {"id": "other", "script": GOOD, **checked}])
    outcome = action(shlex.join(CASE_AGENT), cases="cases.jsonl", jobs="2", max_reruns="0")
    assert (outcome.output("verdict"), "[other] " in outcome.log) == ("pass", True), outcome.log
    job = {"CI_PROJECT_DIR": project, "DPROV_COMMAND": shlex.join(CASE_AGENT), "DPROV_GOLDEN": "golden.json"}
    job |= {**GITLAB_JOB["variables"], "DPROV_CASES": "cases.jsonl", "DPROV_JOBS": 2, "DPROV_MAX_RERUNS": 0}
    done = execute(["sh", "-ec", "\n".join(GITLAB_JOB["script"])], project, **job)
    assert (done.returncode, "[other] " in done.stdout) == (0, True), done.stdout + done.stderr
    assert executions(project) == {"support": 2, "other": 2}


@pytest.mark.parametrize("service", ["github", "gitlab"])
def test_a_job_plays_its_cases_back_and_their_values_stay_text(service, tmp_path, forge):
    question = """search "; touch ran; ' $(touch ran) `touch ran` * {input}"""
    shutil.copy(ROOT / "tests" / "recording" / "shop_agent.py", tmp_path)
    (tmp_path / "cases.jsonl").write_text(json.dumps({"id": "help", "input": question}))
    command = "printf %s {input} > asked\npython shop_agent.py"

    def verdict(**inputs):
        inputs |= {"command": command, "golden": "baselines", "cases": "cases.jsonl", "playback": "my tapes"}
        if service == "github":
            outcome = run_action(tmp_path, forge.github | variables, inputs)
            return Verdict(outcome.output("verdict")).exit_code
        job = {f"DPROV_{name.upper().replace('-', '_')}": value for name, value in inputs.items()}
        job |= {**GITLAB_JOB["variables"], **variables, "CI_PROJECT_DIR": tmp_path}
        return execute(["sh", "-ec", "\n".join(GITLAB_JOB["script"])], tmp_path, **job).returncode

    with serving() as provider:
        variables = {**provider.variables, "PATH": first_on_path(python_with("sdk"))}
        record = ["run", "--cases", "cases.jsonl", "--label", "main", "--record", "my tapes"]
        dprov(tmp_path, *record, "--", "python", "shop_agent.py", **variables)
        dprov(tmp_path, "baseline", "label:main", "--out", "baselines")
        calls = len(provider.requests)
        assert (verdict(), len(provider.requests)) == (0, calls)
        assert (tmp_path / "asked").read_text() == question and not (tmp_path / "ran").exists()
        (tmp_path / "change").write_text("reword")
        assert (verdict(), len(provider.requests)) == (3, calls)
        assert verdict(**{"on-miss": "live"}) == 0 and len(provider.requests) > calls


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("a {input}|b {id};(c {input})", 'a "$DPROV_VALUE_1"|b "$DPROV_VALUE_2";(c "$DPROV_VALUE_1")'),
        ("""a "{input}" '{input}'""", 'a "$DPROV_VALUE_1" "$DPROV_VALUE_1"'),
        ("# it's so\na {input}", '# it\'s so\na "$DPROV_VALUE_1"'),
        ("""a ${input} x{input} {other} "a \\" {input} b" 'a {input} b'""", None),
    ],
)
def test_only_a_placeholder_that_is_a_word_of_the_script_becomes_a_variable(script, expected):
    assert with_variables(script, {"{input}", "{id}"}.__contains__)[0] == (expected or script)


def test_inputs_reach_the_shell_only_through_the_environment():
    assert not [step["name"] for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]


def test_actionlint_accepts_the_action_its_steps_and_the_documented_workflow(tmp_path):
    actionlint, shellcheck = (tool(name, ".ci/actionlint") for name in ("actionlint", "shellcheck"))
    workflows = tmp_path / ".github" / "workflows"
    workflows.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    documented = (ROOT / "docs" / "run.md").read_text().split("```yaml\n")[1].partition("```")[0]
    assert "OWNER/dprov-otel@REF" in documented
    (workflows / "documented.yml").write_text(documented.replace("OWNER/dprov-otel@REF", "./"))
    # actionlint reads only the metadata of an action, so its steps go into a workflow.
    steps = {
        "on": {"workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}},
        "jobs": {"gate": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}},
    }
    (workflows / "steps.yml").write_text(yaml.safe_dump(steps))
    done = execute([actionlint, "-shellcheck", shellcheck], tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_gitlab_job_gates_and_keeps_one_note(project, forge):
    def run(command, golden="golden.json"):
        job = {
            "CI_PROJECT_DIR": project,
            "CI_JOB_NAME": "gate",
            "CI_JOB_URL": "https://gitlab.example/jobs/1",
        }
        job |= {**GITLAB_JOB["variables"], "DPROV_COMMAND": command, "DPROV_GOLDEN": golden}
        return execute(
            ["sh", "-ec", "\n".join(GITLAB_JOB["script"])], project, **forge.gitlab, **job
        ).returncode

    assert run(agent("search decide")) == 1
    assert "verify" in forge.bodies[0]
    assert {path.name for path in (project / GITLAB_JOB["artifacts"]["paths"][0]).iterdir()} == REPORTS
    assert (project / GITLAB_JOB["artifacts"]["reports"]["junit"]).exists()

    assert run(f'test -z "$DPROV_GITLAB_TOKEN" && {agent("search verify decide")}') == 0
    assert "✅ pass" in forge.bodies[0]

    assert run("true", golden="absent/golden.json") == 2
    (body,) = forge.bodies
    assert "could not run" in body
