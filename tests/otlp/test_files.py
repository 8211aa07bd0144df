import gzip
import json
import os
import threading
import tracemalloc

import pytest
import zstandard

from dprov_analyzer.errors import InputError, LimitError
from dprov_analyzer.otlp import limits
from dprov_analyzer.otlp.encode import encode_json, encode_protobuf
from dprov_analyzer.otlp.files import read_batches, read_spans, trace_files
from dprov_analyzer.otlp.span import Event, Link, Resource, Scope, Span
from dprov_analyzer.runs.build import build_runs
from tests.otlp.samples import BASELINE, EDGE_CASES, TRACE, plain_span

SPANS = read_spans(BASELINE)
HALVES = SPANS[:4], SPANS[4:]
FIRST, SECOND = map(encode_json, HALVES)
LINES = FIRST + b"\n" + SECOND + b"\n"
EXPECTED = json.loads((EDGE_CASES / "expected.json").read_text())


def prefixed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def pretty(data):
    return json.dumps(json.loads(data), indent=2).encode()


TEXT_FORMS = {
    "lines": LINES,
    "no final newline": LINES.strip(),
    "blank lines": b"\n\n" + LINES.replace(b"\n", b"\n \n\n"),
    "other signals": b'{"resourceLogs":[{}]}\n' + LINES + b'{"resourceMetrics":[]}\n{}\n',
    "pretty": pretty(FIRST) + b"\n" + pretty(SECOND),
    "unindented": json.dumps(json.loads(encode_json(SPANS)), indent=0).encode(),
    "joined": FIRST + SECOND,
    "joined with their BOMs": FIRST + "\n\ufeff".encode() + SECOND,
    "array": pretty(b"[%s,%s]" % (FIRST, SECOND)),
    "jaeger v3": b'{"result":%s}\n{"result":%s}\n' % (FIRST, SECOND),
    "tempo v2": b'{"trace":%s,"metrics":{}}' % encode_json(SPANS),
    "tempo v1": encode_json(SPANS)
    .replace(b'"resourceSpans"', b'"batches"')
    .replace(b'"scopeSpans"', b'"instrumentationLibrarySpans"')
    .replace(b'"scope"', b'"instrumentationLibrary"'),
}
BINARY_FORMS = {
    "protobuf": encode_protobuf(SPANS),
    "protobuf, joined": b"".join(map(encode_protobuf, HALVES)),
    "collector proto": prefixed(map(encode_protobuf, HALVES)),
    "collector proto, zstd": prefixed(zstandard.compress(encode_protobuf(half)) for half in HALVES),
    "collector json, zstd": prefixed(map(zstandard.compress, (FIRST, SECOND))),
}
FORMS = TEXT_FORMS | BINARY_FORMS


@pytest.fixture
def saved(tmp_path):
    def save(data, name="traces"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_every_form_gives_the_same_spans(saved, form, pack):
    (batch,) = read_batches(saved(pack(FORMS[form])))
    assert (batch.spans, batch.rejected) == (SPANS, 0)


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_as_windows_saves_it(saved, form, encoding):
    text = "\ufeff" + TEXT_FORMS[form].decode().replace("\n", "\r\n")
    assert read_spans(saved(text.encode(encoding))) == SPANS


def test_protobuf_that_starts_like_text(saved):
    sized = (encode_protobuf([plain_span(name="n" * size)]) for size in range(120))
    assert len(read_spans(saved(next(data for data in sized if data.startswith(b"\n{"))))) == 1


def test_a_document_larger_than_one_read(saved):
    assert read_spans(saved(pretty(encode_json(SPANS * 40)) + b"\n" + LINES)) == SPANS * 41


@pytest.mark.parametrize("name", EXPECTED)
def test_edge_cases_read_as_expected(name):
    (run,) = build_runs(read_spans(EDGE_CASES / name))
    assert sorted(step.name for step in run.steps if step.role == "tool") == sorted(EXPECTED[name]["tools"])
    assert run.input_tokens == EXPECTED[name]["input_tokens"]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("kagent_helm.jaeger.json", 96),
        ("kagent_helm_2.jaeger.json", 72),
        ("kagent.tempo.json", 86),
        ("prism_rag.otlp.json", 18),
        ("prism_smolagents.otlp.json", 8),
        ("proto_example.otlp.json", 1),
    ],
)
def test_other_peoples_exports_are_read_whole(shared, name, count):
    (batch,) = read_batches(shared / "traces" / "public" / name)
    assert (len(batch.spans), batch.rejected) == (count, 0)


def test_each_frameworks_json_and_protobuf_agree(shared):
    binaries = sorted((shared / "traces" / "frameworks").glob("*/golden.otlp.pb"))
    assert binaries
    for binary in binaries:
        assert read_spans(binary) == read_spans(binary.with_suffix(".json")), binary


