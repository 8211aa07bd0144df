"""`dprov serve` as users start it, on a new store, and the floor that it is held against."""

import re
import sqlite3
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from benchmarks.clocks import Cost, timed
from benchmarks.exporters import EXPORTERS
from benchmarks.processes import DPROV, cpu_seconds, running, timed_in, wait_until, wait_until_idle
from benchmarks.setting import Setting
from dprov_analyzer import open_store
from dprov_analyzer.store.sql.store import SqlStore

_FREE_PORT = "127.0.0.1:0"
_ANY_PENDING = """SELECT EXISTS (SELECT 1 FROM requests)
    OR EXISTS (SELECT 1 FROM traces WHERE (derived_edition < edition OR behind))"""


@dataclass
class Served:
    process: subprocess.Popen[bytes]
    log: Path
    # The same store, opened here. It is asked only for counts, which derive nothing.
    store: SqlStore
    # The server's own CPU until the last reply of `ingest`. That includes handing jobs to its workers.
    cpu_to_acknowledge: float = 0.0

    def address(self, protocol: str) -> str:
        (address,) = re.findall(rf"OTLP/{protocol} +http://(\S+)", self.log.read_text())
        return address

    def ingest(self, requests: Iterable[bytes], protocol: str = "HTTP") -> Cost:
        """All that the server and its workers spend until every span is acknowledged and analysed."""
        address = self.address(protocol)

        def send_and_wait() -> None:
            before = cpu_seconds(self.process.pid)
            EXPORTERS[protocol](address, requests)
            self.cpu_to_acknowledge = cpu_seconds(self.process.pid) - before
            self.wait_until_derived()

        return timed_in(self.process, send_and_wait)

    def wait_until_derived(self) -> None:
        def is_done() -> bool:
            with self.store._read_now() as db:
                return not db.execute(_ANY_PENDING).fetchone()[0]

        wait_until(is_done, self.process, self.log)
        wait_until_idle(self.process.pid)

    def expect(self, spans: int, runs: int) -> None:
        held = self.store.stats()
        if (held.spans, held.runs) != (spans, runs):
            raise RuntimeError(f"{spans} spans of {runs} runs were sent, and the store has {held}")


@contextmanager
def serving(setting: Setting, store: str | None = None, workers: int | None = None) -> Iterator[Served]:
    folder = Path(mkdtemp(dir=setting.folder))
    db, log = store or folder / "runs.db", folder / "log"
    command = [DPROV, "serve", "--db", db, "--grpc", _FREE_PORT, "--http", _FREE_PORT]
    # At a size that only tries the row out, starting workers would take most of the time.
    workers = 0 if setting.scale < 0.01 else workers
    command += [] if workers is None else ["--workers", str(workers)]
    with running(command, folder, setting.environment, log) as process:
        wait_until(lambda: "Ready" in log.read_text(), process, log)
        wait_until_idle(process.pid)
        with open_store(db, create=False) as opened:
            yield Served(process, log, opened)


def floor(setting: Setting, requests: Sequence[bytes]) -> Cost:
    """The least that a durable receiver can do: parse each request, and commit it as it came."""
    with (
        TemporaryDirectory(dir=setting.folder) as folder,
        closing(sqlite3.connect(Path(folder, "floor.db"), isolation_level=None)) as db,
    ):
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE requests (data)")

        def receive() -> None:
            for request in requests:
                TracesData.FromString(request)
                db.execute("INSERT INTO requests VALUES (?)", (request,))

        return timed(receive)
