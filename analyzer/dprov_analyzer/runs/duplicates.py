"""Merges the spans that report one call, whether nested or side by side."""

from collections import deque
from itertools import islice

from msgspec.structs import replace

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.call import MODEL_ROLES, same_arguments
from dprov_analyzer.runs.step_builder import StepBuilder
from dprov_otel.dialects.mcp import METHOD as MCP_METHOD
from dprov_otel.dialects.results import without_result_key

# How many open calls of one name another instrumentation's span is tried against.
_MAX_TWINS_TRIED = 64

Reporter = tuple[str, str, int]


def _reporter(span: Span) -> Reporter:
    return span.scope.name, span.name, span.kind


def is_nested_report(outer: StepBuilder, inner: StepBuilder) -> bool:
    """Whether `inner`, with no step between them, is the same call as `outer`."""
    one, other = outer.identity, inner.identity
    if one.explicit and other.explicit:
        return False
    if one.role in MODEL_ROLES:
        # A wrapper may make several requests. It is one step with the first.
        return one.role == other.role and all(inner.start < span.end_ns for span in outer.other_spans or ())
    if one.name != other.name:
        return one.role == other.role and _is_on_server(one.name, inner)
    if one.explicit or other.explicit:
        return (one.role == "agent") == (other.role == "agent") or outer.origin == "node"
    if one.role != other.role:
        return False
    if one.role == "agent":
        return _reporter(outer.span) != _reporter(inner.span)
    if _reporter(outer.span) != _reporter(inner.span):
        # Layers number calls in their own ways, and fill in defaults.
        return True
    return not _conflict(outer, inner)


def _is_on_server(name: str, inner: StepBuilder) -> bool:
    """Whether `inner` is the MCP call of this tool, whose name a framework has prefixed with its server's."""
    own = inner.identity.name
    return MCP_METHOD in inner.span.attributes and name.endswith(tuple(mark + own for mark in "_-./:"))


def _conflict(one: StepBuilder, other: StepBuilder) -> bool:
    first, second = one.content, other.content
    if first.call_id and second.call_id and first.call_id != second.call_id:
        return True
    if first.input_tokens and second.input_tokens and first.input_tokens != second.input_tokens:
        return True
    if first.arguments is None or second.arguments is None:
        return False
    return not same_arguments(first.arguments, second.arguments)


def absorb(call: StepBuilder, twin: StepBuilder) -> None:
    """Add to a call what another span says of it."""
    content, more = call.content, twin.content
    if twin.identity.explicit:
        call.identity = replace(twin.identity, superstep=call.identity.superstep)
        call.origin = twin.origin
    elif _lacks_model_name(call):
        call.identity = replace(call.identity, name=twin.identity.name)
    if not call.identity.engine:
        call.identity = replace(call.identity, engine=twin.identity.engine)
    if more.arguments is not None and (content.arguments is None or twin.identity.explicit):
        content.arguments = more.arguments
    if content.result is None:
        content.result = more.result
    elif MCP_METHOD in twin.span.attributes:
        content.result = without_result_key(content.result)
    content.call_id = content.call_id or more.call_id
    content.requests = content.requests or more.requests
    content.hosted = content.hosted or more.hosted
    call.hold, call.pause = call.hold or twin.hold, call.pause or twin.pause
    call.stand_ins = call.stand_ins or twin.stand_ins
    if more.input_tokens is not None:
        content.input_tokens, content.output_tokens = more.input_tokens, more.output_tokens
    content.cache_read_tokens = more.cache_read_tokens or content.cache_read_tokens
    content.cache_write_tokens = more.cache_write_tokens or content.cache_write_tokens
    _take_error(call, twin)
    call.other_spans = call.other_spans or []
    call.other_spans += (twin.span, *(twin.other_spans or ()))
    if twin.members:
        call.members = (call.members or []) + twin.members


def _lacks_model_name(call: StepBuilder) -> bool:
    """Whether a model call is named after its span, as a wrapper's often is."""
    identity = call.identity
    return identity.role in MODEL_ROLES and identity.name == call.span.name and not identity.explicit


def _take_error(call: StepBuilder, twin: StepBuilder) -> None:
    """Give the call the error of its last inner attempt, which a wrapper often hides as a result."""
    if call.borrowed_error_end is not None and twin.start >= call.borrowed_error_end:
        call.error = call.borrowed_error_end = None
    if call.error is None and twin.error is not None:
        call.error, call.borrowed_error_end = twin.error, twin.end


