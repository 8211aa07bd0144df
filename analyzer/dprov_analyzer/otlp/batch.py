"""What a reader hands over: the spans it could read, and word of those it could not."""

from typing import Final

from msgspec import Struct

from dprov_analyzer.otlp.span import Span

_MAX_PROBLEMS: Final = 10
_MAX_SHOWN: Final = 60


class Batch(Struct):
    """`problems` holds the reasons for the first few of the `rejected` spans."""

    spans: list[Span]
    rejected: int = 0
    problems: list[str] = []

    def reject(self, name: object, reason: object, count: int = 1) -> None:
        self.rejected += count
        if count and len(self.problems) < _MAX_PROBLEMS:
            subject = f"span {quoted(name)}" if name else "a span" if count == 1 else f"{count} spans"
            self.problems.append(f"{subject}: {reason}")

    def extend(self, other: "Batch") -> None:
        self.spans += other.spans
        self.rejected += other.rejected
        self.problems += other.problems[: _MAX_PROBLEMS - len(self.problems)]


def quoted(value: object) -> str:
    """A value from the input, short and with control characters escaped, to stand in a message."""
    if isinstance(value, dict | list):
        return "{...}" if isinstance(value, dict) else "[...]"
    shown = repr(value[: _MAX_SHOWN + 1] if isinstance(value, str) else value)
    return shown if len(shown) <= _MAX_SHOWN else shown[:_MAX_SHOWN] + "..."