def test_jaeger_is_mapped_back_to_otlp(saved):
    def tags(**typed):
        return [{"key": key, "type": kind, "value": value} for key, (kind, value) in typed.items()]

    marks = {
        "span.kind": ("string", "client"),
        "error": ("bool", True),
        "otel.status_description": ("string", "broke"),
        "otel.scope.name": ("string", "lib"),
    }
    span = {
        "traceID": TRACE.lstrip("0"),
        "spanID": "2",
        "operationName": "call",
        "references": [
            {"refType": "FOLLOWS_FROM", "traceID": "ff", "spanID": "9"},
            {"refType": "CHILD_OF", "traceID": TRACE, "spanID": "1"},
        ],
        "startTime": 1000,
        "duration": 5,
        "tags": tags(**marks, big=("int64", str(2**60)), ratio=("float64", 1), raw=("binary", "/w==")),
        "logs": [{"timestamp": 1002, "fields": tags(event=("string", "exception"), n=("int64", 1))}],
        "processID": "p1",
    }
    trace = {"traceID": TRACE, "spans": [span, {"spanID": "3"}], "processes": {"p1": {"serviceName": "shop"}}}
    (batch,) = read_batches(saved(json.dumps({"data": [trace], "errors": None}).encode()))
    assert batch.spans == [
        Span(
            *(TRACE, f"{2:016x}", f"{1:016x}", "call", 1_000_000, 1_005_000),
            {"big": 2**60, "ratio": 1.0, "raw": b"\xff"},
            *(Resource({"service.name": "shop"}), Scope("lib"), 3, 2, "broke"),
            events=(Event("exception", 1_002_000, {"n": 1}),),
            links=(Link(f"{255:032x}", f"{9:016x}"),),
        )
    ]
    assert batch.problems == ["a span: it has no 'traceID' (line 1)"]


@pytest.mark.parametrize(
    "data", [b"", b"\n \r\n", b"\xef\xbb\xbf", gzip.compress(b"", mtime=0), b"[]", b'{"data": []}']
)
def test_an_empty_file_has_no_spans(saved, data):
    assert list(read_batches(saved(data))) == []


@pytest.mark.parametrize(
    "data",
    [
        *(FIRST + b"\n" + SECOND[:size] for size in (1, 2, 10, 17, 18, 200, -1)),
        FIRST + b"\n" + SECOND[:200] + b"\n",
        BINARY_FORMS["collector proto"][:-9],
        prefixed([FIRST]) + b"\0\0",
        gzip.compress(FIRST + b"\n") + gzip.compress(SECOND)[:-200],
        zstandard.compress(FIRST + b"\n") + zstandard.compress(SECOND)[:-20],
    ],
    ids=len,
)
def test_a_cut_off_end_is_reported_and_the_rest_kept(saved, data):
    (batch,) = read_batches(saved(data))
    assert (batch.spans, batch.rejected) == (HALVES[0], 1)
    assert "cut off" in batch.problems[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"name,calls\nsearch,3\n", "line 1: not JSON: 'name,calls'"),
        (b"\n<html>Sign in</html>", "line 2: not JSON"),
        (b'{"hello": "world"}', "line 1: JSON, but not in a known trace format"),
        (b'{"data": null, "errors": [{"msg": "trace not found"}]}', "not in a known trace format"),
        (FIRST[:-5], "line 1: .*cut off"),
        (FIRST + b"\n" + SECOND[:200] + b"\n" + SECOND, "line 2: damaged JSON"),
        (FIRST + b"\n" + SECOND[:17] + b"\n" + LINES, "line 2: damaged JSON"),
        (FIRST + b"\noops\n" + SECOND, "line 2: not JSON: 'oops'"),
        (b" ]", "line 1: not JSON"),
        (LINES[50:], "line 1: part of a span"),
        (pretty(FIRST).replace(b'"kind":', b'"kind"', 1), r"damaged JSON at line \d\d, column"),
        (BINARY_FORMS["protobuf"][:-9], "cut off"),
        (prefixed([FIRST, b"\n\xff", SECOND]), "message 2: not an OTLP protobuf"),
        (gzip.compress(FIRST)[:300], "cut off"),
        (b"\x1f\x8b" + FIRST, "damaged gzip"),
        (b"PK\x03\x04" + bytes(40), "ZIP archive"),
        (gzip.compress(gzip.compress(gzip.compress(FIRST))), "compressed more than 2"),
        (b'{"resourceSpans":' + b"[" * 100_000, "nested deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(saved, data, cause):
    with pytest.raises(InputError, match=f"traces: .*{cause}"):
        read_spans(saved(data))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.json: No such file"):
        read_spans(tmp_path / "gone.json")


@pytest.mark.parametrize("encode", [encode_json, lambda s: pretty(encode_json(s)), encode_protobuf])
def test_the_limit_holds_for_one_message_and_not_for_the_file(saved, monkeypatch, encode):
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", 100_000)
    assert len(read_spans(saved(LINES * 50))) == 500
    with pytest.raises(LimitError, match="limit of 100,000 bytes"):
        read_spans(saved(gzip.compress(encode(SPANS * 100))))


@pytest.mark.parametrize("form", ["lines", "collector proto"])
def test_memory_does_not_grow_with_the_file(saved, form):
    def peak(copies):
        path, progress = saved(FORMS[form] * copies), []
        tracemalloc.start()
        count = sum(len(batch.spans) for batch in read_batches(path, progress.append))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (count, progress[-1], progress) == (10 * copies, path.stat().st_size, sorted(progress))
        return most

    assert peak(400) < 1.3 * peak(120)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[gzip.compress(LINES)])
    writer.start()
    assert read_spans(pipe) == SPANS
    writer.join()


def test_a_folder_gives_its_trace_files(saved, tmp_path):
    by_name = ["a.JSON", "b/traces-2026-01-02T03-04-05.678.jsonl", "c.pb.gz", "d.jsonl.1", "e.binpb.zst"]
    wanted = [saved(b"", name) for name in by_name]
    wanted += [saved(data, f"f{index}.log") for index, data in enumerate([LINES, *BINARY_FORMS.values()])]
    for name in ("README", "notes.txt", "dprov.toml", "x.tar.gz", "runs.db"):
        saved(b"\nSome words\n", name)
    for name in (".hidden.json", ".git/a.json"):
        saved(LINES, name)
    assert trace_files(tmp_path) == wanted
