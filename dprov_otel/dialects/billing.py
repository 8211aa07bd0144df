"""What a span says that it cost, and which model and provider did the work."""

import math
import re
from functools import lru_cache
from typing import Any, Final

from dprov_otel.dialects.model import Attributes
from dprov_otel.dialects.values import count, first, mapping, parsed, text
from dprov_otel.dialects.withheld import is_withheld

# No standard names a cost. These are OpenInference's, Logfire's and Pydantic AI's, OpenRouter's,
# OpenLIT's, LiteLLM's and Claude Code's.
_TOTALS: Final = (
    *("llm.cost.total", "operation.cost", "gen_ai.usage.total_cost", "gen_ai.usage.cost"),
    *("gen_ai.cost.total_cost", "cost_usd"),
)
_HALVES: Final = (
    ("llm.cost.prompt", "llm.cost.completion"),
    ("gen_ai.usage.input_cost", "gen_ai.usage.output_cost"),
)
# JSON objects with a total, its parts, or both.
_BREAKDOWNS: Final = ("langfuse.observation.cost_details", "mlflow.llm.cost")
COST_KEYS: Final = frozenset((*_TOTALS, *(keys[0] for keys in _HALVES), *_BREAKDOWNS))

# The model that was asked for, then the one that answered.
_MODELS: Final = (
    *("gen_ai.request.model", "ai.model.id", "langfuse.observation.model.name", "mlflow.llm.model"),
    *("llm.model_name", "embedding.model_name", "gen_ai.response.model", "ai.response.model"),
)
_PROVIDERS: Final = (
    *("gen_ai.provider.name", "llm.provider", "ai.model.provider", "gen_ai.system", "llm.system"),
    "mlflow.llm.provider",
)
# A reply states the tier that served the call, which need not be the one that was asked for.
_REPLY_TIERS: Final = (
    *("openai.response.service_tier", "gen_ai.openai.response.service_tier"),
    *("anthropic.response.service_tier", "gen_ai.response.service_tier"),
)
_REQUEST_TIERS: Final = tuple(key.replace("response", "request") for key in _REPLY_TIERS)
# JSON that may hold the provider's own reply or usage, and likewise its request.
_RAW_REPLIES: Final = (
    *("output.value", "gen_ai.completion", "mlflow.spanOutputs", "response_data", "response"),
    *("langfuse.observation.output", "ai.response.providerMetadata", "haystack.component.output"),
    "haystack.agent.step.llm.output",
)
_RAW_REQUESTS: Final = (
    *("llm.invocation_parameters", "langsmith.metadata.ls_invocation_params", "invocation_params"),
    *("langfuse.observation.model.parameters", "request_data", "model_settings"),
)
_TIER_SOURCES: Final = (*_REPLY_TIERS, *_RAW_REPLIES, *_REQUEST_TIERS, *_RAW_REQUESTS)
_HOUR_WRITES: Final = (
    *(
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        "gen_ai.usage.details.cache_write_1h_tokens",
    ),
    "gen_ai.usage.details.ephemeral_1h_input_tokens",
)
RATE_KEYS: Final = frozenset((*_TIER_SOURCES, *_HOUR_WRITES))
_TIER_FIELDS: Final = ("speed", "service_tier", "serviceTier")
_tiers_in = re.compile(r'"(?:service_?[tT]ier|speed)": ?"(\w+)"').findall
_hour_writes_in = re.compile(r'"ephemeral_1h_input_tokens": ?(\d{1,12})').search
_STANDARD_TIERS: Final = frozenset({"auto", "default", "standard", "standard_only"})
# Where providers and frameworks keep such fields. A tool's arguments may have the same names.
_HOLDERS: Final = (
    *("generations", "message", "kwargs", "data", "response_metadata", "generation_info", "llm_output"),
    *("usage", "replies", "meta", "openai", "anthropic", "extra_body", "extra_args", "model_kwargs"),
)
_MAX_NAME_CHARACTERS: Final = 256
_MAX_DOLLARS: Final = 1e9


def reported_cost(attributes: Attributes, scope: str) -> float | None:
    """The cost in dollars that a span states under one of `COST_KEYS`, else None."""
    for key in _TOTALS:
        if key in attributes and (cost := _dollars(attributes[key])) is not None:
            # OpenLIT writes 0 for a model that its own table lacks.
            return None if not cost and scope.startswith("openlit") else cost
    for keys in _HALVES:
        if (cost := _sum([attributes.get(key) for key in keys])) is not None:
            return cost
    for key in _BREAKDOWNS:
        if parts := mapping(attributes.get(key)):
            total = parts.get("total", parts.get("total_cost"))
            return _sum(list(parts.values())) if total is None else _dollars(total)
    return None


def model_names(attributes: Attributes) -> list[str]:
    """The names that a span gives its model, the most specific last."""
    names = []
    for key in _MODELS:
        if key in attributes and (name := _name(attributes[key])):
            names.append(name)
    return names


def provider_name(attributes: Attributes) -> str:
    for key in _PROVIDERS:
        if key in attributes:
            return _name(attributes[key])
    return ""


def service_tier(attributes: Attributes) -> str:
    """A call's service tier, such as `priority`, `flex`, `batch` or `fast`. Empty for the standard one."""
    for key in _TIER_SOURCES:
        if key in attributes and (tiers := _tiers_under(key, attributes[key])):
            return next((_name(tier).lower() for tier in tiers if tier not in _STANDARD_TIERS), "")
    return ""


def _tiers_under(key: str, value: Any) -> list[str]:
    """Find service tiers. Ingest waits on this, so JSON is parsed only if it names an unusual tier."""
    if type(value) is not str or key.endswith("_tier"):
        return [value] if type(value) is str else []
    if "service" not in value and "speed" not in value:
        return []
    tiers = _tiers_in(value)
    return tiers if _STANDARD_TIERS.issuperset(tiers) else _stated_tiers(parsed(value))


def _stated_tiers(raw: Any) -> list[str]:
    tiers, pending = [], [raw]
    for value in pending:
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            tiers += [value[field] for field in _TIER_FIELDS if isinstance(value.get(field), str)]
            pending += [value[key] for key in _HOLDERS if key in value]
    return tiers


def hour_cache_writes(attributes: Attributes) -> int:
    """How many input tokens went into the cache for an hour, which costs more than for five minutes."""
    if tokens := count(first(attributes, *_HOUR_WRITES)):
        return tokens
    for key in _RAW_REPLIES:
        if type(raw := attributes.get(key)) is str and (match := _hour_writes_in(raw)):
            return int(match[1])
    return 0


def _name(value: Any) -> str:
    return _readable(value) if isinstance(value, str) and len(value) <= _MAX_NAME_CHARACTERS else ""


@lru_cache(maxsize=1024)
def _readable(name: str) -> str:
    # MLflow writes every attribute as JSON.
    if name[:1] == '"':
        name = text(parsed(name))
    return "" if is_withheld(name) else name


def _dollars(value: Any) -> float | None:
    value = parsed(value)
    return float(value) if type(value) in (int, float) and 0 <= value < _MAX_DOLLARS else None


def _sum(values: list[Any]) -> float | None:
    parts = [part for part in map(_dollars, values) if part is not None]
    return math.fsum(parts) if len(parts) == len(values) else None
