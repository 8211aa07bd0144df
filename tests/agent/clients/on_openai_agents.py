from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
)
from openai import AsyncOpenAI

from dprov_otel.integrations.openai_agents import register
from tests.agent.clients.check import EXPECTED, FUNCTIONS, WITHOUT_FINISH_REASON, check
from tests.agent.clients.model import MODEL, PROMPT
from tests.agent.clients.values import check_values


def asking(api):
    def ask(url, question, schema):
        agent = Agent(
            name="support",
            instructions=PROMPT,
            model=api(MODEL, AsyncOpenAI(base_url=url)),
            model_settings=ModelSettings(temperature=0.2),
            tools=[function_tool(each) for each in FUNCTIONS],
            output_type=schema,
        )
        Runner.run_sync(agent, question)

    return ask


register(exclusive=True)
# On an incomplete response the SDK raises, and records no text.
check(asking(OpenAIResponsesModel), EXPECTED | {"case-cut": (None, "cut_off")})
check(asking(OpenAIChatCompletionsModel), WITHOUT_FINISH_REASON, lists_tools=False)
check_values(asking(OpenAIResponsesModel), examples=5)
check_values(asking(OpenAIChatCompletionsModel), examples=5)
