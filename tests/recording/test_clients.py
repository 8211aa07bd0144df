"""Real clients get from a recording what they got from the provider."""

import asyncio
import os
from contextlib import closing
from pathlib import Path

import pytest

from dprov_analyzer.recording.execution import Execution
from dprov_analyzer.recording.proxy import Proxy
from dprov_analyzer.recording.routes import Route
from dprov_analyzer.recording.upstream import Upstream
from tests.pipeline.programs import execute, tool

KEY = "a-key-of-no-known-shape"
HI = [{"role": "user", "content": "hi"}]


def with_openai(question):
    from openai import OpenAI

    messages = [{"role": "user", "content": question}]
    with OpenAI(api_key=KEY) as client:
        stream = client.chat.completions.create(model="mock", messages=messages, stream=True)
        return [
            "".join(each.choices[0].delta.content or "" for each in stream),
            client.chat.completions.create(model="mock", messages=messages).choices[0].message.content,
            client.responses.create(model="mock", input=question).output_text,
            list(client.responses.create(model="mock", input=question, stream=True))[0].delta,  # noqa: RUF015
            client.embeddings.create(model="mock", input=question).data[0].embedding,
        ]


def with_anthropic(question):
    from anthropic import Anthropic

    request = {"model": "mock", "max_tokens": 9, "messages": [{"role": "user", "content": question}]}
    with Anthropic(api_key=KEY) as client, client.messages.stream(**request) as stream:
        return [stream.get_final_text(), client.messages.create(**request).content[0].text]


def with_google(question):
    from google.genai import Client

    with Client(api_key=KEY, vertexai=False) as client:
        whole = client.models.generate_content(model="mock", contents=question).text
        return [
            whole,
            *(each.text for each in client.models.generate_content_stream(model="mock", contents=question)),
        ]


def lookup() -> str:
    """Look it up."""
    return "found"


def with_langgraph(question):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    graph = create_agent(ChatOpenAI(model="mock", api_key=KEY), [lookup])
    return [each.content for each in graph.invoke({"messages": [("user", f"lookup {question}")]})["messages"]]


def with_pydantic_ai(question):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def ask():
        model = OpenAIChatModel("mock", provider=OpenAIProvider(api_key=KEY))
        async with Agent(model, tools=[lookup]) as agent:
            return [(await agent.run(f"lookup {question}")).output]

    return asyncio.run(ask())


@pytest.mark.parametrize("ask", [with_openai, with_anthropic, with_google, with_langgraph, with_pydantic_ai])
def test_a_client_is_played_back_and_does_not_retry_a_miss(ask, tapes, provider):
    with tapes.record():
        live = ask("hi")
    made = len(provider.requests)
    assert "Grüße" in str(live) and KEY in str(provider.requests[0][1]) and KEY not in tapes.text()
    with tapes.play():
        assert ask("hi") == live
    with tapes.play() as execution, pytest.raises(Exception, match="no recording has this request"):
        ask("hello")
    assert (len(provider.requests), len(execution.exchanges())) == (made, 1)
    miss = execution.first_miss()
    assert miss.part == "user message" and [line[-2:] for line in miss.diff] == ["hi", "lo"]


def test_a_javascript_client_is_played_back_with_no_key(tapes, provider, monkeypatch):
    folder = Path(__file__).with_name("javascript")
    if not (folder / "node_modules").exists():
        pytest.skip(".ci/languages installs the client")
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    command = [tool("node", ".ci/languages"), "ask.js"]
    with tapes.record():
        live = execute(command, folder, ANTHROPIC_API_KEY=KEY)
    with tapes.play():
        played = execute(command, folder)
    assert played.stdout == live.stdout == "Grüße z\nGrüße zz\n", live.stderr + played.stderr
    assert len(provider.requests) == 2


def test_langchain_keeps_its_streamed_usage_and_other_clients_get_no_empty_chunk(provider, monkeypatch):
    from langchain_openai import ChatOpenAI
    from openai import OpenAI

    # The mock stands in for the default address.
    route = Route("OPENAI_BASE_URL", "openai", f"{provider.url}/v1", is_default=True)
    with (
        closing(Upstream({})) as upstream,
        closing(Proxy([route], Execution("a", None, upstream, False).answer)) as proxy,
    ):
        monkeypatch.setenv("OPENAI_BASE_URL", proxy.variables()["OPENAI_BASE_URL"])
        monkeypatch.setenv("OPENAI_API_BASE", os.environ["OPENAI_BASE_URL"])
        chunks = list(ChatOpenAI(model="mock", api_key=KEY).stream("hi"))
        with OpenAI(api_key=KEY) as client:
            raw = list(client.chat.completions.create(model="mock", messages=HI, stream=True))
    assert sum(chunks[1:], chunks[0]).usage_metadata["total_tokens"] == 10
    assert [each.choices[0].finish_reason for each in raw] == [None, None, "stop"]
