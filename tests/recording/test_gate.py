"""`dprov run` and pytest, from a recording to a verdict."""

import json
import shlex
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.pipeline.programs import answer, dprov, execute, failing, first_on_path, run_pytest
from tests.recording.provider import serving
from tests.servers import get, running
from tests.warm import python_with

AGENT = ["--", "python", "shop_agent.py"]
CASES = {"refund": "get_order refund", "help": "search"}
PLAY = ["run", "--golden", "baselines", "--playback", "tapes"]
ROWS = ["--cases", "cases.jsonl", "--jobs", "2"]
TESTS = """
import pytest
from shop_agent import ask

@pytest.mark.parametrize("question", ["get_order refund", "search"], ids=["refund", "help"])
def test_it(golden_trace, question):
    ask(question)
"""
STOPPING_TESTS = """
import pytest
from shop_agent import ask

def test_first(golden_trace, subtests):
    ask("hi")
    with subtests.test("optional"):
        pytest.skip("not here")

def test_refused(golden_trace):
    ask("hi")
"""


class Shop:
    def __init__(self, folder, provider):
        self.folder, self.provider = folder, provider
        self.variables = provider.variables | {"MOCK_URL": f"{provider.url}/v1", "CI": ""}
        self.variables["PATH"] = first_on_path(python_with("sdk"))

    def change(self, *words):
        (self.folder / "change").write_text(" ".join(words))

    def dprov(self, *arguments):
        return dprov(self.folder, *arguments, **self.variables)

    def play(self, *options, status=0):
        return answer(self.dprov(*PLAY, "--json", *options, *AGENT), status)

    def pytest(self, *arguments):
        return run_pytest(self.folder, *arguments, **self.variables)

    def tapes(self):
        return {path.name.partition(".")[0]: path.read_text() for path in self.folder.glob("tapes/*")}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shutil.copy(Path(__file__).with_name("shop_agent.py"), folder)
    rows = (json.dumps({"id": name, "input": question}) for name, question in CASES.items())
    (folder / "cases.jsonl").write_text("\n".join(rows))
    with serving() as provider:
        shop = Shop(folder, provider)
        done = shop.dprov("run", "--label", "main", "--repeat", "2", "--record", "tapes", *AGENT)
        assert "0 played back, 10 live" in done.stdout and "hold prompts" in done.stderr, done
        assert shop.dprov("baseline", "label:main", "--out", "baselines").returncode == 0
    return folder


@pytest.fixture
def shop(recorded, tmp_path, provider):
    return Shop(shutil.copytree(recorded, tmp_path / "shop"), provider)


def counts(gate, *names):
    return tuple(gate["playback"][name] for name in names)


def test_played_runs_pass_for_nothing_and_are_neither_timed_nor_goldens(shop):
    (shop.folder / "dprov.toml").write_text("[budgets]\nduration = 0")
    gate = shop.play("--label", "played", *ROWS)
    assert (counts(gate, "played", "live", "exact_runs"), shop.provider.requests) == ((5, 0, 2), [])
    refused = shop.dprov("baseline", "label:played", "--out", "other")
    assert refused.returncode == 2 and "played back" in refused.stderr


def test_concurrent_cases_in_one_process_are_told_apart(shop):
    shop.change("alter-search")
    gate = answer(shop.dprov(*PLAY, "--json", *AGENT, "together"), 3)
    assert {each["context"]: each["verdict"] for each in gate["contexts"]} == {
        "refund": "pass",
        "help": "inconclusive",
    }


def test_a_change_that_the_model_cannot_see_fails_with_no_rerun(shop):
    shop.change("no-log")
    gate = shop.play(*ROWS, status=1)
    assert failing(gate) == {("removed", "log", "refund"), ("removed", "log", "help")}
    assert (counts(gate, "live", "exact_runs"), shop.provider.requests) == ((0, 2), [])


