"""What the tests so far have proved, so that later tests need not prove it again."""

import os
from collections import Counter
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from msgspec import Struct, json


class Proof(Struct, frozen=True):
    """How many cases of one test regressed, and the kind and step of each proved finding."""

    regressed: int
    proved: list[tuple[str, str]]


class Proofs:
    """The sum of the proofs. xdist's workers share theirs through a folder, unless they are remote."""

    def __init__(self, folder: str | None) -> None:
        self.regressed, self.proved = 0, Counter[tuple[str, str]]()
        self._own = Path(folder, f"{os.getpid()}.jsonl") if folder else None
        self._read_bytes = Counter[Path]()

    def add(self, proof: Proof) -> None:
        self._count(proof)
        if self._own:
            with suppress(OSError), self._own.open("ab") as file:
                file.write(json.encode(proof) + b"\n")

    def read_others(self) -> None:
        """Add what the other workers have written since the last call."""
        for path in set(self._own.parent.glob("*.jsonl")) - {self._own} if self._own else ():
            with path.open("rb") as file:
                file.seek(self._read_bytes[path])
                # The last line may be half written.
                for line in takewhile(lambda line: line.endswith(b"\n"), file):
                    self._read_bytes[path] += len(line)
                    self._count(json.decode(line, type=Proof))

    def _count(self, proof: Proof) -> None:
        self.regressed += proof.regressed
        self.proved.update(proof.proved)
