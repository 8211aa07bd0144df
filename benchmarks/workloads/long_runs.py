"""A golden and a candidate of very many steps, alike or unlike in the ways that strain an alignment."""

from collections.abc import Callable
from random import Random

from benchmarks.workloads.agent import TOOLS, agent_run
from dprov_analyzer.otlp.span import Span

Calls = list[tuple[str, int]]
_STEPS_PER_EDIT = 100


def random_calls(count: int, seed: int = 0) -> Calls:
    random = Random(seed)
    return [(random.choice(TOOLS), random.randrange(10**6)) for _ in range(count)]


def _similar(count: int) -> tuple[Calls, Calls]:
    """Copy the calls, with one in a hundred dropped, added or swapped with the next."""
    golden, candidate = random_calls(count), []
    for edit, start in enumerate(range(0, count, _STEPS_PER_EDIT)):
        calls = golden[start : start + _STEPS_PER_EDIT]
        edits = calls[:1], [*calls[:2], ("export", start)], calls[:2][::-1]
        candidate += (*edits[edit % len(edits)], *calls[2:])
    return golden, candidate


def _unrelated(count: int) -> tuple[Calls, Calls]:
    return random_calls(count), random_calls(count, seed=1)


def _repeated(count: int) -> tuple[Calls, Calls]:
    return [("search", 1)] * count, [("search", 1)] * (count + count // 10)


KINDS: dict[str, Callable[[int], tuple[Calls, Calls]]] = {
    "similar": _similar,
    "unrelated": _unrelated,
    "one step repeated": _repeated,
}


def long_pair(kind: str, steps: int) -> list[list[Span]]:
    """Make two long runs of tool calls alone, so that every step has to be aligned."""
    return [agent_run(side, "long", calls, with_model=False) for side, calls in enumerate(KINDS[kind](steps))]
