"""CPU, wall time and memory of other processes."""

import ctypes
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.clocks import Cost
from benchmarks.setting import Setting

CHECKOUT = Path(__file__).parent.parent
DPROV = Path(sys.executable).with_name("dprov")
_POLL_SECONDS = 0.05
_IDLE_POLLS = 5
_PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class Finished:
    cost: Cost
    peak_bytes: int


def run_to_end(setting: Setting, *command: str | Path) -> Finished:
    launcher = [sys.executable, "-IS", Path(__file__).with_name("launcher.py"), *command]
    done = subprocess.run(
        launcher, cwd=setting.folder, env=setting.environment, capture_output=True, text=True, check=True
    )
    code, cpu, wall, peak_kib = map(float, done.stdout.split())
    if code:
        raise RuntimeError(f"{' '.join(map(str, command))} ended with {code:g}: {done.stderr}")
    return Finished(Cost(cpu, wall), int(peak_kib) * 1024)


@contextmanager
def running(
    command: Sequence[str | Path], folder: Path, environment: Mapping[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def wait_until(condition: Callable[[], object], process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"the server has ended or is stuck:\n{log.read_text()}")
        time.sleep(_POLL_SECONDS)


def timed_in(process: subprocess.Popen[bytes], work: Callable[[], object]) -> Cost:
    """What another process and its children spend while this one does the work."""
    cpu, wall = family_cpu_seconds(process.pid), time.perf_counter()
    work()
    return Cost(family_cpu_seconds(process.pid) - cpu, time.perf_counter() - wall)


def wait_until_idle(*pids: int) -> None:
    """Wait until these processes and their children have slept through a few polls."""
    polls = 0
    while polls < _IDLE_POLLS:
        threads = (
            stat for pid in pids for member in (pid, *children(pid)) for stat in _threads(member, "stat")
        )
        polls = polls + 1 if all(stat.rpartition(")")[2].split()[0] == "S" for stat in threads) else 0
        time.sleep(_POLL_SECONDS / _IDLE_POLLS)


def cpu_seconds(pid: int) -> float:
    """Read a process's CPU time from its own clock, since /proc counts only hundredths of a second."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def family_cpu_seconds(pid: int) -> float:
    """Read the CPU time of a process and its children, also those that have ended."""
    while True:
        before = children(pid)
        with suppress(OSError):
            user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            living = sum(map(cpu_seconds, [pid, *before]))
            # One that ended meanwhile may have been counted twice, or not at all.
            if before == children(pid):
                return living + (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def children(pid: int) -> list[int]:
    return sorted(int(child) for listed in _threads(pid, "children") for child in listed.split())


def _threads(pid: int, name: str) -> Iterator[str]:
    """Read one file of each of a process's threads."""
    for path in Path(f"/proc/{pid}/task").glob(f"*/{name}"):
        with suppress(OSError):
            yield path.read_text()


def peaks(process: subprocess.Popen[bytes]) -> list[int]:
    """The most resident memory that it, and each of its children, has had so far."""
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in (process.pid, *children(process.pid)))
    return [int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 for status in statuses]


def peak_bytes(process: subprocess.Popen[bytes]) -> int:
    """The sum of those peaks, which counts shared libraries once for each process."""
    return sum(peaks(process))


def database_bytes(path: Path) -> int:
    """Measure a closed SQLite file, with its log if that was left behind."""
    return sum(file.stat().st_size for file in (path, Path(f"{path}-wal")) if file.exists())
