"""Reading cases files, and `cases()`."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import context, trace

from dprov_otel import cases, record_event, recording, traced, traced_run
from dprov_otel.case_files import read_cases
from dprov_otel.case_files.documents import MAX_FILE_BYTES
from tests.agent.recorded import run_script

ROWS = [{"id": "1", "input": 'a, "b"; c\nd'}, {"id": "2", "input": ""}]
QUOTED = '"a, ""b""; c\nd"'
ALIASES = "- &v0 [x, x]\n" + "".join(f"- &v{n + 1} [*v{n}, *v{n}]\n" for n in range(40))


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in ("DPROV_CASE", "DPROV_CASES", "DPROV_CONTEXTS"):
        monkeypatch.delenv(name, raising=False)
    path = tmp_path / "cases.jsonl"
    path.write_text('{"id": "a"}\n\n{"id": 2}\n{"id": "c"}\n')
    return path


@pytest.fixture
def contexts(sink):
    """Gives the context that each step so far fell in."""

    def found():
        roots = {span.context.trace_id: span for span in sink if span.parent is None}
        return [roots[step.context.trace_id].attributes.get("dprov.context.id") for step in sink.steps()]

    recording.add_standing_sink(sink)
    yield found
    recording.remove_standing_sink(sink)


@pytest.mark.parametrize(
    "text",
    [
        f"id,input\n1,{QUOTED}\n2,",
        f"\ufeffID;Input \n1;{QUOTED}\n;\n\n2;\n".replace("\n", "\r\n"),
        f"id\tinput\n 1 \t{QUOTED}\n2\n",
        f"sep=;\nid;input\n1;{QUOTED}\n2;\n",
        f"Our cases,,\n\nid,input,\n1,{QUOTED},,,\n2\n",
        f"id, input\n1, {QUOTED}\nid, input\n2, \n",
        f",input,id\n0,{QUOTED},1\n1,,2\n",
    ],
)
def test_csv_is_read_as_spreadsheets_and_people_write_it(tmp_path, text):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    assert [case.row for case in read_cases(tmp_path / "cases.csv")] == ROWS


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("c.csv", b'id,input\n1,"a\nb"\n\n,x', 'line 5: the row has no "id"'),
        ("c.csv", b"id\n1\n1", "line 3: the id '1' is already on line 2"),
        ("c.csv", b"id,input\n1,a, b", "line 2: the row has more cells"),
        ("c.csv", b'id,input\n1,"a\n2,b', "line 2: it is not valid CSV"),
        ("c.csv", b"id,input,Input\n1,a,b", "line 1: there are two columns"),
        ("c.csv", b"Where is it?\nAnd when?", "line 1: there is no header"),
        ("c.csv", b"id\ncaf\xe9", "line 2: it is not UTF-8"),
        ("c.csv", b"id,input\n", "it has no test cases"),
        ("c.jsonl", b"", "it has no test cases"),
        ("c.jsonl", b'{"id": 1}\n{"id": "1"}', "line 2: the id '1' is already"),
        ("c.jsonl", b'{"id": true}', "line 1: the id must be text or a number"),
        ("c.jsonl", b'{"id": NaN}', "line 1: NaN is no JSON"),
        ("c.jsonl", b'{"id": 1}\n{"id": ', "line 2: it is not JSON"),
        ("c.json", b'[{"id": 1},\n{"id": 1}]', "line 2: the id '1' is already on line 1"),
        ("c.json", b'[{"id": 1},\n{"id" 2}]', "line 2: it is not JSON"),
        ("c.json", b'{"examples": [{"id": 1}, {"id": 2}]}', "these are no test cases that dprov reads"),
        ("c.json", b'["a", "b"]', "these are no test cases that dprov reads"),
        ("c.yaml", b"- id: a\n- id: [b\n", "line 3: it is not YAML"),
        ("c.yaml", b"- id: a\n  input: !!binary aGk=\n", "line 2: it is not YAML"),
        ("c.yaml", b"- &a {id: a, self: *a}", "line 1: it is nested too deeply"),
        pytest.param("c.yaml", ALIASES.encode(), "its aliases expand past the limit", id="aliases"),
        pytest.param("c.jsonl", b"[" * 100_000, "line 1: it is nested too deeply", id="deep"),
    ],
)
def test_an_error_names_the_file_and_the_line(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=f"{name}(,|:) {re.escape(cause)}"):
        read_cases(tmp_path / name)


def ids_of(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return [case.row["id"] for case in read_cases(tmp_path / name)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.jsonl", '{"input": "Refund A-1", "user": 7}\n{"input": "Hi"}\n{"input": "Hi"}'),
        ("c.json", '[{"user": 7, "input": "Refund A-1", "lacks": "x"}, {"input": "Hi"}, {"input": "Hi"}]'),
        ("c.csv", "Our cases\nInput;User;Contains;Empty\nRefund A-1;7;A-1\nHi\nHi;;hello"),
        ("c.yaml", "- {input: Refund A-1, user: 7, description: new}\n- input: Hi\n- input: Hi"),
    ],
)
def test_rows_without_ids_are_named_by_their_input_alone(tmp_path, name, text):
    assert ids_of(tmp_path, name, text) == ["refund-a-1-a74e10", "hi-f86006", "hi-f86006-2"]


def test_a_new_row_renames_no_other(tmp_path):
    before = ids_of(tmp_path, "c.csv", "name,language\nx,id\ny,en")
    assert len(before) == 2
    assert ids_of(tmp_path, "c.csv", "name,language\nx,en\nx,id\ny,en")[1:] == before


def test_a_file_has_a_size_limit(file):
    with file.open("wb") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 32 MiB"):
        cases(file)


def test_the_environment_says_which_rows_are_wanted(file, monkeypatch):
    assert [row["id"] for row in cases(file)] == ["a", 2, "c"]
    monkeypatch.setenv("DPROV_CONTEXTS", '["c", "2", "gone"]')
    assert [row["id"] for row in cases(file)] == [2, "c"]
    monkeypatch.setenv("DPROV_CONTEXTS", '"c"')
    with pytest.raises(ValueError, match="JSON list"):
        cases(file)
    file.with_name("wanted").write_text('{"id": "y"}\n')
    monkeypatch.setenv("DPROV_CASES", str(file.with_name("wanted")))
    assert list(cases(file)) == [{"id": "y"}]
    monkeypatch.setenv("DPROV_CASE", '{"id": "z"}')
    assert next(cases(file)) == {"id": "z"}


def test_every_kind_of_span_in_the_body_gets_the_context(file, contexts, sink):
    with ThreadPoolExecutor(1) as pool:
        for _ in cases(file):
            traced("decorated")(lambda: None)()
            with traced_run():
                record_event("inside")
            trace.get_tracer("framework").start_span("own", attributes={"dprov.step.name": "own"}).end()
            pool.submit(record_event, "pooled").result()
    assert contexts() == [name for name in "a2c" for _ in range(4)]


def test_break_and_exceptions_end_the_run_even_if_the_rows_are_kept(file, contexts):
    before, rows = context.get_current(), cases(file)
    for _ in rows:
        record_event("first")
        break
    assert context.get_current() == before
    with pytest.raises(KeyError):
        for row in rows:
            record_event("second")
            row["absent"]
    assert context.get_current() == before
    record_event("after")
    assert contexts() == ["a", "2", None]


def test_tasks_keep_the_context_of_the_pass_that_started_them(file, contexts, caplog):
    async def ask():
        await asyncio.sleep(0)
        async with traced_run():
            record_event("asked")

    async def work(rows):
        for _ in rows:
            await ask()

    async def main():
        await asyncio.gather(*[asyncio.create_task(ask()) for _ in cases(file)])
        shared = cases(file)
        await asyncio.gather(work(shared), work(shared))

    asyncio.run(main())
    assert contexts() == [*"a2c", *"a2c"]
    assert caplog.records == []


def test_importing_the_module_does_not_hide_the_function():
    source = "import dprov_otel.cases; import dprov_otel; print(callable(dprov_otel.cases))"
    assert run_script(source).stdout == "True\n"
