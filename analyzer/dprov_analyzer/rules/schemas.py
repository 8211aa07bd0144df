"""JSON Schema, loaded only by those who have a rule with one. No reference is ever fetched."""

import json
from functools import lru_cache
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import relevance
from jsonschema.protocols import Validator
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012


class SchemaFailure(Exception):
    """The schema could not be applied to a value."""


@lru_cache(maxsize=1024)
def validator(source: str) -> Validator:
    """Compile a schema, or raise a ValueError that says what to fix."""
    try:
        schema = json.loads(source) if source.lstrip().startswith("{") else None
        if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
            raise ValueError('write it as a table, such as { type = "object" }')
        kind = validator_for(schema, Draft202012Validator)
        kind.check_schema(schema)
        resource = Resource.from_contents(schema, DRAFT202012)
        _check_references(resource, Registry().resolver_with_root(resource))
    except SchemaError as error:
        raise ValueError(f"schema is not a JSON Schema: at {error.json_path}, {error.message}") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"schema is not a JSON Schema: {error}") from None
    # The default registry would download what it lacks.
    return kind(schema, registry=Registry())


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    target = resource.contents.get("$ref") if isinstance(resource.contents, dict) else None
    if isinstance(target, str):
        try:
            resolver.lookup(target)
        except Unresolvable:
            raise ValueError(f"$ref {target!r} is not within it, and nothing is fetched") from None
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner))


def misfits(source: str, value: Any) -> list[ValidationError]:
    """List how the value departs from the schema, the most relevant first."""
    try:
        return sorted(validator(source).iter_errors(value), key=relevance, reverse=True)
    except (Unresolvable, RecursionError) as error:
        raise SchemaFailure("a reference in its schema leads nowhere, or in a circle") from error
