"""Token counts made whole, where a producer leaves cached or reasoning tokens out of them."""

from msgspec import Struct

from dprov_otel.dialects.model import Attributes, Content
from dprov_otel.dialects.values import count, first, mapping


class Details(Struct, frozen=True):
    """Where a convention keeps the parts of its counts, and their total: keys, the best first."""

    cache_read: tuple[str, ...]
    cache_write: tuple[str, ...]
    reasoning: tuple[str, ...]
    total: tuple[str, ...]


# A provider's own usage object. Anthropic's cached tokens stand beside its input tokens.
_ANTHROPIC = Details(("cache_read_input_tokens",), ("cache_creation_input_tokens",), (), ("total_tokens",))


def made_whole(content: Content, source: Attributes, details: Details, *, is_beside: bool = False) -> Content:
    """Add the parts that the counts cannot hold: those larger than the count, or that only the total holds.

    `is_beside` is for a producer that is known to leave cached tokens out of the input.
    """
    tokens_in, tokens_out = content.input_tokens, content.output_tokens
    if tokens_in is None:
        return content
    content.cache_read_tokens = _count(source, details.cache_read)
    content.cache_write_tokens = _count(source, details.cache_write)
    cached = content.cache_read_tokens + content.cache_write_tokens
    reasoning = _count(source, details.reasoning)
    if not (cached or reasoning):
        return content
    rest = _count(source, details.total) - tokens_in - (tokens_out or 0)
    if is_beside or cached > tokens_in or rest in (cached, cached + reasoning):
        content.input_tokens = tokens_in + cached
    is_left_out = rest == cached + reasoning or (rest == reasoning != cached)
    if tokens_out is not None and (reasoning > tokens_out or is_left_out):
        content.output_tokens = tokens_out + reasoning
    return content


def made_whole_by_provider(content: Content, usage: Attributes, *, is_beside: bool = False) -> Content:
    """Complete the counts from a provider's own usage object. OpenAI's input tokens hold its cached ones."""
    made_whole(content, usage, _ANTHROPIC, is_beside=is_beside)
    if not content.cache_read_tokens:
        details = mapping(first(usage, "prompt_tokens_details", "input_tokens_details"))
        content.cache_read_tokens = count(details.get("cached_tokens")) or 0
    return content


def _count(source: Attributes, keys: tuple[str, ...]) -> int:
    for key in keys:
        if key in source:
            return count(source[key]) or 0
    return 0
