"""Langfuse's and MLflow's exports give the runs that their spans give."""

import json
from pathlib import Path

import pytest

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp.files import read_spans
from dprov_analyzer.runs.build import build_runs
from tests.cli import invoke
from tests.otlp.platforms import langfuse_trace, mlflow_trace

DATA = Path(__file__).parents[1] / "data"
GOLDENS = {path.parent.name: path for path in sorted(DATA.glob("f*/*/golden.otlp.json.gz"))}
FRAMEWORKS = [name for name, path in GOLDENS.items() if path.parts[-3] == "frameworks"]
EXPORTS = [
    (export, name)
    for export, prefix in ((langfuse_trace, "langfuse"), (mlflow_trace, "mlflow"))
    for name in GOLDENS
    if name in FRAMEWORKS or name.startswith(prefix)
]
SPANS = read_spans(GOLDENS["langfuse-langchain"])


def runs_of(tmp_path, *documents):
    (tmp_path / "export.json").write_text("\n".join(map(json.dumps, documents)))
    return build_runs(read_spans(tmp_path / "export.json"))


def essence(run):
    calls = [
        (step.name, step.status, step.arguments, step.result) for step in run.steps if step.role == "tool"
    ]
    models = [step.name for step in run.steps if step.role == "llm"]
    return calls, models, run.input, run.answer, run.tokens, run.complete


@pytest.mark.parametrize(("export", "name"), EXPORTS)
def test_an_export_keeps_the_calls_input_answer_and_usage(tmp_path, export, name):
    spans = read_spans(GOLDENS[name])
    assert list(map(essence, runs_of(tmp_path, export(spans)))) == list(map(essence, build_runs(spans)))


def as_downloaded(trace):
    def with_text(item):
        return item | {key: json.dumps(item[key]) for key in ("input", "output", "metadata")}

    return {
        "trace": trace | {"observations": []},
        "observations": list(map(with_text, trace["observations"])),
    }


def without_root(trace):
    """As the SDKs wrote it before they were built on OpenTelemetry."""
    first = trace["observations"][0]
    beside = {"id": "log", "traceId": first["traceId"], "type": "SPAN", "parentObservationId": None}
    return [
        item | {key: item[key] and f"old-{item[key]}" for key in ("id", "parentObservationId")}
        for item in [
            *trace["observations"],
            beside | dict.fromkeys(("startTime", "endTime"), first["endTime"]),
        ]
    ]


@pytest.mark.parametrize(
    "layout",
    [
        lambda trace: [as_downloaded(trace)],
        lambda trace: [{"data": trace["observations"], "meta": {"page": 1}}],
        lambda trace: trace["observations"],
        lambda trace: [trace | {"observations": without_root(trace)}],
        without_root,
    ],
)
def test_every_layout_of_langfuse_is_one_run(tmp_path, layout):
    (run,) = runs_of(tmp_path, *layout(langfuse_trace(SPANS)))
    assert essence(run) == essence(build_runs(SPANS)[0])


def as_version_2(span):
    ids = {"trace_id": "0x" + span.trace_id, "span_id": "0x" + span.span_id}
    times = {"start_time": span.start_ns, "end_time": span.end_ns}
    parent = span.parent_id and "0x" + span.parent_id
    return {"name": span.name, "context": ids, "parent_id": parent, **times, "attributes": span.attributes}


def test_every_layout_of_mlflow_is_one_run(tmp_path):
    spans = read_spans(GOLDENS["mlflow-langchain"])
    trace = mlflow_trace(spans)
    older = {"info": {"request_id": "1"}, "data": {"spans": list(map(as_version_2, spans))}}
    for document in ({"traces": [trace]}, [{"trace": json.dumps(trace)}], trace["data"], older):
        assert list(map(essence, runs_of(tmp_path, document))) == [essence(build_runs(spans)[0])]


def test_what_is_kept_about_a_whole_trace_reaches_its_run(tmp_path):
    scores = [
        {"name": "good", "value": 1},
        {"name": "tone", "value": 2, "dataType": "CATEGORICAL", "stringValue": "dry"},
    ]
    named = {"dprov.context.id": "refund"}
    metadata = {"mlflow.trace.session": "s", "mlflow.trace.user": "u"}
    feedback = [{"assessment_name": "good", "feedback": {"value": "yes"}}]
    for document in (
        langfuse_trace(SPANS, sessionId="s", userId="u", scores=scores, metadata=named),
        mlflow_trace(
            read_spans(GOLDENS["mlflow-langchain"]), trace_metadata=metadata, assessments=feedback, tags=named
        ),
    ):
        (run,) = runs_of(tmp_path, document)
        assert (run.session, run.user, run.scores, run.context) == ("s", "u", {"good": 1}, "refund")


def test_a_list_of_traces_without_steps_says_what_to_export(tmp_path):
    with pytest.raises(InputError, match="Export the observations"):
        runs_of(tmp_path, {"data": [langfuse_trace(SPANS) | {"observations": ["an id"]}]})
    with pytest.raises(InputError, match="dprov reads OTLP, the exports of Langfuse, MLflow"):
        runs_of(tmp_path, {"runs": [{"run_type": "chain"}]})


def test_an_observation_that_cannot_be_read_costs_no_other(tmp_path):
    trace = langfuse_trace(SPANS)
    trace["observations"][0]["startTime"] = "yesterday"
    (tmp_path / "export.json").write_text(json.dumps(trace))
    result = invoke("import", tmp_path / "export.json", "--db", tmp_path / "runs.db")
    assert result.exit_code == 2 and "1 new run" in result.stdout and "Left out 1 span" in result.stdout


@pytest.mark.parametrize("export", [langfuse_trace, mlflow_trace])
def test_an_export_gates_against_its_own_baseline(tmp_path, export):
    for name in ("golden", "regress-drop-verify"):
        spans = read_spans(GOLDENS["pydantic-ai"].with_name(f"{name}.otlp.json.gz"))
        (tmp_path / f"{name}.json").write_text(json.dumps(export(spans)))
    assert invoke("baseline", tmp_path / "golden.json", "--out", tmp_path / "baselines").exit_code == 0
    for name, code in (("golden", 0), ("regress-drop-verify", 1)):
        result = invoke("gate", "--golden", tmp_path / "baselines", "--candidate", tmp_path / f"{name}.json")
        assert result.exit_code == code, result.output
