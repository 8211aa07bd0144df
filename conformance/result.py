"""The outcome of one check."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Result:
    name: str
    expected: Any
    actual: Any

    @property
    def passed(self) -> bool:
        return bool(self.actual == self.expected)
