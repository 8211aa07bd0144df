from typing import TypedDict

from langgraph.graph import START, StateGraph

from dprov_analyzer import InMemoryTraceStore
from dprov_otel import record_event
from dprov_otel.integrations.langchain import register
from examples.langgraph_agent import answer
from tests.agent.live.check import check

check(register, answer)


class State(TypedDict):
    done: bool


def plan(state):
    record_event("plan.chosen")


with register(store := InMemoryTraceStore()):
    StateGraph(State).add_node(plan).add_edge(START, "plan").compile().invoke({"done": False})
(run,) = store.query_runs("has plan")
node, event = run.steps[-2:]
assert (node.name, event.name, event.parent) == ("plan", "plan.chosen", node.seq)
