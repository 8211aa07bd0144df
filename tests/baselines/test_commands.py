"""`dprov baseline` and `dprov stability`."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.baselines.files import edited
from tests.cli import invoke, saved
from tests.spans import agent, llm, spans_of, tool

pytestmark = pytest.mark.usefixtures("in_empty_folder")

FILE = Path("baselines/refund.toml")


def recorded(*runs, context="refund", name="runs.json"):
    """Each run is the names of its tools, or a list of calls."""
    calls = (map(tool, each.split()) if isinstance(each, str) else each for each in runs)
    return saved(
        Path(name), [s for each in calls for s in spans_of(agent("support", *each), context=context)]
    )


def write(*runs, options=(), **where):
    return invoke("baseline", recorded(*runs, **where), "--out", "baselines", *options)


def gate(*runs):
    return invoke("gate", "--golden", "baselines", "--candidate", recorded(*runs)).exit_code


def test_from_runs_to_a_verdict_with_no_store():
    assert write("verify refund", "verify refund").output == f"created   {FILE} (refund, 2 goldens)\n"
    assert (gate("verify refund"), gate("refund")) == (0, 1)
    assert not Path(".dprov").exists()


def test_the_same_behaviour_gives_the_same_bytes():
    runs = ["verify refund", "verify think refund", "think verify refund"]
    write(*runs)
    first = FILE.read_bytes()
    assert write(*runs).output.startswith("unchanged")
    FILE.unlink()
    write(*reversed(runs))
    assert FILE.read_bytes() == first


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_update_keeps_edits_and_comments_and_shows_the_change(newline):
    write("search verify refund")
    text = edited(FILE.read_text(), "search", "required = true", "required = false  # cached at times")
    text = text.replace("[steps.refund]", "# Money leaves here.\n[steps.refund]")
    text = edited(text, "verify", "count = [1, 1]", "count = [1, 1]  # about a step that will go")
    FILE.write_text(text + "# The end.\n", newline=newline)

    done = write("search check refund")
    assert '+  "  check",' in done.output and '-  "  verify",' in done.output
    text = FILE.read_text()
    assert "required = false  # cached at times" in text and "# Money leaves here.\n[steps.refund]" in text
    assert "# about a step that will go" in text and "# The end." in text
    assert (gate("check refund"), gate("search refund")) == (0, 1)
    assert write("search check refund").output.startswith("unchanged")


def test_an_edit_outlives_goldens_that_agree_with_it():
    write("search refund")
    FILE.write_text(edited(FILE.read_text(), "search", "required = true", "required = false"))
    write("search refund", "refund")
    write("search refund")
    assert gate("refund") == 0


def test_a_dry_run_writes_nothing_and_other_files_are_left():
    write("search", context="other")
    done = write("refund", options=["--dry-run", "--json"])
    assert json.loads(done.stdout) == {
        "baselines": [{"context": "refund", "path": str(FILE), "goldens": 1, "status": "created"}],
        "untouched": [str(Path("baselines/other.toml"))],
    }
    assert not FILE.exists()


def test_fewer_goldens_than_before_get_a_warning():
    write("refund", "refund", "think refund")
    assert "learned from 3 goldens, and now from 1" in write("refund").stderr


def test_unrelated_goldens_are_refused():
    done = write("refund", "weather")
    assert done.exit_code == 2 and "dprov.context.id" in done.stderr and not FILE.exists()
    assert invoke("gate", "--golden", "runs.json", "--candidate", "runs.json").exit_code == 2
    assert write("refund", "weather", options=["--force"]).exit_code == 0


def test_an_incomplete_golden_is_refused():
    spans = spans_of(agent("support", tool("verify"), tool("refund")))[:-1]
    done = invoke("baseline", saved(Path("runs.json"), spans), "--out", "baselines")
    assert done.exit_code == 2 and "--allow-incomplete" in done.stderr


def test_a_broken_file_is_not_overwritten():
    write("refund")
    FILE.write_text(broken := FILE.read_text() + "oops\n")
    assert write("verify refund").exit_code == 2
    assert FILE.read_text() == broken


def test_stability_shows_what_varies_in_runs_and_in_their_baseline():
    write("verify refund", "verify refund", "verify think refund")
    for ref in ("runs.json", "baselines"):
        out = invoke("stability", ref).output
        assert "refund: noisy, 3 goldens on 2 paths" in out
        assert "fail each other in 4 of 6 pairs; 1 would fail" in out and "think: in 1 of 3 runs" in out


@pytest.mark.parametrize(
    ("runs", "suggested"),
    [
        (["verify refund", "verify think refund"], {"think": {"priority": "structural"}}),
        (
            [[tool("find", {"amount": 1, "request": number})] for number in range(3)],
            {"find": {"ignore_arguments": ["request"]}},
        ),
        (
            [[tool(name, {"id": 1}), tool("refund")] for name in ("find", "lookup")],
            {"find": {"aliases": ["lookup"]}},
        ),
    ],
)
def test_the_suggested_settings_quiet_the_goldens(runs, suggested):
    file = recorded(*runs)
    assert json.loads(invoke("stability", file, "--json").stdout)["suggestions"] == suggested
    out = invoke("stability", file).output
    Path("dprov.toml").write_text(out[out.index("[steps.") :])
    after = json.loads(invoke("stability", file, "--json").stdout)
    assert (after["contexts"][0]["failing_pairs"], after["suggestions"]) == (0, {})


def test_nothing_is_suggested_for_a_step_that_changes_state():
    file = recorded("verify", *([tool("verify"), tool("refund", {"amount": each})] for each in (1, 2)))
    assert json.loads(invoke("stability", file, "--json").stdout)["suggestions"] == {}


def test_stability_of_nothing_is_inconclusive():
    assert invoke("stability", recorded()).exit_code == 3


@pytest.mark.parametrize(
    ("patterns", "picked"),
    [(["t[ab]"], ["t[ab]"]), (["t?"], ["t*", "ta"]), (["t*"], ["t*"]), (["ta", "x*"], ["ta", "xy"])],
)
def test_case_picks_contexts_by_name_or_else_by_pattern(patterns, picked):
    for number, context in enumerate(["t[ab]", "ta", "t*", "xy"]):
        recorded("verify", context=context, name=f"runs/{number}.json")
    options = [f"--case={each}" for each in patterns]
    done = invoke("baseline", "runs", "--out", "baselines", "--json", *options)
    assert [each["context"] for each in json.loads(done.stdout)["baselines"]] == picked


def test_a_case_that_matches_nothing_writes_nothing():
    done = write("verify", options=["--case", "refund", "--case", "refunds"])
    assert (done.exit_code, FILE.exists()) == (2, False)
    assert "'refunds' matches no test case" in done.stderr


def labelled(*invocations):
    """Each invocation is the runs of one `dprov run`, the oldest first."""
    spans = [
        span
        for number, runs in enumerate(invocations)
        for names in runs
        for span in spans_of(
            agent("support", *map(tool, names.split())),
            context="refund",
            label="main",
            resource={"dprov.invocation.id": f"invocation {number}"},
        )
    ]
    assert invoke("import", saved(Path("labelled.json"), spans)).exit_code == 0
    return "label:main"


def test_runs_from_before_a_change_are_left_out_and_counted():
    done = invoke("baseline", labelled(["refund"] * 3, ["verify refund"] * 3), "--out", "baselines")
    assert "3 goldens" in done.stdout and "3 of the 6 runs" in done.stderr
    assert gate("refund") == 1


def test_earlier_runs_that_agree_are_goldens_too():
    done = invoke("baseline", labelled(["verify refund"] * 3, ["verify refund"] * 2), "--out", "baselines")
    assert "5 goldens" in done.stdout and not done.stderr


def test_fewer_goldens_from_dprov_run_need_force():
    write(*["refund"] * 5)
    before, fewer = FILE.read_text(), labelled(["verify refund"] * 2)
    done = invoke("baseline", fewer, "--out", "baselines")
    assert (done.exit_code, "--force" in done.stderr, FILE.read_text()) == (2, True, before)
    assert "2 goldens" in invoke("baseline", fewer, "--out", "baselines", "--force").stdout


@pytest.mark.parametrize(("tokens", "status"), [(1040, "unchanged"), (2000, "updated")])
def test_time_and_a_few_tokens_do_not_change_a_file(tokens, status):
    write([llm(tokens=(1000, 0)), tool("refund")])
    (*steps, root) = spans_of(agent("support", llm(tokens=(tokens, 0)), tool("refund")), context="refund")
    slow = saved(Path("slow.json"), [*steps, replace(root, end_ns=root.end_ns + 30 * 10**9)])
    assert invoke("baseline", slow, "--out", "baselines").stdout.startswith(status)


def test_stability_lists_what_is_unchecked_with_effects_first():
    runs = [[tool("find", {"query": f"try {n} again"}), tool("refund", {"amount": n})] for n in range(3)]
    out = invoke("stability", recorded(*runs)).stdout
    assert (
        0 < out.index("amount of refund, an effect (in refund): ") < out.index("query of find (in refund): ")
    )


def test_a_new_require_arguments_asks_for_the_baselines_to_be_written_again():
    def asking(query):
        return [tool("find", {"query": query})]

    write(*map(asking, ["look for the red one", "look for a blue one", "try green"]))
    Path("dprov.toml").write_text('[steps.find]\nrequire_arguments = ["query"]')
    done = invoke("gate", "--golden", "baselines", "--candidate", recorded(asking("try green")))
    assert done.exit_code == 3 and "again" in done.stdout and "content capture" not in done.stdout
