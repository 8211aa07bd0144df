from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from dprov_otel.integrations.pydantic_ai import register
from tests.agent.live.check import CALLS, check, search, verify


def answer(*, verifies):
    parts = iter([*(ToolCallPart(*call) for call in CALLS[: 1 + verifies]), TextPart("Five days.")])
    model = FunctionModel(lambda messages, info: ModelResponse([next(parts)]))
    Agent(model, name="support", tools=[search, verify]).run_sync("How long do refunds take?")


check(register, answer)