def distant_twins(models: list[StepBuilder], *, needs_tokens: bool) -> list[StepBuilder]:
    """Merge, and return, the model calls that another instrumentation reports elsewhere in the tree.

    A framework's tracer often does not make its spans current, so the client's land under the application's.
    """
    twins = []
    running: deque[StepBuilder] = deque()
    for call in sorted(
        models, key=lambda call: (call.start, -call.end, call.agent is None, call.span.span_id)
    ):
        if needs_tokens and not call.content.input_tokens:
            continue
        while running and running[0].end < call.start:
            running.popleft()
        # The latest first, since an instrumentation's span starts just ahead of the one inside it.
        fitting = [other for other in islice(reversed(running), _MAX_TWINS_TRIED) if _is_twin(other, call)]
        if fitting:
            absorb(min(fitting, key=lambda other: abs(other.end - call.end)), call)
            twins.append(call)
        else:
            running.append(call)
    return twins


def _is_twin(outer: StepBuilder, inner: StepBuilder) -> bool:
    scope, one, other = inner.span.scope.name, outer.content, inner.content
    if any(span.scope.name == scope for span in (outer.span, *(outer.other_spans or ()))):
        return False
    if inner.start > outer.end or _conflict(outer, inner):
        return False
    asked = [[request.name for request in side.requests] for side in (one, other)]
    ids = [[request.call_id for request in side.requests] for side in (one, other)]
    is_same_reply = bool(asked[0]) and asked[0] == asked[1] and (ids[0] == ids[1] or not all(map(any, ids)))
    # A stream's span may be closed after the one around it.
    if (one.call_id and one.call_id == other.call_id) or is_same_reply:
        return inner.end <= outer.end or _mostly_overlap(outer, inner)
    if inner.end > outer.end:
        return False
    if one.input_tokens and other.input_tokens:
        return one.output_tokens == other.output_tokens
    if all(asked) and asked[0] != asked[1]:
        return False
    shorter, longer = sorted((outer.identity.name, inner.identity.name), key=len)
    return shorter in longer or _lacks_model_name(outer) or _lacks_model_name(inner)


def without_twins(siblings: list[StepBuilder]) -> list[StepBuilder]:
    """Merge the siblings that report one call at the same time. They must be sorted by start."""
    kept: list[StepBuilder] = []
    by_id: dict[tuple[str, str], StepBuilder] = {}
    running: dict[tuple[str, str], dict[Reporter, deque[StepBuilder]]] = {}
    for call in siblings:
        identity, call_id = call.identity, call.content.call_id
        is_model = identity.role in MODEL_ROLES
        reporters = running.setdefault((identity.role, "" if is_model else identity.name), {})
        twin = by_id.get((identity.name, call_id)) if call_id and not is_model else None
        if twin is None or call.start >= twin.end or _conflict(twin, call):
            twin = _twin_among(reporters, call) if identity.role and not identity.explicit else None
        if twin is None:
            kept.append(call)
            by_id[identity.name, call_id] = call
            if not identity.explicit:
                reporter = (call.span.scope.name, "", 0) if is_model else _reporter(call.span)
                reporters.setdefault(reporter, deque()).append(call)
        else:
            absorb(twin, call)
            twin.end = max(twin.end, call.end)
    return kept


def _twin_among(reporters: dict[Reporter, deque[StepBuilder]], call: StepBuilder) -> StepBuilder | None:
    own, is_model = _reporter(call.span), call.identity.role in MODEL_ROLES
    for reporter, calls in islice(reporters.items(), _MAX_TWINS_TRIED):
        if reporter == own or (is_model and reporter[0] == own[0]):
            continue
        while calls and calls[0].end <= call.start:
            calls.popleft()
        for other in islice(calls, _MAX_TWINS_TRIED):
            is_taken = any(
                _reporter(span) == own or (is_model and span.scope.name == own[0])
                for span in other.other_spans or ()
            )
            if not is_taken and _mostly_overlap(other, call) and not _conflict(other, call):
                return other
    return None


def _mostly_overlap(earlier: StepBuilder, later: StepBuilder) -> bool:
    shared = min(earlier.end, later.end) - later.start
    return 2 * shared >= min(earlier.end - earlier.start, later.end - later.start)
