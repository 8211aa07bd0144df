"""The order of steps that a run takes several times."""

import pytest

from dprov_analyzer import judge
from dprov_analyzer.gate.baseline_writing import baseline_text
from tests.baselines.files import gate
from tests.spans import agent, run_of, tool


def run(text):
    """`refund:A` is a call of refund with the id A. `!` fails, and `?` returns an error."""

    def call(word):
        name, _, value = word.rstrip("!?").partition(":")
        result = {"error": "not found"} if word.endswith("?") else None
        return tool(name, {"id": value}, result=result, error="down" if word.endswith("!") else None)

    return run_of(agent("support", *map(call, text.split())))


@pytest.mark.parametrize(
    ("golden", "candidate", "says"),
    [
        ("verify refund:A refund:B", "refund:A verify refund:B", "refund now comes before verify"),
        ("verify:A verify:B refund", "verify:A refund verify:B", "refund now comes before verify"),
        (
            "verify:A refund:A verify:B refund:B",
            "verify:A refund:A refund:B verify:B",
            "refund now comes before verify",
        ),
        ("refund:A refund:A", "refund:B refund:A", "refund gets another id"),
        ("look:A refund look:A", "look:A refund look:B", "look gets another id"),
        ("verify? decline", "decline verify?", "decline now comes before verify"),
        ("look:A look:A look:B", "look:A look:A look:B!", "look now ends in error: down"),
        ("verify look:A", "look:B verify look:A", None),
        ("verify look:A", "look:A verify look:A", None),
        ("verify look:A look:B", "verify look:B look:A", None),
    ],
)
def test_each_call_keeps_its_place_and_an_extra_look_is_free(golden, candidate, says):
    goldens = [run(golden) for _ in range(3)]
    for result in (judge(goldens, [run(candidate)]), gate(baseline_text(goldens), run(candidate))):
        failing = [finding.message for finding in result.findings if finding.fails]
        assert says in failing if says else not failing
