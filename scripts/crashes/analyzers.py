"""`dprov serve` in processes that are cheap to start, and that leave word of what they died in.

Importing takes most of a start. So each is forked from a parent that has imported the modules, and has
opened no store, socket or thread: gRPC does not survive a fork once it has been used.
"""

import gc
import multiprocessing
import os
import pkgutil
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.workloads.agent import agent_run
from dprov_analyzer import build_runs, cli, population, server
from dprov_analyzer.server import workers
from dprov_analyzer.store import worker
from dprov_analyzer.store.sql.store import SqlStore
from dprov_analyzer.store.sqlite.database import SQLiteDatabase

# They overlap. The write is the server's own, and not a worker's.
ACTIVITIES = REQUEST, JOB, WRITE = "storing a request", "a worker's job", "a write of the server's"
_FORKED_WORKERS = 5
_START_SECONDS = 120
_POLL_SECONDS = 0.01
_ALSO_IMPORTED = "dprov_analyzer.cli.serve", "grpc._server", "encodings.idna"


class Analyzer:
    """One place behind the load balancer, and the process that has it now."""

    def __init__(self, parent: Connection, number: int, log: Path, doing: Any) -> None:
        # `doing` has the number of threads in each activity, and then the worker that was asked last.
        self._parent, self._number, self._log, self._doing = parent, number, log, doing
        self._pid = 0
        # By protocol. None while it takes no requests.
        self.addresses: dict[str, str] | None = None

    def start(self) -> None:
        self._doing[:] = [0] * (len(ACTIVITIES) + 1)
        self._log.write_text("")
        self._pid = self._ask("start", self._number)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while "Ready" not in (said := self._log.read_text()):
            if time.monotonic() > deadline or "dprov: " in said or "Traceback" in said:
                sys.exit(f"An analyzer did not start:\n{said}")
            time.sleep(_POLL_SECONDS)
        self.addresses = dict(re.findall(r"OTLP/(\w+) +http://(\S+)", said))

    def wait_for_a_job(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._doing[ACTIVITIES.index(JOB)] and time.monotonic() < deadline:
            time.sleep(0.001)

    def kill_worker(self) -> list[str] | None:
        """Kill the worker that was asked last. Returns its activities, or None if it is gone."""
        pid = self._doing[-1]
        with suppress(OSError):
            state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
            if int(parent) == self._pid and state != "Z":
                is_busy = self._doing[ACTIVITIES.index(JOB)]
                os.kill(pid, signal.SIGKILL)
                return [JOB] if is_busy else []
        return None

    def kill(self, *, with_workers: bool = True) -> list[str]:
        """Kill the process, and return the activities that it was in the middle of."""
        (os.killpg if with_workers else os.kill)(self._pid, signal.SIGKILL)
        self.addresses = None
        code, said = self._ask("wait", self._pid), self._log.read_text()
        if code != -signal.SIGKILL or "Traceback" in said:
            sys.exit(f"An analyzer failed before it was killed:\n{said}")
        return [name for name, threads in zip(ACTIVITIES, self._doing, strict=False) if threads]

    def _ask(self, *request: object) -> int:
        self._parent.send(request)
        return self._parent.recv()


@contextmanager
def analyzers(count: int, db: str, folder: Path) -> Iterator[list[Analyzer]]:
    """Prepare analyzers, not yet started. Enter this before the process uses gRPC, a store or threads."""
    forking = multiprocessing.get_context("fork")
    places = [
        (folder / f"{number}.log", forking.RawArray("i", len(ACTIVITIES) + 1)) for number in range(count)
    ]
    ours, theirs = forking.Pipe()
    parent = forking.Process(target=_be_parent, args=(theirs, ours, db, places))
    parent.start()
    theirs.close()
    try:
        yield [Analyzer(ours, number, *place) for number, place in enumerate(places)]
    finally:
        ours.close()
        parent.join()


def _be_parent(requests: Connection, other_end: Connection, db: str, places: list[tuple[Path, Any]]) -> None:
    other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    database = _import_all(db)
    gc.freeze()
    children = set()
    with suppress(EOFError, ConnectionError):
        while True:
            verb, value = requests.recv()
            if verb == "wait":
                children.remove(value)
                requests.send(os.waitstatus_to_exitcode(os.waitpid(value, 0)[1]))
            elif pid := os.fork():
                os.setpgid(pid, pid)
                children.add(pid)
                requests.send(pid)
            else:
                requests.close()
                _serve(db, database, *places[value])
    for pid in children:
        os.killpg(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def _import_all(db: str) -> type:
    """Import all that a server needs, lazy imports too, and return the class of its database."""
    for package in (server, population):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    for name in _ALSO_IMPORTED:
        import_module(name)
    # This loads the table of prices.
    _ = build_runs(agent_run(0, "", []))[0].cost
    if not db.startswith("postgres"):
        return SQLiteDatabase
    from dprov_analyzer.store.postgres.database import PostgresDatabase

    return PostgresDatabase


def _serve(db: str, database: Any, log: Path, doing: Any) -> None:
    try:
        os.setpgid(0, 0)
        os.chdir(log.parent)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        _fork_workers()
        _watch(database, doing)
        sys.argv = ["dprov", "serve", "--db", db, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        sys.argv += ["--workers", "2"]
        cli.main()
    finally:
        os._exit(1)


def _fork_workers() -> None:
    """Fork some workers now, before there are threads, for the server to take in place of new programs."""

    def be_worker() -> None:
        try:
            os.closerange(3, 1024)
            sys.stdin = open(0)  # noqa: SIM115
            worker.main()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)

    start, pipes = subprocess.Popen, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    forked = [start(["true"], preexec_fn=be_worker, **pipes) for _ in range(_FORKED_WORKERS)]
    subprocess.Popen = lambda *command, **options: forked.pop() if forked else start(*command, **options)


def _watch(database: Any, doing: Any) -> None:
    """Counts the threads in each activity, in memory that outlives the process. It changes nothing else."""
    lock = threading.Lock()

    @contextmanager
    def busy(activity: str) -> Iterator[None]:
        index = ACTIVITIES.index(activity)
        with lock:
            doing[index] += 1
        try:
            yield
        finally:
            with lock:
                doing[index] -= 1

    SqlStore.append = busy(REQUEST)(SqlStore.append)
    ask, writing = workers._Worker._ask, database.writing

    def watched_ask(self: Any, *arguments: Any) -> bool:
        doing[-1] = self.process.pid
        with busy(JOB):
            return ask(self, *arguments)

    @contextmanager
    def watched_writing(*arguments: Any, **options: Any) -> Iterator[Any]:
        # From when it has its lock until it has committed.
        with ExitStack() as stack, writing(*arguments, **options) as db:
            stack.enter_context(busy(WRITE))
            yield db

    workers._Worker._ask, database.writing = watched_ask, watched_writing
