from functools import partial

from dprov_otel.integrations.openai_agents import register
from examples.openai_agents_agent import answer
from tests.agent.live.check import check

check(partial(register, exclusive=True), answer)
