"""A huge trace is derived with its payloads in a temporary file, and gives what it would in memory."""

import tempfile
import tomllib
import tracemalloc
from pathlib import Path

import pytest
from msgspec.structs import replace

from dprov_analyzer.otlp.files import read_spans
from dprov_analyzer.rules import RuleSet, parse_rules
from dprov_analyzer.runs import paging
from dprov_analyzer.runs.prices import LIST_PRICES
from dprov_analyzer.store import chunks
from dprov_analyzer.store.arrivals import by_trace
from dprov_analyzer.store.derivation import Criteria, LoadedTrace, derive_traces
from dprov_analyzer.store.sql import jobs
from dprov_analyzer.store.sql.rows import rows_of
from dprov_analyzer.store.sqlite import SQLiteTraceStore
from tests.spans import agent, llm, spans_of, tool

TESTS = Path(__file__).parents[1]
EVERY_RULE = tomllib.loads((TESTS / "released" / "dprov.toml").read_text())["rules"]
RULES = RuleSet(
    parse_rules(
        [rule for rule in EVERY_RULE if rule["type"] != "new_path"]
        + [{"type": "result", "step": "*", "lacks": "e"}, {"type": "looping", "max_repeats": 1}]
    )
)


def stored_form(spans):
    (runs,) = derive_traces([LoadedTrace(spans, False)], Criteria(RULES, LIST_PRICES))
    return [(run.run.gaps, run.run.warnings, run.findings, rows_of(run)) for run in runs]


@pytest.mark.parametrize("folder", ["field", "situations"])
def test_recorded_traces_give_the_same_rows_and_anomalies(folder, monkeypatch, tmp_path):
    monkeypatch.setattr(paging, "_MAX_PAGE_ROWS", 2)
    monkeypatch.setattr(paging, "_COLUMNS_LOADED", 3)
    files = sorted((TESTS / "data" / folder).rglob("*.otlp.json*"))
    assert files
    for spans in (spans for file in files for spans in by_trace(read_spans(file)).values()):
        copies = [span for chunk in chunks.pack(spans) for span in chunks.unpack(chunk)]
        with (tmp_path / "pages").open("w+b", buffering=0) as file:
            assert stored_form(paging.PageFile(file).page_out(copies)) == stored_form(spans)


def long_run(calls):
    steps = [
        (
            llm(("search", {"n": n}, f"call{n}")),
            tool("search", {"n": n}, result=f"{n} " * 2500, call_id=f"call{n}"),
        )
        for n in range(calls)
    ]
    return spans_of(agent("a", *(step for pair in steps for step in pair)))


@pytest.fixture
def every_trace_is_huge(monkeypatch):
    monkeypatch.setattr(jobs, "_HUGE_TRACE_SPANS", 0)
    monkeypatch.setattr(jobs, "MAX_NEW_SPANS", 0)


@pytest.mark.usefixtures("every_trace_is_huge")
def test_resent_and_changed_spans_are_told_apart(databases):
    store, spans = databases.open(databases.location()), long_run(40)
    changed = replace(spans[3], attributes=spans[3].attributes | {"note": "sent again"})
    for batch in (spans, [*spans[:50], changed]):
        store.add_spans(batch)
        (summary,) = store.list_runs()
    assert (summary.complete, summary.step_count, store.duplicate_count(summary.trace_id)) == (True, 81, 50)
    assert changed in store.get_run(summary.id).spans


@pytest.mark.usefixtures("every_trace_is_huge")
@pytest.mark.parametrize("disk", ["absent", "full"])
def test_with_no_room_for_the_file_the_trace_is_derived_in_memory(db, monkeypatch, disk):
    name = {"absent": db.parent / "absent" / "pages", "full": Path("/dev/full")}[disk]
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda buffering: name.open("r+b", buffering))
    with SQLiteTraceStore(db) as store:
        store.add_spans(long_run(40))
        assert store.count_runs("complete and has search(n = 39)") == 1


@pytest.mark.usefixtures("every_trace_is_huge")
def test_the_payloads_are_never_all_in_memory(db, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_CHUNK_SPANS", 32)
    monkeypatch.setattr(paging, "_COLUMNS_LOADED", 4)
    spans = long_run(1000)
    with SQLiteTraceStore(db) as store:
        store.add_spans(spans)
        store.count_runs()
        tracemalloc.start()
        try:
            store.reindex()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert store.count_runs("count(search) = 1000") == 1
    assert peak < len(chunks.encode(spans)) / 2
