import sys

import pytest

import dprov_otel
from dprov_otel.integrations import langchain
from tests.agent.recorded import run_script


def test_the_public_names():
    assert set(dprov_otel.__all__) == {
        *("DProvSpanProcessor", "PriorityBatchSpanProcessor", "TierCounts", "configure"),
        *("traced", "traced_run", "TracedRun", "record_event", "SpanSink", "Priority"),
        *("link", "current_step", "StepRef", "EdgeType", "Privacy", "set_privacy"),
    }
    assert all(getattr(dprov_otel, name).__doc__ for name in dprov_otel.__all__)
    assert not hasattr(dprov_otel, "unheard_of")


def test_imports_load_no_more_than_they_need():
    run_script("""
        import sys
        import dprov_otel.dialects, dprov_otel.vocabulary
        assert "opentelemetry" not in sys.modules
        from dprov_otel import *
        with traced_run():
            record_event("seen")
        assert not {"dprov_analyzer", "grpc", "google.protobuf", "requests"} & set(sys.modules)
    """)


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "openinference.instrumentation.langchain", None)
    with pytest.raises(ImportError, match=r'pip install "dprov-otel\[langchain\]"'):
        langchain.register()
