"""Long lists, a page at a time."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Paging:
    """The stretch of a long list that one page shows. Pages count from 1."""

    page: int
    size: int
    total: int

    @staticmethod
    def nearest(page: int | None, size: int, total: int) -> "Paging":
        last = max(1, -(-total // size))
        return Paging(min(page or 1, last), size, total)

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)
