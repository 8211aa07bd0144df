"""The privacy policy, applied to a span that another instrumentation filled."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import Status, StatusCode

from dprov_otel.capture import encodable
from dprov_otel.dialects import classify, identify
from dprov_otel.dialects.exchange import read_exchange
from dprov_otel.dialects.pauses import harmless_name
from dprov_otel.dialects.values import parsed, structured
from dprov_otel.log import warn_once
from dprov_otel.privacy import REDACTED, Redactor, redactor
from dprov_otel.sdk_compat import editable_attributes, rename, replace_status, scope_of
from dprov_otel.vocabulary import STEP_ARGUMENTS, STEP_FINISH_REASON, STEP_REQUESTS, STEP_RESULT

OWN_SCOPE = "dprov_otel"

# Hash-only mode keeps what says which step a span is, and hashes all other text. A list of what to
# hide instead would leak whatever the next instrumentation invents.
_STRUCTURE = re.compile(
    r"""
    dprov\.(?!step\.(?:arguments|result|requests)|run\.(?:input|answer)).*
    | test\.(?:case|suite)\.name | (?:error|exception)\.type
    | (?:vcs|cicd)\..* | mcp\.method\.name | agent_name
    | gen_ai\.(?:operation\.name | system | provider\.name | (?:request|response)\.model | usage\..*
        | response\.(?:id|finish_reasons?) | tool\.(?:name|type|status|call\.id) | data_source\.id
        | (?:agent|workflow|guardrail)\.name | transfer\..* | evaluation\.(?:name|score\.value))
    | openinference\.span\.kind | tool\.(?:name|id) | agent\.name | graph\.node\..*
    | (?:llm|embedding)\.(?:model_name|provider|system|request\.type) | .*\.mime_type
    | .*\.tool_calls\.\d+\.(?:tool_call\.)?(?:function\.)?(?:id|name)
    | traceloop\.(?:span\.kind|entity\.name|workflow\.name) | langsmith\.span\.kind | logfire\.span_type
    | langfuse\.observation\.(?:type|level|model\.name|usage_details|cost_details)
    | mlflow\.(?:spanType|llm\.(?:model|provider|cost)|chat\.tokenUsage)
    | ai\.(?:operationId|toolCall\.(?:name|id)|model\.(?:id|provider)|telemetry\.functionId)
    | (?:.*\.)?(?:lc_agent_name|lc_tool_call_id|langgraph_node|langgraph_step|ls_integration|ls_method)
    | code\.function | (?:llm\.)?finish_reason | ai\.response\.finishReason
    """,
    re.VERBOSE,
)
_MESSAGE_LISTS = ("gen_ai.output.messages", "gen_ai.input.messages")
_MESSAGE_STRUCTURE = frozenset({"role", "type", "id", "name", "finish_reason"})
_FINISH_REASONS = {"cut_off": "length", "filtered": "content_filter", "refused": "refusal"}
_encode = msgspec.json.Encoder().encode


def scrub_span(span: ReadableSpan) -> None:
    """Redact a span's attributes, events and status in place, once."""
    scope = scope_of(span)
    # This package's own spans were redacted as they were captured.
    if scope == OWN_SCOPE or "_dprov_scrubbed" in span.__dict__:
        return
    span.__dict__["_dprov_scrubbed"] = True
    policy = redactor()
    attributes = editable_attributes(span)
    content, error = HashedContent(span.name, {}), span.status.description or ""
    if policy.hash_only:
        try:
            content = hashed_content(span.name, attributes, scope, span.events, error, policy)
        except Exception:
            warn_once("dprov could not read a step's content, so it hashed the attributes as they are")
    scrub_attributes(attributes, policy)
    attributes.update(content.attributes)
    if content.name != span.name:
        rename(span, content.name)
    if content.failed and span.status.is_ok:
        replace_status(span, Status(StatusCode.ERROR))
    for event in span.events:
        scrub_attributes(editable_attributes(event), policy)
    if description := span.status.description:
        replace_status(span, Status(span.status.status_code, scrubbed_message(description, policy)))


def scrubbed_message(message: str, policy: Redactor) -> str:
    """Apply the policy to an error's text."""
    if not policy.hash_only:
        return encodable(_redacted_text(message, policy))
    # The analyzer must still be able to tell a paused graph from a failed one.
    return harmless_name(message) or REDACTED


class HashedContent(NamedTuple):
    """What hash-only mode must read from a span before it hashes the attributes."""

    name: str
    # Arguments, result and requests, taken out of their envelopes and hashed.
    attributes: dict[str, Any]
    # The result shows a failure.
    failed: bool = False


