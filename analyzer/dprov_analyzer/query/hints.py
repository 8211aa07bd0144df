"""Hints on a query that is probably not meant: with a typo, `not has verfy` matches every run."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

from dprov_analyzer.query import nodes
from dprov_analyzer.query.actions import tool_in
from dprov_analyzer.query.checks import near
from dprov_analyzer.query.nodes import Glob, Name, Node
from dprov_analyzer.query.values import glob_matches
from dprov_analyzer.query.writing import quoted_if_needed

_LISTED = 5
_SUBJECTS = {
    "step": "no step is named",
    "inside": "no step or engine is named",
    "engine": "no step has the engine",
    "role": "no step has the role",
    "model": "no run used the model",
}


def query_hints(node: Node, names: Callable[[Any], Collection[str]]) -> list[str]:
    """Give a sentence for each name in the query that no run has.

    `names` gives the known ones of a kind: `step`, `engine`, `role`, `attribute` or one of `NAME_FIELDS`.
    """
    known = cache(names)
    hints = []
    for kind, name in dict.fromkeys(_names_in(node)):
        found = {*known("step"), *known("engine")} if kind == "inside" else known(kind)
        # A store knows the names of tools, and not those of their actions.
        tool = tool_in(name) if kind == "step" and (isinstance(name, Glob) or "*" not in name) else None
        if tool and any(glob_matches(tool, step) for step in found):
            continue
        if isinstance(name, Glob):
            if not any(glob_matches(name.pattern, other) for other in (*found, "")):
                hints.append(f"{_subject(kind)} like {json.dumps(name.pattern, ensure_ascii=False)}")
        elif name and name not in found:
            hints.append(_hint(kind, name, found))
    # An empty store lacks every name, and says so itself.
    return hints if hints and known("step") else []


def is_bare_version(text: str) -> bool:
    """Whether it is a version such as `1.4`, which as a query would ask for a step of that name."""
    return re.fullmatch(r"v?\d[\w.+-]*", text) is not None


def hints_on_no_match(node: Node) -> list[str]:
    """Explain why `failed` found nothing, although drift or a run's page may say that its step fails."""
    if not any(step.failed for term, _ in nodes.walk(node) for step in nodes.patterns_of(term)):
        return []
    return [
        "`failed` asks for a span's status. To find a tool that only returns an error, give its step "
        "`fails_when = true` in the settings, run `dprov reindex --config dprov.toml`, "
        "and ask for `anomalous`"
    ]


def _names_in(root: Node) -> Iterator[tuple[str, Name]]:
    for node, _ in nodes.walk(root):
        if isinstance(node, nodes.Attribute):
            yield "attribute", node.key
        elif isinstance(node, nodes.Compare) and node.field in nodes.NAME_FIELDS:
            yield node.field, Glob(str(node.value)) if node.op == "like" else str(node.value)
        for step in nodes.patterns_of(node):
            parts = {"step": step.name, "role": step.role, "engine": step.engine, "inside": step.inside}
            yield from ((kind, name) for kind, name in parts.items() if name is not None)


def _subject(kind: str) -> str:
    return _SUBJECTS.get(kind, f"no run has the {kind}")


def _hint(kind: str, name: str, known: Collection[str]) -> str:
    hint, others = f"{_subject(kind)} {quoted_if_needed(name)}", sorted(filter(None, known))
    if "*" in name and kind not in ("role", "attribute"):
        return f"{hint}; for a glob, write like {quoted_if_needed(name)}"
    field, colon, value = name.partition(":")
    if kind == "step" and colon and field.lower() in nodes.TEXT_FIELDS:
        return f"{hint}; did you mean {field.lower()} = {quoted_if_needed(value)}?"
    if kind == "step" and not near(name, others) and (flags := near(name, nodes.FLAG_FIELDS)):
        return f"{hint}; did you mean the condition {flags[0]}?"
    if close := near(name, others) or [other for other in others if name.lower() in other.lower()][:3]:
        return f"{hint}; did you mean {' or '.join(map(quoted_if_needed, close))}?"
    if kind not in ("step", "inside") and len(others) <= _LISTED:
        return f"{hint}; known: {', '.join(map(quoted_if_needed, others)) or 'none'}"
    return hint
