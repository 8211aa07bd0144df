"""promptfoo's Nunjucks templates, which Jinja renders alike."""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Environment, Template


class TemplateError(ValueError):
    pass


def rendered(value: Any, variables: Mapping[str, Any]) -> Any:
    """Fill in the templates in every text of a JSON value."""
    if isinstance(value, dict):
        return {key: rendered(inner, variables) for key, inner in value.items()}
    if isinstance(value, list):
        return [rendered(inner, variables) for inner in value]
    if not (isinstance(value, str) and ("{{" in value or "{%" in value)):
        return value
    try:
        return _template(value).render(variables)
    except Exception as error:
        # An expression in a template can raise anything.
        raise TemplateError(str(error)) from None


@lru_cache(maxsize=256)
def _template(text: str) -> "Template":
    return _environment().from_string(text)


@cache
def _environment() -> "Environment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    def as_javascript(value: Any) -> Any:
        return _dump(value) if isinstance(value, bool | dict) else value

    environment = SandboxedEnvironment(
        undefined=StrictUndefined, keep_trailing_newline=True, finalize=as_javascript
    )
    environment.filters |= {"dump": _dump, "load": json.loads}
    return environment


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
