"""What the Anthropic SDK's own spans hold beside the GenAI attributes."""

from dprov_otel.dialects.model import Attributes, Content, Sources
from dprov_otel.dialects.values import count

COMPACTION = ("anthropic.usage.compaction.input_tokens", "anthropic.usage.compaction.output_tokens")
STOP_REASON = "anthropic.message.stop_reason"
THINKING = "anthropic.thinking."
# The SDK cut the span's messages to fit its size limit.
TRUNCATED = "anthropic.content.truncated"

SOURCES = Sources(finish_reasons=(STOP_REASON,), setting_prefixes=(THINKING,))


def with_compaction(content: Content, attributes: Attributes) -> Content:
    """Add the tokens that were spent on summarising the history, which `gen_ai.usage.*` leaves out."""
    tokens_in, tokens_out = (count(attributes.get(key)) for key in COMPACTION)
    if tokens_in and content.input_tokens is not None:
        content.input_tokens += tokens_in
    if tokens_out and content.output_tokens is not None:
        content.output_tokens += tokens_out
    return content
