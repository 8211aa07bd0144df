"""A research agent loses its verification step, and every layer of dprov-otel notices.

    python examples/end_to_end_demo.py

The spans go from the OpenTelemetry SDK through the span processor and over OTLP/gRPC to an analyzer in this
process. The script asserts each result that it prints.
"""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from dprov_analyzer import compare_runs
from dprov_analyzer.compare.findings import Mark, Severity
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.gate.result import Verdict
from dprov_analyzer.query import TraceQueryDSL
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.runs.lineage import explain
from dprov_analyzer.server import Server, ServerOptions
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from dprov_otel import DProvSpanProcessor, link, traced, traced_run

MAIN, PULL_REQUEST = "research-agent · main", "research-agent · PR-42"
RULES = [
    {"type": "tool_drop", "required_step": "verify"},
    {"type": "looping", "step": "search", "max_repeats": 3},
]


@traced(role="plan", engine="Planner")
def plan(question):
    return f"evidence on {question}"


@traced(engine="Retriever")
def search(query):
    return [f"a survey of {query}", f"notes on {query}"]


@traced(engine="Retriever")
def rank(documents):
    return sorted(documents, key=len, reverse=True)


@traced(role="verify", engine="Verifier")
def verify(source):
    return "survey" in source


@traced(role="decide", engine="Planner")
def decide(answer):
    return answer


def agent_on_main(question):
    best = rank(search(plan(question)))[0]
    decide("It depends on the basin" if verify(best) else "Nobody knows")
    link("search", "rank", "derivedFrom")
    link("rank", "verify", "verifiedBy")
    link("verify", "decide", "informed")


def agent_in_pull_request(question):
    query = plan(question)
    for angle in ("", " in bays", " in estuaries", " by latitude", " by depth", " by season"):
        search(query + angle)
    decide("It depends on the basin")


def record(store):
    with Server(store, ServerOptions(grpc="127.0.0.1:0", http=None)) as server:
        provider = TracerProvider()
        provider.add_span_processor(DProvSpanProcessor())
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(server.grpc_url, insecure=True)))
        for context, agent in ((MAIN, agent_on_main), (PULL_REQUEST, agent_in_pull_request)):
            # No store is given, so the spans can only get there over the wire.
            with traced_run(context_id=context, tracer_provider=provider):
                agent("the range of tides")
        provider.shutdown()
    return [
        store.query_runs(TraceQueryDSL().filter_context_id(context))[0] for context in (MAIN, PULL_REQUEST)
    ]


def show_query(store):
    unverified = store.query_runs(TraceQueryDSL().requiring_step("search").missing_step("verify"))
    print("Searched, never verified:", *(run.context for run in unverified))
    assert [run.context for run in unverified] == [PULL_REQUEST]


def show_gate(golden, candidate):
    result = judge([golden], [candidate])
    print(f"\n{gate_text(result)}\n")
    assert (result.verdict, result.severity, result.strength) == (Verdict.REGRESSION, Severity.HIGH, 0.95)
    failing = {(finding.kind, finding.step) for finding in result.findings if result.fails(finding)}
    assert failing == {("removed", "rank"), ("removed", "verify"), ("loop", "search")}


def show_rules(store):
    anomalies = [f"[{finding.rule}] {finding.message}" for finding in store.get_anomalies()]
    print(*anomalies, sep="\n")
    assert anomalies == [
        "[tool_drop:verify] verify is required and never ran",
        "[looping:search] search ran 6 times, against 3 allowed",
    ]


def show_diff(golden, candidate):
    changes = [
        f"{step.name} ({step.engine}) {row.mark.name.lower()} @seq {step.seq}"
        for row in compare_runs(golden, candidate).rows
        if row.mark in (Mark.REMOVED, Mark.ADDED) and (step := row.golden or row.candidate)
    ]
    print("", *changes, sep="\n")
    removed = {"rank (Retriever) removed @seq 2", "verify (Verifier) removed @seq 3"}
    assert set(changes) == removed | {f"search (Retriever) added @seq {seq}" for seq in range(2, 7)}


def show_lineage(golden):
    sources = [edge.source.name for edge in explain(golden, "decide").lineage]
    print("\nOn main, decide rests on:", ", ".join(sources))
    assert sources == ["verify", "rank", "search"]


def main():
    with (
        TemporaryDirectory() as folder,
        closing(SQLiteTraceStore(Path(folder) / "runs.db", rules=RuleSet(parse_rules(RULES)))) as store,
    ):
        golden, candidate = record(store)
        show_query(store)
        show_gate(golden, candidate)
        show_rules(store)
        show_diff(golden, candidate)
        show_lineage(golden)
    print("\nEvery result is as expected.")


if __name__ == "__main__":
    main()
