import pytest

from dprov_analyzer import Verdict, judge
from tests.spans import agent, llm, run_of, span, tool

SHED = span("dprov.shed", attributes={"dprov.shed.diagnostic": 1})


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        pytest.param([llm(), llm()], Verdict.INCONCLUSIVE, id="model calls alone"),
        pytest.param([llm("search"), llm("verify")], Verdict.INCONCLUSIVE, id="requested calls"),
        pytest.param([tool("search"), tool("verify")], Verdict.REGRESSION, id="tool spans"),
    ],
)
def test_a_shed_model_call_excuses_only_the_steps_that_it_would_have_shown(steps, verdict):
    golden = run_of(agent("a", *steps))
    assert judge([golden], [run_of(agent("a", steps[0]))]).verdict is Verdict.REGRESSION
    assert judge([golden], [run_of(agent("a", steps[0], SHED))]).verdict is verdict
    assert (
        judge([golden, run_of(agent("a", *steps))], [run_of(agent("a", steps[0], SHED))]).verdict is verdict
    )
