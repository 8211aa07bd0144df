"""A request that passes the quick check decodes, part by part, to what it decodes to whole."""

from random import Random

import pytest
from msgspec.structs import replace

from dprov_analyzer.otlp.encode import encode_protobuf
from dprov_analyzer.otlp.limits import MAX_ATTRIBUTE_DEPTH
from dprov_analyzer.otlp.protobuf import decode_request
from dprov_analyzer.otlp.protobuf_parts import check_request, decode_spans, split_request
from dprov_analyzer.otlp.span import Event, Resource, Scope
from dprov_analyzer.store.arrivals import has_root
from tests.frameworks import SOURCES, framework_run
from tests.spans import path


def check_agrees(data):
    checked, batch = check_request(data), decode_request(data)
    assert batch.rejected == 0
    assert repr(decode_spans(list(split_request(data)))) == repr(batch.spans)
    owned = list(zip(checked.owners, batch.spans, strict=True))
    assert all(checked.trace_ids[owner] == span.trace_id for owner, span in owned)
    assert checked.roots == {owner for owner, span in owned if has_root([span])}


def test_real_runs_pass():
    check_agrees(
        encode_protobuf([span for source in SOURCES for span in framework_run(source, "golden").spans])
    )


def too_deep():
    value = []
    for _ in range(MAX_ATTRIBUTE_DEPTH):
        value = [value]
    return {"deep": value}


@pytest.mark.parametrize(
    "fault",
    [
        *({"trace_id": value} for value in ("", "0" * 32, "ab")),
        *({"span_id": value} for value in ("", "0" * 16, "ab")),
        {"parent_id": "ab"},
        {"start_ns": 2**63},
        {"end_ns": 2**63},
        {"events": (Event("late", 2**63),)},
        {"attributes": too_deep()},
        {"resource": Resource(too_deep())},
        {"scope": Scope(attributes=too_deep())},
    ],
    ids=lambda fault: next(iter(fault)),
)
def test_a_request_with_a_span_to_reject_does_not_pass(fault):
    root, call = path("a").spans
    data = encode_protobuf([root, replace(call, **fault)])
    assert (check_request(data), decode_request(data).rejected) == (None, 1)


def test_a_garbled_request_passes_only_if_it_decodes_alike():
    random, sound, passed = Random(0), encode_protobuf([*path("a b").spans, *path("c").spans]), 0
    for _ in range(500):
        data = bytearray(sound)
        data[random.randrange(len(data))] = random.randrange(256)
        if check_request(bytes(data)):
            check_agrees(bytes(data))
            passed += 1
    assert 50 < passed < 450