def test_a_reworded_prompt_is_a_diff_in_every_report_and_no_step_is_removed(shop):
    shop.change("reword")
    reports = ["--html", "a.html", "--markdown", "a.md", "--junit", "a.xml"]
    gate = shop.play(*ROWS, *reports, "--db", "new.db", status=3)
    (cause,) = gate["causes"]
    assert (cause["name"], cause["diff"]) == ("system prompt", ["-Be kind.", "+Be brief."])
    assert (sorted(cause["contexts"]), gate["findings"]) == (["help", "refund"], [])
    assert "--on-miss live" in gate["advice"][-1]
    texts = [(shop.folder / name).read_text() for name in reports[1::2]]
    texts.append(
        shop.dprov("gate", "--golden", "baselines", "--candidate", "context:help", "--db", "new.db").stdout
    )
    with closing(SQLiteTraceStore(shop.folder / "new.db")) as store, running(store) as server:
        texts.append(get(server, f"/run?id={store.list_runs()[0].id}").text)
    for text in texts:
        assert "0 played back, 0 live" in text and "+Be brief." in text


@pytest.mark.parametrize(
    ("change", "faults"),
    [
        ("break-get_order", {("failed", "get_order", "refund")}),
        ("alter-get_order no-login", {("removed", "login", "refund"), ("removed", "login", "help")}),
    ],
)
def test_a_fault_before_the_miss_is_a_regression(shop, change, faults):
    shop.change(change)
    gate = shop.play(*ROWS, status=1)
    assert (failing(gate), gate["causes"][0]["name"]) == (faults, "result of get_order")


def test_a_rule_fails_a_run_that_was_cut_off_only_for_what_came_before(shop):
    rules = [("forbidden_step", "step", "get_order"), ("tool_drop", "required_step", "log")]
    text = "".join(f'[[rules]]\ntype = "{kind}"\n{key} = "{step}"\n' for kind, key, step in rules)
    (shop.folder / "dprov.toml").write_text(text)
    shop.change("alter-get_order")
    gate = shop.play(*ROWS, "--case", "refund", status=1)
    assert [each["step"] for each in gate["findings"] if each["fails"]] == ["get_order"]


@pytest.mark.parametrize("options", [ROWS, []])
def test_only_the_case_that_a_change_reaches_goes_live_and_accept_refreshes_it(shop, options):
    shop.change("alter-get_order")
    gate = shop.play(*options, "--on-miss", "live")
    assert counts(gate, "played", "live", "exact_runs") == (3, 2, 1)
    assert {body["messages"][1]["content"] for *_, body in shop.provider.requests} == {CASES["refund"]}
    before = shop.tapes()
    shop.play(*options, "--accept")
    assert [name for name, text in shop.tapes().items() if text != before[name]] == ["refund"]
    assert counts(shop.play(*options), "live", "exact_runs") == (0, 2)


@pytest.mark.parametrize("options", [["--playback", "tapes"], []])
def test_accept_learns_no_fallback_while_the_provider_refuses(shop, options):
    def files():
        return shop.tapes(), [path.read_text() for path in sorted(shop.folder.glob("baselines/*"))]

    before = files()
    shop.change("reword", "cope")
    shop.provider.script += [(429, {})] * 50
    accept = ["run", "--golden", "baselines", *options, *ROWS, "--case", "help", "--accept", "--max-reruns=0"]
    done = shop.dprov(*accept, "--repeat=2", *AGENT)
    assert (done.returncode, files()) == (3, before) and "429" in done.stdout + done.stderr, done


def test_an_update_that_stops_early_keeps_recordings_and_baselines_together(shop):
    for name in ("tapes", "baselines"):
        shutil.rmtree(shop.folder / name)
    (shop.folder / "test_shop.py").write_text(STOPPING_TESTS)
    shop.change("cope")
    shop.provider.script += [(200, {"choices": [{"message": {}}]}), (401, {})]
    status, text = shop.pytest("--dprov-update", "--dprov-record", "--dprov-repeat=1", "-x")
    assert status == 1 and "the provider answered 401" in text, text
    for name in ("tapes", "baselines"):
        assert ["test_first" in path.name for path in (shop.folder / name).iterdir()] == [True]


