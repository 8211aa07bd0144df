"""What the workers of xdist have proved, shared so that each need not prove it again."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, json


class Proof(Struct, frozen=True):
    """How many cases of one test regressed, and the kind and step of each proved finding."""

    regressed: int
    proved: list[tuple[str, str]]


class SharedProofs:
    """Shares proofs through a folder, with one file for each worker. A remote worker works alone."""

    def __init__(self, folder: Path) -> None:
        self._own = folder / f"{os.getpid()}.jsonl"
        self._read_bytes: dict[Path, int] = {}

    def tell(self, proof: Proof) -> None:
        with suppress(OSError), self._own.open("ab") as file:
            file.write(json.encode(proof) + b"\n")

    def news(self) -> Iterator[Proof]:
        for path in self._own.parent.glob("*.jsonl"):
            if path == self._own:
                continue
            with path.open("rb") as file:
                file.seek(self._read_bytes.setdefault(path, 0))
                # The last line may be half written.
                lines = [line for line in file if line.endswith(b"\n")]
            self._read_bytes[path] += sum(map(len, lines))
            yield from (json.decode(line, type=Proof) for line in lines)
