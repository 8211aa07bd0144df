import base64
import json
import math

import pytest
from google.protobuf import json_format
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from dprov_analyzer.errors import InputError, LimitError
from dprov_analyzer.otlp import json as otlp_json
from dprov_analyzer.otlp import protobuf
from dprov_analyzer.otlp.encode import encode_json, encode_protobuf
from dprov_analyzer.otlp.limits import MAX_ATTRIBUTE_DEPTH
from dprov_analyzer.otlp.span import Event, Link, Resource, Scope, Span
from tests.otlp.samples import (
    BASELINE,
    EDGE_CASES,
    TRACE,
    exactly,
    json_request,
    json_span,
    nested,
    plain_span,
    spans,
)

both_encodings = pytest.mark.parametrize(
    ("encode", "decode"),
    [(encode_json, otlp_json.decode_request), (encode_protobuf, protobuf.decode_request)],
    ids=["json", "protobuf"],
)


def names(batch):
    return [span.name for span in batch.spans]


def read_one(**fields):
    batch = otlp_json.decode_request(json_request(json_span(**fields)))
    assert batch.problems == []
    return batch.spans[0]


@settings(max_examples=30)
@given(st.lists(spans, min_size=1, max_size=3))
def test_every_encoding_gives_back_the_same_spans(originals):
    wire, text = encode_protobuf(originals), encode_json(originals)
    # Protobuf's own JSON has base64 ids and enum names, and here snake_case keys.
    generic = json_format.MessageToJson(
        ExportTraceServiceRequest.FromString(wire), preserving_proto_field_name=True
    )
    for batch in (
        protobuf.decode_request(wire),
        otlp_json.decode_request(text),
        otlp_json.decode_document(json.loads(text)),
        otlp_json.decode_request(generic.encode()),
    ):
        assert exactly(batch.spans) == exactly(originals)


def test_spans_share_their_resource():
    from_json = otlp_json.decode_request(BASELINE.read_bytes()).spans
    from_wire = protobuf.decode_request((EDGE_CASES / "baseline-proto.pb").read_bytes()).spans
    assert len(from_json) == len(from_wire) == 10
    assert (
        len({id(span.resource) for span in from_json}) == len({id(span.resource) for span in from_wire}) == 1
    )


def test_exported_json_keeps_to_the_specification():
    span = plain_span(kind=2, start_ns=5, attributes={"n": 1, "x": math.inf, "b": b"\xff"})
    assert json.loads(encode_json([span]))["resourceSpans"][0]["scopeSpans"][0]["spans"] == [
        json_span(
            kind=2,
            startTimeUnixNano="5",
            attributes=[
                {"key": "n", "value": {"intValue": "1"}},
                {"key": "x", "value": {"doubleValue": "Infinity"}},
                {"key": "b", "value": {"bytesValue": "/w=="}},
            ],
        )
    ]


@both_encodings
@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (Span("ab" * 5, "01" * 8), "trace id"),
        (Span("00" * 16, "01" * 8), "all zeros"),
        (Span(TRACE, ""), "span id is missing"),
        (plain_span(2, parent_id="abcd"), "parent id"),
        (plain_span(2, start_ns=2**64 - 1), "range|2262"),
        (plain_span(2, events=(Event("e", 2**63),)), "range|2262"),
        (plain_span(2, attributes={"a": nested(MAX_ATTRIBUTE_DEPTH + 1)}), "limit of 30"),
        (plain_span(2, resource=Resource({"a": nested(MAX_ATTRIBUTE_DEPTH + 1)})), "limit of 30"),
        (plain_span(2, scope=Scope(attributes={"a": nested(MAX_ATTRIBUTE_DEPTH + 1)})), "limit of 30"),
    ],
)
def test_a_bad_span_does_not_cost_its_neighbours(encode, decode, bad, reason):
    batch = decode(encode([plain_span(1), bad, plain_span(3)]))
    assert (names(batch), batch.rejected) == (["span 1", "span 3"], 1)
    assert any(word in batch.problems[0] for word in reason.split("|"))


@both_encodings
@pytest.mark.parametrize("place", ["attributes", "resource", "scope"])
def test_nesting_that_stops_a_parser_costs_one_span(encode, decode, place):
    deep = {"a": nested(60)}
    value = {"attributes": deep, "resource": Resource(deep), "scope": Scope(attributes=deep)}[place]
    batch = decode(encode([plain_span(1), plain_span(2, **{place: value}), plain_span(3)]))
    assert (names(batch), batch.rejected) == (["span 1", "span 3"], 1)


@both_encodings
def test_the_deepest_attribute_allowed_is_kept(encode, decode):
    span = plain_span(events=(Event("e", 1, {"a": nested(MAX_ATTRIBUTE_DEPTH)}),))
    assert decode(encode([span])).spans == [span]
    assert otlp_json.decode_document(json.loads(encode_json([span]))).spans == [span]


@both_encodings
def test_a_link_may_have_no_ids(encode, decode):
    batch = decode(encode([plain_span(links=(Link("", "", {"why": "kept"}),))]))
    assert batch.spans[0].links == (Link("0" * 32, "0" * 16, {"why": "kept"}),)


@both_encodings
def test_a_malformed_link_is_dropped_and_its_span_kept(encode, decode):
    (span,) = decode(encode([plain_span(links=(Link("abcd", "ef"), Link(TRACE, "01" * 8)))])).spans
    assert (span.links, span.dropped_links) == ((Link(TRACE, "01" * 8),), 1)


