from contextlib import suppress

from pydantic_ai import Agent, ModelHTTPError
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from dprov_analyzer import InMemoryTraceStore
from dprov_otel import traced_run
from dprov_otel.integrations.pydantic_ai import register
from tests.agent.clients.check import FUNCTIONS, check
from tests.agent.clients.model import MODEL, PROMPT
from tests.agent.clients.values import check_values


def ask(url, question, schema):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url))
    agent = Agent(model, name="support", instructions=PROMPT, tools=FUNCTIONS, output_type=schema or str)
    agent.run_sync(question, model_settings={"temperature": 0.2})


def check_a_turn_whose_first_call_fails():
    def refuse(messages, info):
        raise ModelHTTPError(503, MODEL)

    earlier = [ModelRequest.user_text_prompt("Hello"), ModelResponse([TextPart("Hi.")])]
    with traced_run(store := InMemoryTraceStore()) as traced, suppress(ModelHTTPError):
        Agent(FunctionModel(refuse)).run_sync("Where is A-1?", message_history=earlier)
    run = store.get_run(traced.run_id)
    assert (run.input, run.answer) == ("Where is A-1?", None)


register()
check(ask)
check_values(ask)
check_a_turn_whose_first_call_fails()
