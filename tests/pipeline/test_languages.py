"""One agent in three languages, each with its stock SDK and exporter."""

import shutil

import pytest

from tests.pipeline.programs import LANGUAGES, PYTHON_AGENT, answer, dprov, execute, failing


def javascript_agent(_):
    if not (shutil.which("node") and (LANGUAGES / "javascript" / "node_modules").is_dir()):
        pytest.skip("Node or the example's packages are missing; .ci/languages installs them")
    return ["node", LANGUAGES / "javascript" / "agent.test.js"]


def go_agent(folder):
    source = LANGUAGES / "go"
    if not shutil.which("go") or execute(["go", "list", "-deps", "."], source, GOPROXY="off").returncode:
        pytest.skip("Go or the example's modules are missing; .ci/languages fetches them")
    built = execute(["go", "build", "-trimpath", "-o", folder / "agent", "."], source, GOPROXY="off")
    assert built.returncode == 0, built.stderr
    return [folder / "agent"]


@pytest.fixture(
    scope="module", params=[lambda _: PYTHON_AGENT, javascript_agent, go_agent], ids=["py", "js", "go"]
)
def agent(request, tmp_path_factory):
    return request.param(tmp_path_factory.mktemp("build"))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A folder whose store has the Python agent's runs under the label `python`, and those runs."""
    folder = tmp_path_factory.mktemp("languages")
    return folder, answer(dprov(folder, "run", "--label", "python", "--json", "--", *PYTHON_AGENT))["runs"]


def test_every_language_gives_one_fingerprint_and_passes(agent, recorded):
    folder, goldens = recorded
    gate = answer(dprov(folder, "run", "--golden", "label:python", "--json", "--", *agent))
    assert (gate["verdict"], gate["findings"]) == ("pass", [])
    runs = answer(dprov(folder, "runs", "--limit", "2", "--json"))["runs"]
    assert {run["id"] for run in runs}.isdisjoint(run["id"] for run in goldens)
    assert {run["context"] for run in runs} == {"refund", "exchange"}
    assert len({run["fingerprint"] for run in runs + goldens}) == 1


def test_every_language_fails_on_a_dropped_step(agent, recorded):
    done = dprov(recorded[0], "run", "--golden", "label:python", "--json", "--", *agent, "--skip-verify")
    assert failing(answer(done, 1)) == {("removed", "verify", "refund"), ("removed", "verify", "exchange")}


def test_javascript_loops_over_the_wanted_rows_and_has_their_checks_applied(tmp_path):
    command = javascript_agent(tmp_path)
    rows = (LANGUAGES / "javascript" / "cases.jsonl").read_text()
    (tmp_path / "cases.jsonl").write_text(rows + '{"id": "new", "order": "C-3", "contains": "refunded"}')
    recording = answer(
        dprov(tmp_path, "run", "--cases", "cases.jsonl", "--loop", "--json", "--", *command), 1
    )
    assert len(recording["runs"]) == 3
    assert [fault["context"] for fault in recording["broken_checks"]] == ["new"]
