"""Sample requests, and generated spans that use every field."""

import json
from pathlib import Path

import msgspec
from hypothesis import strategies as st

from dprov_analyzer.otlp.span import Event, Link, Resource, Scope, Span

EDGE_CASES = Path(__file__).parents[1] / "data" / "edge-cases"
BASELINE = EDGE_CASES / "baseline.otlp.json"
V1_STORE = Path(__file__).parent / "data" / "v1-store.sqlite"
TRACE = "0af7651916cd43dd8448eb211c80319c"


def json_span(number=1, **fields):
    return {"traceId": TRACE, "spanId": f"{number:016x}", "name": f"span {number}", **fields}


def json_request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def plain_span(number=1, **fields):
    return Span(TRACE, f"{number:016x}", **{"name": f"span {number}", **fields})


def nested(depth):
    value = "core"
    for _ in range(depth):
        value = {"inner": value}
    return value


def exactly(spans):
    """Unlike equality, this tells 1 from 1.0 and True, and finds NaN equal to itself."""
    return repr(msgspec.to_builtins(list(spans), builtin_types=[bytes]))


def _ids(size):
    return st.binary(min_size=size, max_size=size).filter(any).map(bytes.hex)


_text = st.text(max_size=6)
_count = st.integers(0, 2**32 - 1)
_time = st.integers(0, 2**63 - 1)
_value = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats()
    | _text
    | st.binary(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_text, inner, max_size=2),
    max_leaves=4,
)
_attributes = st.dictionaries(_text, _value, max_size=3)
spans = st.builds(
    Span,
    *(_ids(16), _ids(8), st.just("") | _ids(8), _text, _time, _time, _attributes),
    st.builds(Resource, _attributes, _count, _text),
    st.builds(Scope, _text, _text, _attributes, _count, _text),
    *(st.integers(0, 5), st.integers(0, 2), _text, _count),
    st.lists(st.builds(Event, _text, _time, _attributes, _count), max_size=2).map(tuple),
    st.lists(st.builds(Link, _ids(16), _ids(8), _attributes, _text, _count, _count), max_size=2).map(tuple),
    *(_text, _count, _count, _count),
)
