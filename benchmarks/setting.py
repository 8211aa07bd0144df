"""What every row is given."""

import os
from dataclasses import dataclass
from pathlib import Path

_NOT_PASSED_ON = ("OTEL_", "DPROV_", "PHOENIX_", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Setting:
    # Empty, and deleted after the row.
    folder: Path
    cache: Path
    scale: float = 1.0
    with_peers: bool = True

    def sized(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.scale))

    @property
    def environment(self) -> dict[str, str]:
        """For the processes that are measured: no exporter is set, and bytecode is cached as usual."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_PASSED_ON)}
        return kept | {"PYTHONPYCACHEPREFIX": str(self.cache / "bytecode")}