def test_reruns_of_a_suspect_are_live(shop):
    shop.change("alter-search", "no-log")
    gate = shop.play(*ROWS, "--case", "help", "--on-miss", "live", "--max-reruns", "1", status=3)
    assert counts(gate, "played", "live") == (1, 3)


def test_calls_that_bypass_the_proxy_are_told_and_unused_recordings_too(shop):
    shop.change("bypass")
    (shop.folder / "tapes/old.recording.json").write_text(shop.tapes()["help"].replace('"help"', '"old"'))
    done = shop.dprov(*PLAY, *AGENT)
    assert "5 more did not pass through the proxy" in done.stdout and "runs exact" not in done.stdout
    assert "5 recorded calls went unused" in done.stdout and "old.recording.json" in done.stderr


def test_recording_nothing_is_told(shop):
    shop.change("bypass")
    done = shop.dprov("run", "--record", "none", *AGENT)
    assert "no recording was written" in done.stderr and not (shop.folder / "none").exists()


def test_a_damaged_recording_is_exit_2(shop):
    (shop.folder / "tapes/help.recording.json").write_text("{")
    done = shop.dprov(*PLAY, *AGENT)
    for status, text in ((done.returncode, done.stderr), shop.pytest("--dprov-playback")):
        assert status == 2 and "help.recording.json" in text and "Traceback" not in text


def test_a_red_run_is_reproduced_from_its_recording(shop):
    shop.change("break-refund")
    red = shop.dprov("run", "--golden", "baselines", "--record", "red", "--json", *AGENT)
    shop.provider.requests.clear()
    again = answer(shop.dprov("run", "--golden", "baselines", "--playback", "red", "--json", *AGENT), 1)
    assert failing(again) == failing(json.loads(red.stdout)) == {("failed", "refund", "refund")}
    assert shop.provider.requests == []


def test_git_bisect_finds_the_commit_and_skips_a_miss(shop):
    def git(*words):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return execute(["git", *identity, *words], shop.folder, **shop.variables).stdout

    git("init")
    for number, change in enumerate(["", "reword", "nothing", "no-log", "no-log nothing"]):
        shop.change(change)
        git("add", "change")
        git("commit", "-m", f"step {number}")
    git("bisect", "start", "HEAD", "HEAD~4")
    script = shlex.join(["dprov", *PLAY, *AGENT]) + "; s=$?; [ $s -le 1 ] || s=125; exit $s"
    assert "step 3" in git("bisect", "run", "sh", "-c", script).partition("is the first")[2]
    assert shop.provider.requests == []


def test_pytest_records_and_plays_back_under_xdist(shop):
    for name in ("tapes", "baselines"):
        shutil.rmtree(shop.folder / name)
    (shop.folder / "test_shop.py").write_text(TESTS)
    (shop.folder / "conftest.py").write_text("import shop_agent")
    workers = ["-pxdist.plugin", "-n2"]
    status, text = shop.pytest("--dprov-update", "--dprov-record", "--dprov-repeat=2", *workers)
    assert status == 0 and "0 played back, 10 live" in text, text
    shop.change("alter-get_order")
    status, text = shop.pytest("--dprov-playback", *workers)
    assert "3 played back, 0 live; 1 run exact" in text, text
    assert "1 failed, 1 passed" in text and "INCONCLUSIVE" in text and "+other" in text, text
    assert len(shop.provider.requests) == 10
    status, text = shop.pytest("--dprov-playback", "--dprov-on-miss", "live")
    assert status == 0 and "3 played back, 2 live" in text, text
    shop.change("no-log")
    status, text = shop.pytest("--dprov-playback", "--dprov-max-reruns=0")
    assert "2 failed" in text and "log is gone" in text and len(shop.provider.requests) == 12, text
