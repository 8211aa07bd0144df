"""`dprov init`."""

import json
import random
import uuid
from pathlib import Path

import pytest

from dprov_analyzer import SQLiteTraceStore, judge
from dprov_analyzer.features.effects import writing_tools
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.settings import Settings, load_settings
from tests.cli import invoke, saved
from tests.spans import agent, llm, path, run_of, span, spans_of, tool
from tests.ui.scenes import HOSTILE


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)


def suite(repeat, seed=0):
    """An agent that sometimes searches and mails, and words its reasons freely."""
    dice = random.Random(seed)

    def run(number):
        refund = {
            "amount": number,
            "reason": "It broke",
            "payee": "Ada Lovelace",
            "memo": f"Sorry {dice.random()}",
            "ref": uuid.UUID(int=dice.getrandbits(128)).urn,
            "key": f"k{dice.getrandbits(20)}",
        }
        steps = [
            *[tool("search")] * dice.randrange(2),
            *(tool("verify_identity"), tool("get_order"), tool("issue_refund", refund)),
            *[tool("send_email")] * dice.randrange(2),
        ]
        root = agent("support", *steps, llm(tokens=(dice.randrange(700, 1300), 0)))
        return spans_of(root, context=f"case-{number}", label="main")

    return [span for _ in range(repeat) for number in range(6) for span in run(number)]


def initialised(*refs):
    done = invoke("init", *refs)
    assert done.exit_code == 0, done.output
    return load_settings()


def orders(settings):
    return [(rule.preceded_by, rule.step) for rule in settings.rules.rules]


@pytest.mark.parametrize("source", ["file", "store", "baselines"])
def test_it_switches_on_what_the_runs_support_and_the_unchanged_agent_passes(source):
    goldens = suite(5)
    file = saved(Path("goldens.json"), goldens)
    if source == "store":
        with SQLiteTraceStore(".dprov/runs.db") as store:
            store.add_spans([*goldens, *spans_of(agent("a", tool("issue_refund")), label="main-failed")])
    elif source == "baselines":
        invoke("baseline", file, "--out", "baselines")
    settings = initialised(*[file] * (source == "file"))
    text = Path("dprov.toml").read_text()
    for line in ("issue_refund: an effect, by its name", "get_order: no effect", "search: no effect"):
        assert f"\n# {line}\n" in text
    assert not (settings.policy.steps or settings.baseline_text)
    assert orders(settings) == [("verify_identity", "issue_refund"), ("verify_identity", "send_email")]
    assert settings.budgets.tokens == (None if source == "baselines" else 0.4)
    for candidates in (goldens, *(suite(1, seed) for seed in range(1, 6))):
        assert judge(build_runs(goldens), build_runs(candidates), settings).verdict == "pass"


def test_one_run_supports_no_rule_and_no_budget():
    settings = initialised(saved(Path("one.json"), build_runs(suite(1))[0].spans))
    assert (orders(settings), settings.budgets.tokens) == ([], None)


def test_a_habit_that_is_no_check_is_left_off_with_the_true_reason():
    runs = [*(path("browse pay") for _ in range(5)), path("wait")]
    assert not orders(initialised(saved(Path("runs.json"), [span for run in runs for span in run.spans])))
    assert "browse is no check, and some runs without pay skip it" in Path("dprov.toml").read_text()


def test_it_names_actions_unused_tools_and_recordings():
    Path("tests/tapes").mkdir(parents=True)
    Path("tests/tapes/a.recording.json").touch()
    offering = llm(attributes={"gen_ai.tool.definitions": json.dumps([{"name": "bash"}, {"name": "page"}])})
    root = agent("a", offering, tool("bash", {"command": "make check && git commit -m x && git push"}))
    settings = initialised(saved(Path("runs.json"), [span for _ in range(5) for span in spans_of(root)]))
    assert orders(settings) == [
        ("bash: make check", "bash: git commit"),
        ("bash: make check", "bash: git push"),
    ]
    assert settings.baseline_text
    text = Path("dprov.toml").read_text()
    for line in ("bash: judged by", '"bash: git push": an effect, by its verb', "page: offered to the model"):
        assert f"\n# {line}" in text


def test_an_order_that_one_run_breaks_is_not_proposed():
    runs = [*(path("verify get pay") for _ in range(5)), path("get pay verify")]
    settings = initialised(saved(Path("runs.json"), [each for run in runs for each in run.spans]))
    assert orders(settings) == [("get", "pay")]


def test_with_no_runs_it_writes_comments_that_are_valid_settings():
    assert "dprov run --label" in invoke("init").stdout
    file = Path("dprov.toml")
    assert load_settings() == Settings(path=file.absolute())
    lines = file.read_text().splitlines()
    file.write_text("\n".join(line[2:] if " = " in line or line[2:3] == "[" else line for line in lines))
    assert orders(load_settings()) == [("verify_identity", "issue_refund")]
    assert not Path(".dprov").exists()


@pytest.mark.parametrize(("name", "text"), [("dprov.toml", "# mine"), ("pyproject.toml", "[tool.dprov]")])
@pytest.mark.parametrize("folder", [".", "inner"])
def test_it_neither_replaces_nor_hides_settings(tmp_path, monkeypatch, name, text, folder):
    (tmp_path / name).write_text(text)
    (tmp_path / folder).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    done = invoke("init")
    assert done.exit_code == 2 and name in done.stderr
    assert "[budgets]" in invoke("init", "--dry-run").stdout
    assert {each.name: each.read_text() for each in tmp_path.rglob("*.toml")} == {name: text}


@pytest.mark.parametrize("repeat", [1, 5])
def test_names_stay_text(repeat):
    write, check, key = f'send *\n[budgets]\x7f"{HOSTILE}', "check [a]\nfail_on = 1", " a*\r\n"
    root = agent("a", tool(check), tool(write, {key: uuid.uuid4().urn, "note": "Hi"}))
    spans = [each for _ in range(repeat) for each in spans_of(root)]
    settings, runs = initialised(saved(Path("runs.json"), spans)), build_runs(spans)
    assert judge(runs, runs, settings).verdict == "pass"
    assert len(settings.rules.own().evaluate(run_of(agent("a", tool(write))))) == (repeat == 5)


def test_names_annotations_and_inner_spans_tell_which_tools_change_state():
    writing = ["bookFlight", "mcp__git__create_issue", "order_cancel", "refund", "update_status"]
    reading = ["get_refund", "refund_status", "transfer_to_billing", "weather", "settings"]
    offered = [{"name": "wipe", "annotations": {"destructiveHint": True}}]
    run = run_of(
        agent(
            "a",
            *map(tool, [*writing, *reading, "wipe"]),
            llm(attributes={"gen_ai.tool.definitions": json.dumps(offered)}),
            tool(
                "create_preview", attributes={"metadata": '{"readOnlyHint": true, "destructiveHint": true}'}
            ),
            tool("jot", attributes={"metadata": '{"readOnlyHint": false}'}),
            tool("remember", None, span("sql", attributes={"db.operation.name": "insert"})),
        )
    )
    assert writing_tools([run]) == dict.fromkeys(writing, "its name") | {
        "wipe": "its MCP annotations",
        "jot": "its MCP annotations",
        "remember": "the INSERT inside it",
    }
