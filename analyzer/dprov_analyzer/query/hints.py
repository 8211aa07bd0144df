"""Advice on a query that is valid but probably not what was meant."""

from collections.abc import Collection

from dprov_analyzer.query.checks import near
from dprov_analyzer.query.nodes import Node, patterns_of, walk
from dprov_analyzer.query.writing import quoted_if_needed


def named_steps(node: Node) -> list[str]:
    """The step names that the query spells out, each once."""
    names = (pattern.name for term, _ in walk(node) for pattern in patterns_of(term))
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def unknown_name_hints(node: Node, step_names: Collection[str]) -> list[str]:
    """A sentence for each name that no step has: with a typo, `not has verfy` matches every run."""
    return [_hint(name, step_names) for name in named_steps(node) if name not in step_names]


def _hint(name: str, step_names: Collection[str]) -> str:
    hint = f"no step is named {quoted_if_needed(name)}"
    if "*" in name:
        return f"{hint}; for a glob, write like {quoted_if_needed(name)}"
    close = near(name, step_names) or [known for known in step_names if name.lower() in known.lower()][:3]
    return f"{hint}; did you mean {' or '.join(map(quoted_if_needed, close))}?" if close else hint
