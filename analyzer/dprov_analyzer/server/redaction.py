"""The privacy policy of `dprov_otel`, applied on arrival to spans from any SDK."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from dprov_analyzer.otlp.span import STATUS_ERROR, Span
from dprov_otel.privacy import Redactor, redactor
from dprov_otel.scrubbing import HashedContent, hashed_content, scrub_attributes, scrubbed_message
from dprov_otel.vocabulary import CONTENT_SPAN

_DIGEST = re.compile(r"""(?:\A|")(?:text )?sha256:[0-9a-f]{16}\b""")


def redact_logged_content(carriers: Sequence[Span]) -> list[Span]:
    """Log records pass by the agent's span processor, so the policy of the environment is applied here.

    In hash-only mode they are dropped: hashing would turn the names of tools into digests.
    """
    policy = redactor()
    content = [] if policy.hash_only else [span for span in carriers if span.name == CONTENT_SPAN]
    return [*(span for span in carriers if span.name != CONTENT_SPAN), *redact_spans(content, policy)]


def redact_spans(spans: Sequence[Span], policy: Redactor) -> list[Span]:
    # Hash-only mode leaves the resource readable, as it does in the agent's process.
    plain = Redactor(dataclasses.replace(policy.policy, hash_only=False)) if policy.hash_only else policy
    # Spans share their resource and scope, and the store keeps what is shared only once.
    shared = {id(part): part for span in spans for part in (span.resource, span.scope)}
    clean: dict[int, Any] = {
        key: replace(part, attributes=_scrubbed(part.attributes, plain)) for key, part in shared.items()
    }
    return [
        replace(
            _redacted(span, plain if policy.hash_only and _is_hashed(span) else policy),
            resource=clean[id(span.resource)],
            scope=clean[id(span.scope)],
        )
        for span in spans
    ]


def _is_hashed(span: Span) -> bool:
    """Whether the agent's process has hashed it. Hashing spares no field, so one digest shows that."""
    return any(isinstance(value, str) and _DIGEST.search(value) for value in span.attributes.values())


def _redacted(span: Span, policy: Redactor) -> Span:
    content = HashedContent(span.name, {})
    if policy.hash_only:
        content = hashed_content(
            span.name, span.attributes, span.scope.name, span.events, span.status_message, policy
        )
    return replace(
        span,
        name=policy.redact(content.name),
        attributes=_scrubbed(span.attributes, policy) | content.attributes,
        status=STATUS_ERROR if content.failed else span.status,
        status_message=span.status_message and scrubbed_message(span.status_message, policy),
        events=tuple(
            replace(event, name=policy.redact(event.name), attributes=_scrubbed(event.attributes, policy))
            for event in span.events
        ),
        links=tuple(replace(link, attributes=_scrubbed(link.attributes, policy)) for link in span.links),
    )


def _scrubbed(attributes: dict[str, Any], policy: Redactor) -> dict[str, Any]:
    copy = dict(attributes)
    scrub_attributes(copy, policy)
    return copy
