"""What reports take from recordings, and what they must leave out."""

import json

import pytest

from dprov_analyzer.gate.judge import judge
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.playback import MARK, Mark, Miss
from dprov_analyzer.settings import Settings
from dprov_otel.privacy import Privacy, set_privacy
from tests.cli import invoke, saved
from tests.recording.client import post
from tests.spans import agent, llm, spans_of, tool

KEY = "sk-proj-" + "A1b2" * 10
PRIVATE = {"email": "jane.roe@example.com", "password": "Zq81xW" + "0a" * 40, "note": "SSN 123-45-6789"}


@pytest.fixture
def private_policy():
    set_privacy(Privacy(keys=["email"], patterns=[r"\d{3}-\d\d-\d{4}"]))
    yield
    set_privacy(None)


@pytest.mark.usefixtures("private_policy", "in_empty_folder")
def test_no_report_holds_a_secret_from_another_sdks_spans(tmp_path):
    def run(context, arguments, error=None):
        said = {"dprov.run.input": f"Use {KEY}", "dprov.run.answer": f"Done {error}"}
        steps = tool("send_mail", arguments, result=arguments), tool("refund", error=error)
        return spans_of(agent("a", *steps, attributes=said), context=context)

    before = {"email": "joe.doe@example.com", "password": "Yp72vU9999", "note": "none"}
    saved(
        tmp_path / "good.json", [span for _ in range(3) for span in (*run("a", before), *run("b", PRIVATE))]
    )
    saved(tmp_path / "bad.json", [*run("a", PRIVATE, f"401 for ?api_key={KEY}"), *run("b", PRIVATE)])
    gate = ["gate", "--golden", "good.json", "--candidate", "bad.json"]
    files = {"--html": "a.html", "--markdown": "a.md", "--junit": "a.xml"}
    texts = [
        invoke(*gate, *(word for pair in files.items() for word in pair)).output,
        invoke(*gate, "--json").output,
    ]
    for text in (*texts, *((tmp_path / name).read_text() for name in files.values())):
        assert "refund" in text and "REDACTED" in text
        assert not [part for part in ("A1b2", "example.com", "Zq81", "Yp72", "45-6789") if part in text]


def test_two_changes_to_one_tools_result_are_two_causes():
    def missed(context, change):
        miss = Miss("result of fetch", "result of fetch: not as recorded", (f"+{change}",), change=change)
        return spans_of(agent("a", tool("fetch")), context=context, resource={MARK: Mark(miss=miss).text()})

    runs = build_runs([*missed("a", ""), *missed("b", "Forbidden"), *missed("c", "")])
    causes = judge([], runs, Settings()).causes
    assert sorted(sorted(cause.contexts) for cause in causes) == [["a", "c"], ["b"]]


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize(("recorded", "is_quoted"), [("Be kind.", True), ("Be stale.", False)])
def test_the_goldens_prompt_and_answer_are_quoted_from_their_recording(tapes, tmp_path, recorded, is_quoted):
    def messages(prompt):
        return [{"role": "system", "content": prompt}, {"role": "user", "content": "Where?"}]

    def run(prompt, answer):
        model = llm(attributes={"gen_ai.input.messages": json.dumps(messages(prompt))})
        return spans_of(agent("a", model, attributes={"dprov.run.answer": answer}), context="case")

    goldens = [span for _ in range(3) for span in run("Be kind.", "It costs 125 euros, sadly.")]
    with tapes.traffic(record=tapes.folder) as traffic:
        with tapes.execution(traffic, "case") as execution:
            post({"messages": messages(recorded)})
            traffic.marked(execution, goldens, build_runs(goldens)[:1])
        traffic.save()
    invoke("baseline", saved(tmp_path / "good.json", goldens), "--out", "baselines")
    candidate = saved(tmp_path / "bad.json", run("Be brief.", "It costs 999 euros."))
    text = invoke("gate", "--golden", "baselines", "--candidate", candidate).output
    assert "system prompt" in text and ("-Be kind." in text, "sadly" in text) == (is_quoted, is_quoted), text
