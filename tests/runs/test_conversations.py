"""Which runs make one conversation, and how the gate judges it."""

import json

import pytest
from msgspec.structs import replace

from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.gate.result import Verdict
from dprov_analyzer.runs.conversations import conversations, runs_in
from tests.spans import agent, llm, run_of, tool


def turn(tools="", said=(), key="session.id", thread="1", tokens=(100, 10), answer=None, **options):
    """`said` is the first request: the user and the model in turns, and None for a tool's result."""
    roles = ["tool" if text is None else ("user", "assistant")[at % 2] for at, text in enumerate(said)]
    messages = [
        {"role": role, "parts": [{"type": "text", "content": text or "done"}]}
        for role, text in zip(roles, said, strict=True)
    ]
    request = llm(tokens=tokens, attributes={"gen_ai.input.messages": json.dumps(messages)} if said else {})
    own = {key: thread} | ({"dprov.run.answer": json.dumps(answer)} if answer is not None else {})
    return run_of(agent("travel", request, *map(tool, tools.split()), attributes=own), **options)


def talk(*turns, history=True, **options):
    said, runs = [], []
    for number, tools in enumerate(turns):
        said += [f"question {number}", "reply"]
        runs.append(turn(tools, said[:-1] if history else said[-2:-1], **options))
    return runs


def sizes(runs):
    return [len(runs_in(each)) for each in conversations(runs)]


def failing(goldens, candidates):
    result = judge(goldens, candidates)
    assert result.verdict is not Verdict.INCONCLUSIVE, result.doubts
    return {(each.kind, each.step) for each in result.findings if result.fails(each)}


def saved(goldens):
    return [parse_baseline(baseline_text(goldens), "travel.toml")]


@pytest.mark.parametrize(
    "key",
    [
        "session.id",
        "gen_ai.conversation.id",
        "langsmith.metadata.thread_id",
        "traceloop.association.properties.thread_id",
        "ai.telemetry.metadata.sessionId",
    ],
)
def test_each_convention_names_a_thread(key):
    assert sizes(talk("find", "cancel", key=key)) == [2]


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize("turns", [1, 2, 3])
def test_repeats_under_a_hard_coded_thread_id_stay_apart(turns, history):
    runs = [run for _ in range(4) for run in talk(*["find"] * turns, history=history)]
    assert sizes(runs) == [turns] * 4


def test_repeats_stay_apart_though_a_checkpoint_keeps_their_history():
    script = ["a", "reply", "b", "reply"] * 3
    assert sizes([turn("find", script[:end]) for end in range(1, 12, 2)]) == [2, 2, 2]


def test_a_question_that_is_asked_again_does_not_end_a_conversation():
    script = ["balance?", "10", "pay 5", "paid", "balance?"]
    assert sizes([turn("look", script[:end]) for end in (1, 3, 5)]) == [3]


def test_a_resumed_run_is_no_repeat_of_the_question_that_it_still_holds():
    paused, resumed = ["cancel it"], ["cancel it", "calling", None]
    assert sizes([turn("find", said) for said in (paused, resumed, paused, paused, resumed)]) == [2, 1, 2]


def test_reworded_repeats_are_told_by_their_empty_history():
    assert sizes([turn("find", said) for said in (["a"], ["a", "r", "b"], ["c"], ["c", "r", "d"])]) == [2, 2]


def test_without_content_the_steps_and_token_counts_tell():
    assert sizes([turn(tools) for tools in ("find", "cancel", "find", "cancel")]) == [2, 2]
    assert sizes([turn(tools) for tools in ("look find", "find", "find a", "find")]) == [1] * 4
    assert sizes([turn("find", tokens=(size, 10)) for size in (100, 130, 100, 130)]) == [2, 2]


@pytest.mark.parametrize("key", ["dprov.context.id", "dprov.label", "dprov.execution.id"])
def test_firm_boundaries_outrank_any_history(key):
    first = turn("find", ["a"], resource={key: "one"})
    assert sizes([first, turn("cancel", ["a", "reply", "b"], resource={key: "two"})]) == [1, 1]


def test_processes_are_repeats_unless_one_continues_another():
    def by(process, *said):
        return turn("find", said, resource={"service.instance.id": process})

    assert sizes([by("x", "a"), by("y", "a"), by("x", "a", "r", "b"), by("y", "a", "r", "b")]) == [2, 2]
    assert sizes([by("x", "a"), by("y", "a", "r", "b"), by("x", "a", "r", "b", "r", "c")]) == [3]


