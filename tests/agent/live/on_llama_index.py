import asyncio
import uuid

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.llms.mock import MockFunctionCallingLLM

from dprov_otel.integrations.llama_index import register
from tests.agent.live.check import CALLS, check, search, verify


def answer(*, verifies):
    blocks = [
        ToolCallBlock(tool_call_id=uuid.uuid4().hex, tool_name=name, tool_kwargs=arguments)
        for name, arguments in CALLS[: 1 + verifies]
    ]
    replies = [ChatMessage(role="assistant", blocks=[block]) for block in blocks]
    replies.append(ChatMessage(role="assistant", content="Five days."))
    model = MockFunctionCallingLLM(response_generator=lambda *_, **__: replies.pop(0), is_chat_model=True)

    async def main():
        await FunctionAgent(name="support", llm=model, tools=[search, verify]).run(
            "How long do refunds take?"
        )

    asyncio.run(main())


check(register, answer, roles=["llm"])
