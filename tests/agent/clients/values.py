"""Any JSON value, returned by a tool and said by the model, is in the run as it was."""

import json
from unittest.mock import patch

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from dprov_analyzer import InMemoryTraceStore
from dprov_analyzer.server.ui.inspector import inspect, select
from dprov_otel import traced_run
from tests.agent.clients import check
from tests.agent.clients.model import ENDINGS, mock_model

# The words of messages and of frameworks' wrappers, which are also those of users' own data.
_KEYS = ("role", "content", "messages", "message", "type", "text", "id", "name", "output", "response", "meta")
_LEAVES = st.sampled_from(["assistant", "user", "text", "Dear Ann", 0.4, 7, True, None])
_LOOKALIKES = st.sampled_from(
    [
        {"role": "assistant", "content": "Dear Ann", "confidence": 0.4},
        {"role": "user", "content": "Hello"},
        {"id": "n-77", "type": "text", "text": "Call Ann"},
    ]
)


def _containers(inner):
    return st.lists(inner, min_size=1, max_size=3) | st.dictionaries(
        st.sampled_from(_KEYS), inner, min_size=1, max_size=3
    )


VALUES = _containers(st.recursive(_LEAVES | _LOOKALIKES, _containers, max_leaves=4)) | _LOOKALIKES
_NOTES = [{"id": "n-77", "type": "text", "text": "Call Ann"}, {"id": "n-78", "type": "text", "text": "Pay"}]


def check_values(ask, examples=15):
    @settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(VALUES)
    @example({"subject": "Hi", "messages": [{"role": "assistant", "content": text} for text in "ab"]})
    @example({"role": "assistant", "content": "Dear Ann", "confidence": 0.4})
    @example({"id": "s-1", "name": "Ann", "response": "yes"})
    @example({"content": [{"row": 1}], "meta": {"page": 1}})
    @example(_NOTES[0])
    @example(_NOTES)
    def holds(value):
        with (
            patch.dict(ENDINGS, {"case-value": (json.dumps(value), "stop")}),
            patch.object(check, "ENTITIES", value),
            traced_run(store := InMemoryTraceStore()) as traced,
        ):
            ask(url, "case-value", None)
        run = store.get_run(traced.run_id)
        assert run.answer == value
        assert [step.result for step in run.steps if step.name == "lookup"] == [value]
        last_call = [step for step in run.steps if step.role == "llm"][-1]
        (reply,) = inspect(run, select(run, last_call.seq, None)).reply
        assert json.loads(reply.text) == value

    with mock_model() as url:
        holds()