@pytest.mark.parametrize("keep", [list, saved])
@pytest.mark.parametrize("goldens", [1, 3])
def test_a_conversation_is_judged_whole_and_in_order(keep, goldens):
    known = keep([run for _ in range(goldens) for run in talk("find", "find cancel", "email")])
    assert failing(known, talk("find", "find cancel", "email")) == set()
    assert failing(known, talk("find", "cancel", "email")) == {("removed", "find")}
    assert failing(known, talk("find", "find cancel")) == {("removed", "email"), ("removed", "turn 3")}
    assert ("reordered", "cancel") in failing(known, talk("find", "find", "cancel email"))


def test_a_conversation_with_no_tools_is_still_judged_by_its_model_calls():
    def chain(calls):
        second = agent("travel", *[llm(tokens=(200, 10))] * calls, attributes={"session.id": "1"})
        return [turn(), run_of(second)]

    assert failing(chain(2), chain(2)) == set()
    assert failing(chain(2), chain(1)) == {("removed", "model")}


def test_an_empty_reply_in_any_turn_fails_and_waiting_takes_no_time():
    def replies(first):
        return [turn("find", ["a"], answer=first), turn("cancel", ["a", "r", "b"], answer="Done")]

    assert {step for _, step in failing(replies("Found"), replies(""))} == {"answer"}
    (whole,) = conversations(replies("Found"))
    assert (whole.answer, whole.tokens) == ("Found\n\nDone", 220)
    assert whole.duration_seconds < 1 < (whole.end_ns - whole.start_ns) / 1e9


def test_an_incomplete_turn_makes_the_conversation_inconclusive():
    first, second = talk("find", "cancel")
    damaged = replace(second, complete=False, gaps=("a span is missing",))
    assert judge(talk("find", "cancel"), [first, damaged]).verdict is Verdict.INCONCLUSIVE


def test_a_version_1_baseline_still_judges_run_by_run():
    text = 'version = 1\ncontext = "travel"\n[[paths]]\nruns = 3\nsteps = ["travel [role=agent]", "  find"]\n'
    text += "[steps.find]\nrequired = true\ncount = [1, 1]\n"
    old = [parse_baseline(text, "travel.toml")]
    result = judge(old, talk("find", "find"))
    assert (result.verdict, result.contexts[0].candidate_runs) == (Verdict.PASS, 2)


def threads(*turns, count=1, **options):
    """Conversations with no captured content, each in a thread of its own."""
    return [turn(tools, thread=str(number), **options) for number in range(count) for tools in turns]


@pytest.mark.parametrize("count", [1, 5])
def test_turns_that_begin_alike_are_told_from_repeats_by_their_place(count):
    assert sizes(threads("find", "find verify cancel", count=count)) == [2] * count
    assert sizes(threads("find", "find", "find", count=count)) == [1] * 3 * count


def test_candidates_have_as_many_turns_as_their_goldens_where_the_spans_do_not_tell():
    def split(runs, goldens):
        return [len(runs_in(run)) for run in conversations(runs, like=conversations(goldens))]

    two_turns = threads("find", "find verify")
    assert split(threads("find", "find", "find", "find"), two_turns) == [2, 2]
    assert split(two_turns, [turn("find")]) == [1, 1]
    assert split([turn("find", ["a"]), turn("find", ["a"])], two_turns) == [1, 1]
    forgetful = [turn("find", said) for said in (["a"], ["b"], ["b", "reply", "c"])]
    assert split(forgetful, talk("find", "find", "find")) == [3]


@pytest.mark.parametrize("keep", [list, saved])
@pytest.mark.parametrize("count", [1, 5])
def test_a_step_that_is_dropped_from_a_turn_that_begins_like_the_first_fails(keep, count):
    known = keep(threads("find", "find verify cancel", count=count))
    assert failing(known, threads("find", "find verify cancel")) == set()
    assert failing(known, threads("find", "find cancel")) == {("removed", "verify")}
    assert failing(keep(threads("find", "find verify", count=count)), threads("find", "find")) == {
        ("removed", "verify")
    }


def test_a_turn_that_lost_its_history_is_not_gone():
    forgetful = [
        turn("find", said) for said in (["question 0"], ["question 1"], ["question 1", "reply", "question 2"])
    ]
    assert {kind for kind, _ in failing(talk("find", "find", "find"), forgetful)} == {"request"}