@both_encodings
def test_text_that_is_not_utf8_is_repaired_wherever_it_stands(encode, decode):
    def span(word):
        attributes = {word: [word, {word: word}]}
        return plain_span(
            name=word,
            attributes=attributes,
            resource=Resource(attributes, 0, word),
            scope=Scope(word, word, attributes, 0, word),
            status_message=word,
            events=(Event(word, 1, attributes),),
        )

    batch = decode(encode([plain_span(2), span("a#@z")]).replace(b"a#@z", b"a\xff\xfez"))
    assert (batch.spans, batch.rejected) == ([plain_span(2), span("a\ufffd\ufffdz")], 0)


def test_a_lone_surrogate_is_repaired_and_a_pair_is_kept():
    assert read_one(name="cut \ud83d, whole \U0001f600").name == "cut \ufffd, whole \U0001f600"


@pytest.mark.parametrize(
    ("fields", "field", "expected"),
    [
        ({"traceId": TRACE.upper()}, "trace_id", TRACE),
        ({"traceId": base64.b64encode(bytes.fromhex(TRACE)).decode()}, "trace_id", TRACE),
        ({"traceId": TRACE[16:]}, "trace_id", "0" * 16 + TRACE[16:]),
        ({"parentSpanId": "0" * 16}, "parent_id", ""),
        ({"parentSpanId": "AAAAAAAAAAA="}, "parent_id", ""),
        ({"parentSpanId": None}, "parent_id", ""),
        ({"parent_span_id": "AB" * 8}, "parent_id", "ab" * 8),
        ({"kind": "SPAN_KIND_CLIENT"}, "kind", 3),
        ({"kind": "3"}, "kind", 3),
        ({"status": {"code": "STATUS_CODE_ERROR"}}, "status", 2),
        ({"startTimeUnixNano": 1771237534577907123}, "start_ns", 1771237534577907123),
        ({"startTimeUnixNano": "1771237534577907123"}, "start_ns", 1771237534577907123),
        ({"startTimeUnixNano": 1.5e18}, "start_ns", 1_500_000_000_000_000_000),
        ({"addedNextYear": {"name": 1}}, "name", "span 1"),
    ],
)
def test_json_is_read_as_senders_really_write_it(fields, field, expected):
    assert getattr(read_one(**fields), field) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"intValue": 0}, 0),
        ({"intValue": 1e21}, "1000000000000000000000"),
        ({"doubleValue": 2}, 2.0),
        ({"doubleValue": "-Infinity"}, -math.inf),
        ({"doubleValue": math.inf}, math.inf),
        ({"doubleValue": None}, None),
        ({"boolValue": False}, False),
        ({"stringValue": ""}, ""),
        ({"stringValue": 7}, "7"),
        ({"intValue": 1.5}, 1.5),
        ({"string_value": "snake"}, "snake"),
        ({"bytesValue": "_-8"}, b"\xff\xef"),
        ({"arrayValue": {}}, []),
        ({}, None),
        ("bare", "bare"),
    ],
)
def test_attribute_values(value, expected):
    assert repr(read_one(attributes=[{"key": "k", "value": value}]).attributes["k"]) == repr(expected)


@pytest.mark.parametrize("bad", [7, json_span(2, attributes=3), json_span(2, endTimeUnixNano="soon")])
def test_a_span_of_the_wrong_shape_is_rejected_alone(bad):
    batch = otlp_json.decode_request(json_request(json_span(1), bad, json_span(3)))
    assert (names(batch), batch.rejected) == (["span 1", "span 3"], 1)


def test_a_resource_of_the_wrong_shape_costs_its_own_spans():
    groups = [
        {"resource": {"attributes": 1}, "scopeSpans": [{"spans": [json_span(1), json_span(2)]}]},
        {"scopeSpans": [{"spans": [json_span(3)]}]},
    ]
    batch = otlp_json.decode_request(json.dumps({"resourceSpans": groups}).encode())
    assert (names(batch), batch.rejected) == (["span 3"], 2)


def test_reasons_stay_few_short_and_printable():
    batch = otlp_json.decode_request(json_request(*[{"name": "\x1b[2J" * 500, "traceId": "?" * 999}] * 500))
    assert (batch.rejected, len(batch.problems)) == (500, 10)
    assert all(len(problem) < 200 and problem.isprintable() for problem in batch.problems)


@pytest.mark.parametrize(
    "body", [b"", b"{}", b'{"resourceSpans": []}', b'\xef\xbb\xbf{"resourceSpans": null}']
)
def test_an_empty_request_is_no_error(body):
    assert otlp_json.decode_request(body).spans == protobuf.decode_request(b"").spans == []


@pytest.mark.parametrize("body", [b"{", b"[]", b"\xff\x00", b'{"spans": []}', b'{"resourceSpans": 3}'])
def test_a_body_that_is_not_otlp_json_is_refused(body):
    with pytest.raises(InputError, match=r"not (OTLP )?JSON"):
        otlp_json.decode_request(body)


@pytest.mark.parametrize("body", [b"{}", b"\x10\x01", encode_protobuf([plain_span()])[:-3]])
def test_a_body_that_is_not_otlp_protobuf_is_refused(body):
    with pytest.raises(InputError, match="not an OTLP protobuf"):
        protobuf.decode_request(body)


def test_json_nested_past_any_parser_is_refused():
    with pytest.raises(LimitError):
        otlp_json.decode_request(b'{"resourceSpans": ' + b"[" * 200_000)
