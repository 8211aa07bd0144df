"""Which contexts belong to a test case, and which ones `--case` picks."""

from collections.abc import Collection, Container, Sequence
from fnmatch import fnmatchcase

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.runs.numbering import unnumbered

_NAMES_SHOWN = 5


def case_of(context: str, ids: Container[str]) -> str | None:
    return next((name for name in (context, unnumbered(context)) if name in ids), None)


def pick(names: Collection[str], patterns: Sequence[str], source: str) -> set[str]:
    """Pick the names that match a pattern, or all with no pattern. An exact name is not read as a glob."""
    picked = set() if patterns else set(names)
    for pattern in patterns:
        matching = [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        if not matching:
            some = ", ".join(sorted(names)[:_NAMES_SHOWN]) + (", ..." if len(names) > _NAMES_SHOWN else "")
            raise SettingsError(f"--case {pattern!r} matches no test case in {source}, which has {some}")
        picked.update(matching)
    return picked


def pick_contexts(contexts: Collection[str], patterns: Sequence[str], source: str) -> set[str]:
    """Pick the contexts that match a pattern, with those of their cases' later runs."""
    picked = pick(set(contexts), patterns, source)
    return {context for context in contexts if case_of(context, picked) is not None}
