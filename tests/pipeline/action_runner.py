"""Runs the shell steps of action.yml as GitHub's runner does, as far as that file needs."""

import re
from dataclasses import dataclass, field

import yaml

from tests.pipeline.programs import ROOT, execute

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
ARTIFACT_URL = "https://github.example/team/agent/artifacts/1"
_EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")


@dataclass
class Outcome:
    values: dict
    failed: bool = False
    log: str = ""
    summary: str = ""
    uploads: list = field(default_factory=list)

    def fill(self, text):
        return _EXPRESSION.sub(lambda match: self.values.get(match[1], ""), str(text))

    def output(self, name):
        return self.fill(ACTION["outputs"][name]["value"])

    def allows(self, condition):
        terms = _EXPRESSION.sub(r"\1", condition).split(" && ") if condition else []
        if self.failed and "!cancelled()" not in terms:
            return False
        comparisons = [
            re.fullmatch(r"(\S+) (==|!=) '(.*)'", term) for term in terms if term != "!cancelled()"
        ]
        return all((self.values.get(each[1], "") == each[3]) == (each[2] == "==") for each in comparisons)


def run_action(folder, variables, inputs):
    outcome = Outcome({"github.token": "workflow"})
    for name, declared in ACTION["inputs"].items():
        outcome.values[f"inputs.{name}"] = (
            inputs[name] if name in inputs else outcome.fill(declared["default"])
        )
    temp = folder / "runner temp"
    temp.mkdir(exist_ok=True)
    summary, output, script = temp / "summary", temp / "output", temp / "script"
    summary.write_text("")
    runner = {"RUNNER_TEMP": temp, "GITHUB_STEP_SUMMARY": summary, "GITHUB_OUTPUT": output}
    for step in ACTION["runs"]["steps"]:
        if not outcome.allows(step.get("if")):
            continue
        if "uses" in step:
            outcome.uploads.append({key: outcome.fill(value) for key, value in step["with"].items()})
            output.write_text(f"artifact-url={ARTIFACT_URL}")
        else:
            output.write_text("")
            script.write_text(step["run"])
            own = {name: outcome.fill(value) for name, value in step.get("env", {}).items()}
            shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", script]
            done = execute(shell, folder, GITHUB_ACTION_PATH=ROOT, **variables, **runner, **own)
            outcome.log += done.stdout + done.stderr
            outcome.failed |= done.returncode != 0
        for line in output.read_text().splitlines():
            name, _, value = line.partition("=")
            outcome.values[f"steps.{step['id']}.outputs.{name}"] = value
    outcome.summary = summary.read_text()
    return outcome
