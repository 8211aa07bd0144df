"""The processes of test cases that run side by side, each with a time limit."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from dprov_analyzer.runner.process import Ending, cannot_run, group_exists, resolved, stop_at_exit, stop_group

_HAS_GROUPS = os.name == "posix"
_POLL_SECONDS = 0.02
_MAX_LINE_BYTES = 2**20

Child = subprocess.Popen[bytes]
# Is given a line, and whether it was written to stderr.
Output = Callable[[bytes, bool], None]


class CaseProcesses:
    def __init__(self) -> None:
        self._running: set[Child] = set()
        self.interrupted_by = 0

    def forward(self, number: int) -> None:
        """Pass a signal on to all that run, and end them if it is not the first. It takes no lock."""
        is_repeat, self.interrupted_by = self.interrupted_by, self.interrupted_by or number
        for child in self._running.copy():
            _send(child, number)
            if is_repeat:
                threading.Thread(target=_stop, args=[child], daemon=True).start()

    def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        output: Output,
        limit_seconds: float,
        *,
        stdin: IO[bytes] | None = None,
        folder: str | None = None,
    ) -> Ending:
        """Run a case's command and wait for it. A limit of 0 is none."""
        try:
            # With a session of its own, a case that asks the terminal fails at once and is not suspended.
            child = subprocess.Popen(
                resolved(command, environment),
                env=environment,
                cwd=folder,
                stdin=stdin or subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=_HAS_GROUPS,
            )
        except OSError as error:
            raise cannot_run(command, error) from error
        self._running.add(child)
        if self.interrupted_by:
            _send(child, self.interrupted_by)
        readers = [
            threading.Thread(target=_read_lines, args=[pipe, output, pipe is child.stderr], daemon=True)
            for pipe in (child.stdout, child.stderr)
        ]
        for reader in readers:
            reader.start()
        timed_out = self._wait(child, limit_seconds)
        self._running.discard(child)
        if _HAS_GROUPS:
            stop_at_exit(child.pid)

        def left_processes() -> bool:
            # One that left the group shows by holding the pipes open.
            return any(reader.is_alive() for reader in readers) or (_HAS_GROUPS and group_exists(child.pid))

        for reader in readers:
            reader.join(_POLL_SECONDS)
        limit = limit_seconds if timed_out else 0
        return Ending(child.returncode, self.interrupted_by, left_processes, _HAS_GROUPS, limit)

    def _wait(self, child: Child, limit_seconds: float) -> bool:
        """Wait, and return whether the time ran out. A timer is used, since `Popen.wait` would poll."""
        timed_out = threading.Event()

        def stop() -> None:
            timed_out.set()
            _stop(child)

        timer = threading.Timer(min(limit_seconds, threading.TIMEOUT_MAX), stop)
        if limit_seconds > 0:
            timer.start()
        child.wait()
        timer.cancel()
        if timer.is_alive():
            timer.join()
        return timed_out.is_set()


def _stop(child: Child) -> None:
    if _HAS_GROUPS:
        stop_group(child.pid)
    else:
        child.terminate()


def _send(child: Child, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if _HAS_GROUPS:
            os.killpg(child.pid, number)
        elif number != signal.SIGINT:
            child.terminate()


def _read_lines(pipe: IO[bytes], output: Output, is_stderr: bool) -> None:
    with pipe:
        while line := pipe.readline(_MAX_LINE_BYTES):
            output(line if line.endswith(b"\n") else line + b"\n", is_stderr)
