from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from dprov_otel.integrations.langchain import register
from tests.agent.clients.check import FUNCTIONS, check
from tests.agent.clients.model import MODEL, PROMPT
from tests.agent.clients.values import check_values


def ask(url, question, schema):
    model = ChatOpenAI(model=MODEL, base_url=url, temperature=0.2)
    agent = create_agent(model, FUNCTIONS, system_prompt=PROMPT, response_format=schema, name="support")
    agent.invoke({"messages": [("user", question)]})


register()
check(ask)
check_values(ask)
