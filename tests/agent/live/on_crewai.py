import json

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

from dprov_otel.integrations.crewai import register
from tests.agent.live.check import CALLS, check, search, verify


def answer(*, verifies):
    replies = [
        f"Thought: I need a tool.\nAction: {name}\nAction Input: {json.dumps(arguments)}"
        for name, arguments in CALLS[: 1 + verifies]
    ]
    replies.append("Thought: I know.\nFinal Answer: Five days.")

    class ScriptedModel(BaseLLM):
        def call(self, messages, *args, **kwargs):
            return replies.pop(0)

        def supports_function_calling(self):
            return False

    tools = [tool("search")(search), tool("verify")(verify)]
    agent = Agent(role="support", goal="Help", backstory="", llm=ScriptedModel(model="scripted"), tools=tools)
    task = Task(description="How long do refunds take?", expected_output="A duration", agent=agent)
    Crew(agents=[agent], tasks=[task], tracing=False).kickoff()


check(register, answer, roles=["agent"])
