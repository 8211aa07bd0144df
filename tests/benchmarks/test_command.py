"""Every row runs, at a size too small for its figures to mean anything."""

import json
import sys

import pytest
from click.testing import CliRunner
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from benchmarks.__main__ import ROWS, main
from benchmarks.figures import Ratio
from benchmarks.rows.tracing import search, search_by_hand
from dprov_otel import traced, traced_run


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc")
@pytest.mark.parametrize("row", ROWS)
def test_a_row_reports_its_figures(row, cache):
    result = CliRunner().invoke(main, [row, "--scale=0.001", "--no-peers", f"--cache={cache}"])
    assert result.exit_code == 0, result.exception
    assert " CPU" in result.output.partition(f"\n{row}\n")[2]


def test_a_ratio_says_whether_it_meets_its_target():
    assert str(Ratio("cost", 6.01, at_most=6)).endswith("MISSED")
    assert str(Ratio("gain", 19.9, at_least=20)).endswith("MISSED")
    assert str(Ratio("cost", 6, at_most=6)).endswith(" met")


def test_the_hand_written_span_has_the_attributes_of_a_traced_one():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    search_by_hand(provider.get_tracer("agent"), "refunds")
    with traced_run(tracer_provider=provider):
        traced(search)("refunds")
    by_hand, decorated, _ = (span.attributes for span in exporter.get_finished_spans())
    assert set(by_hand) == set(decorated)
    assert json.loads(by_hand["dprov.step.arguments"]) == json.loads(decorated["dprov.step.arguments"])
