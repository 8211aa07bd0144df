"""Short names for the path that a run took."""

from collections.abc import Iterable, Sequence
from hashlib import sha1

from dprov_analyzer.runs.step import Step
from dprov_otel.vocabulary import Priority


def fingerprint(pairs: Iterable[tuple[str, str]]) -> str:
    """The v1 formula: SHA-1 of `name:engine|` for each step."""
    path = "".join([f"{name}:{engine}|" for name, engine in pairs])
    return sha1(path.encode(), usedforsecurity=False).hexdigest()


def path_fingerprint(steps: Sequence[Step]) -> str:
    lowest = Priority.STRUCTURAL
    return fingerprint([(step.name, step.engine) for step in steps if step.priority >= lowest])


def tool_fingerprint(steps: Sequence[Step]) -> str:
    """Hash the tools' names alone, which are the same in any framework."""
    return fingerprint([(step.name, "") for step in steps if step.role == "tool"])
