"""The defaults that tools declare. A default that is spelled out is the same call as one that is left out."""

from collections.abc import Mapping
from typing import Any, Final

from dprov_analyzer.features.arguments.leaves import Leaf, key_of, number_in, walk
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.values import mapping

# A schema may refer to itself.
_MAX_SCHEMA_PLACES: Final = 1_000


def declared_defaults(run: Run) -> dict[str, dict[str, str]]:
    """Find the key of each default, by tool and field, in what the model was offered or the tool's span."""
    calls = {step.name: step for step in run.steps if step.role == "tool"}
    spans = {span.span_id: span for span in run.spans} if calls else {}
    found = {}
    for name, step in calls.items():
        schemas = [(setup.tools or {}).get(name, {}).get("parameters") for setup in run.setups]
        if step.span_id in spans and (own := mapping(spans[step.span_id].attributes.get("tool.parameters"))):
            schemas.append(own if "properties" in own else {"properties": own})
        if defaults := next(filter(None, map(_defaults_in, schemas)), None):
            found[name] = defaults
    return found


def is_default(leaf: Leaf, defaults: Mapping[str, str]) -> bool:
    return leaf.field in defaults and defaults[leaf.field] == default_key([leaf.value])


def default_key(values: list[Any]) -> str:
    """Digest the values of one field. A number in quotes is that number."""
    return " ".join(key_of(value if (number := number_in(value)) is None else number) for value in values)


def _defaults_in(schema: Any) -> dict[str, str]:
    found: dict[str, str] = {}
    places: list[tuple[str, Any]] = [("", schema)]
    for field, place in places:
        if len(places) > _MAX_SCHEMA_PLACES:
            break
        if not isinstance(place, dict):
            continue
        if field and (values := [value for _, inner, value in walk(place.get("default")) if not inner]):
            found.setdefault(field, default_key(values))
        if isinstance(properties := place.get("properties"), dict):
            places += [(f"{field}.{key}" if field else key, inner) for key, inner in properties.items()]
        options = [place.get("items"), _referred(place.get("$ref"), schema)]
        for key in ("anyOf", "allOf"):
            options += place[key] if isinstance(place.get(key), list) else ()
        places += [(field, option) for option in options if option]
    return found


def _referred(reference: Any, schema: Any) -> Any:
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return None
    for key in reference.split("/")[1:]:
        schema = schema.get(key) if isinstance(schema, dict) else None
    return schema