def hashed_content(
    name: str, attributes: dict[str, Any], scope: str, events: Sequence[Any], error: str, policy: Redactor
) -> HashedContent:
    """Read a step's arguments, result and requests as the analyzer would, and hash their values."""
    found = classify(name, attributes, scope, events)
    if found is None:
        return HashedContent(name, {})
    identity, content = found
    # CrewAI puts the task's text in the name of an agent's span.
    if identity.role == "agent" and identify(identity.name, attributes, scope) == identity:
        name = identity.name
    hashed: dict[str, Any] = {
        key: _encode(_scrubbed(value, policy)).decode()
        for key, value in ((STEP_ARGUMENTS, content.arguments), (STEP_RESULT, content.result))
        if value is not None
    }
    if content.requests:
        calls = [
            {"name": call.name, "id": call.call_id, "arguments": _scrubbed(call.arguments, policy)}
            for call in content.requests
        ]
        hashed[STEP_REQUESTS] = _encode(calls).decode()
    if identity.role == "llm" and (flaw := read_exchange(attributes, events, scope, error).flaw):
        hashed[STEP_FINISH_REASON] = _FINISH_REASONS[flaw]
    return HashedContent(name, hashed, bool(content.failed))


def scrub_attributes(attributes: dict[str, Any], policy: Redactor) -> None:
    """Apply the policy to attributes in place, looking inside the JSON that they hold."""
    for key, value in list(attributes.items()):
        try:
            attributes[key] = _scrubbed_attribute(key, value, policy)
        except Exception:
            warn_once("dprov could not read the attribute %r, so it redacted all of it", key)
            attributes[key] = REDACTED


def _scrubbed_attribute(key: str, value: Any, policy: Redactor) -> Any:
    if _is_structure(key):
        return value
    if policy.hides(key) or policy.hides(key.rpartition(".")[2]):
        return REDACTED
    if isinstance(value, int | float):
        return value
    if isinstance(value, tuple):
        return tuple(_scrubbed_attribute(key, item, policy) for item in value)
    scrub = _hashed_messages if policy.hash_only and key in _MESSAGE_LISTS else _scrubbed
    content = structured(value)
    scrubbed = scrub(content, policy)
    if content is value:
        return scrubbed
    return value if scrubbed == content else _encode(scrubbed).decode()


@lru_cache(maxsize=4096)
def _is_structure(key: str) -> bool:
    return _STRUCTURE.fullmatch(key) is not None


def _scrubbed(value: Any, policy: Redactor, under: str = "") -> Any:
    """Apply the policy to JSON data. `under` is the name of the field that holds it."""
    if isinstance(value, Mapping):
        fields = {policy.redact(key): _scrubbed_field(key, item, policy) for key, item in value.items()}
        return policy.hide_named_value(fields, value.get)
    if isinstance(value, list | tuple):
        return [_scrubbed_item(item, policy, under) for item in value]
    if isinstance(value, str):
        value = _redacted_text(value, policy)
    return policy.digest(under, value) if policy.hash_only and value is not None else value


def _scrubbed_item(item: Any, policy: Redactor, under: str) -> Any:
    if isinstance(item, list | tuple) and len(item) == 2 and policy.hides_header(item[0]):
        return [_scrubbed(item[0], policy, under), REDACTED]
    return _scrubbed(item, policy, under)


def _scrubbed_field(key: str, value: Any, policy: Redactor) -> Any:
    if key.startswith(("lc_", "langgraph_", "ls_")) and _is_structure(key):
        return value
    return REDACTED if policy.hides(key) else _scrubbed(value, policy, key)


def _hashed_messages(value: Any, policy: Redactor) -> Any:
    """Hash messages, but keep their structure, which shows the calls that a model requested together."""
    if isinstance(value, list | tuple):
        return [_hashed_messages(item, policy) for item in value]
    if not isinstance(value, Mapping):
        return _scrubbed(value, policy)
    hashed = {
        key: _scrubbed_field(key, parsed(item), policy) for key, item in value.items() if key != "parts"
    }
    hashed |= {key: value[key] for key in _MESSAGE_STRUCTURE if isinstance(value.get(key), str)}
    if "parts" in value:
        hashed["parts"] = _hashed_messages(value["parts"], policy)
    return hashed


def _redacted_text(text: str, policy: Redactor) -> str:
    """Redact text, and any JSON that it holds, as a model's reply holds a call's arguments."""
    if text[:1] in ("{", "[") and (inner := parsed(text)) is not text and not policy.hash_only:
        scrubbed = _scrubbed(inner, policy)
        return text if scrubbed == inner else _encode(scrubbed).decode()
    return policy.redact(text)
