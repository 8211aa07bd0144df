"""The OpenAI Agents SDK's `group_id` joins turns into a conversation."""

import sys

from tests.pipeline.programs import answer
from tests.pipeline.suites import run_cases, write_cases

AGENT = """
import agents, dprov_otel
from dprov_otel.integrations.openai_agents import register

dprov_otel.configure()
register(exclusive=True)
for tool in ("search", "refund"):
    with agents.trace("support", group_id="thread-1"), agents.agent_span("support"):
        with agents.function_span(tool):
            pass
"""


def test_turns_of_one_group_are_one_case(tmp_path):
    write_cases(tmp_path, a="")
    runs = answer(run_cases(tmp_path, "--json", command=[sys.executable, "-c", AGENT]))["runs"]
    assert [(run["context"], run["session"]) for run in runs] == [("a", "thread-1")] * 2
