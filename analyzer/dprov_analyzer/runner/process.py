"""Start the agent's commands as child processes, pass signals on to them, and stop them."""

import atexit
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

from dprov_analyzer.errors import SettingsError

# Between SIGTERM and SIGKILL, in which an agent can send the spans that show where it hung.
_GRACE_SECONDS = 2.0
_FORWARDED = [kind for kind in signal.Signals if kind.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")]
_POLL_SECONDS = 0.02
_WATCH_SECONDS = 0.2
_MAX_LINE_BYTES = 2**20
_STDERR = 2
_IS_WINDOWS = os.name == "nt"
_CMD_SYNTAX = re.compile(r'["%&<>^|\r\n]')
# The process groups whose command has ended, and in which something still runs.
_left_over: set[int] = set()

# Is given a line, and whether it was written to stderr.
Output = Callable[[bytes, bool], None]


@dataclass(frozen=True)
class Ending:
    """How a command ended."""

    # Negative for the signal that killed the command.
    status: int
    # The first signal that was passed on to it, or 0.
    interrupted_by: int
    # Whether anything that it started is known to be running still.
    left_processes: Callable[[], bool]
    # Whether `left_processes` would know. On a terminal the command has no process group of its own.
    is_watched: bool
    # The time limit, if that is what ended it.
    timed_out_after: float = 0


class Interrupted(BaseException):
    """A signal was passed on to the command, which has ended. What it sent is stored."""

    def __init__(self, signal_number: int) -> None:
        self.exit_code = 128 + signal_number


class _Child:
    """A child process. If it leads a group, signals also reach what `sh -c` or `npm test` started."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], leads_group: bool, **options: Any
    ) -> None:
        self.leads_group = leads_group
        try:
            self.process = subprocess.Popen(resolved(command, environment), env=environment, **options)
        except OSError as error:
            hint = ". Give the program and its arguments as separate words" if " " in command[0] else ""
            raise SettingsError(f"cannot run {command[0]!r}: {error.strerror}{hint}") from error

    def has_processes(self) -> bool:
        return self.leads_group and _signal_group(self.process.pid, 0)

    def send(self, number: int) -> None:
        if self.leads_group:
            _signal_group(self.process.pid, number)
        # The terminal has sent it Ctrl-C already. A second would cut its clean-up short.
        elif number != signal.SIGINT:
            with suppress(ProcessLookupError, PermissionError):
                self.process.send_signal(number)

    def stop(self) -> None:
        if self.leads_group:
            _stop_groups([self.process.pid])
        else:
            self.process.kill()

    def stop_soon(self) -> None:
        """Stop it from another thread. It always gets a moment, as a wrapper may pass one Ctrl-C on twice."""
        timer = threading.Timer(0 if self.leads_group else _GRACE_SECONDS, self.stop)
        timer.daemon = True
        timer.start()

    def stop_at_exit(self) -> None:
        """Have what it left running end with dprov. Until then that may send spans, or serve other cases."""

        def forget_when_gone() -> None:
            # The group's id may then be given to an unrelated process.
            while self.has_processes():
                time.sleep(_WATCH_SECONDS)
            _left_over.discard(self.process.pid)

        if self.has_processes():
            _left_over.add(self.process.pid)
            threading.Thread(target=forget_when_gone, daemon=True).start()


class Processes:
    """Runs commands, one or several at a time."""

    def __init__(self) -> None:
        self._running: set[_Child] = set()
        # The first signal that was passed on, or 0.
        self.interrupted_by = 0

    @contextmanager
    def forwarding_signals(self) -> Iterator[None]:
        """Within this block, pass the main thread's signals on to the commands. A second one stops them."""
        with ExitStack() as stack:
            for number in _FORWARDED:
                # What `nohup` has us ignore, the command must ignore too.
                if signal.getsignal(number) is not signal.SIG_IGN:
                    stack.callback(signal.signal, number, signal.signal(number, self._forward))
            yield

    def _forward(self, number: int, _frame: object) -> None:
        # A signal's handler must take no lock.
        is_repeat, self.interrupted_by = self.interrupted_by, self.interrupted_by or number
        for child in self._running.copy():
            child.send(number)
            if is_repeat:
                child.stop_soon()

    def raise_if_interrupted(self) -> None:
        if self.interrupted_by:
            raise Interrupted(self.interrupted_by)

    def run_attached(
        self, command: Sequence[str], environment: Mapping[str, str], *, spare_stdout: bool
    ) -> Ending:
        """Run a command on our own streams, from the main thread. `spare_stdout` sends stdout to stderr."""
        # Only the terminal's foreground group may read from it, and the terminal signals that group itself.
        leads_group = not _IS_WINDOWS and not any(map(os.isatty, range(3)))
        with self.forwarding_signals():
            child = _Child(
                command,
                environment,
                leads_group,
                stdout=_STDERR if spare_stdout else None,
                process_group=0 if leads_group else None,
            )
            self._wait(child)
        if self.interrupted_by:
            child.stop_at_exit()
        return Ending(child.process.returncode, self.interrupted_by, child.has_processes, leads_group)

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
        """Run a command away from the terminal, and give its lines to `output`. A limit of 0 is none."""
        child = _Child(
            command,
            environment,
            not _IS_WINDOWS,
            cwd=folder,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # With a session of its own, a case that asks the terminal fails at once and is not suspended.
            start_new_session=not _IS_WINDOWS,
        )
        readers = [
            threading.Thread(target=_read_lines, args=[pipe, output, is_stderr], daemon=True)
            for pipe, is_stderr in ((child.process.stdout, False), (child.process.stderr, True))
        ]
        for reader in readers:
            reader.start()
        limit = limit_seconds if self._wait(child, limit_seconds) else 0
        child.stop_at_exit()
        for reader in readers:
            reader.join(_POLL_SECONDS)

        def left_processes() -> bool:
            # One that left the group shows by holding the pipes open.
            return any(reader.is_alive() for reader in readers) or child.has_processes()

        return Ending(child.process.returncode, self.interrupted_by, left_processes, child.leads_group, limit)

    def _wait(self, child: _Child, limit_seconds: float = 0) -> bool:
        """Wait, and return whether the time ran out. A timer is used, since `Popen.wait` would poll."""
        timed_out = threading.Event()

        def stop() -> None:
            timed_out.set()
            child.stop()

        self._running.add(child)
        if self.interrupted_by:
            child.send(self.interrupted_by)
        timer = threading.Timer(min(limit_seconds, threading.TIMEOUT_MAX), stop)
        if limit_seconds > 0:
            timer.start()
        child.process.wait()
        timer.cancel()
        if timer.is_alive():
            timer.join()
        self._running.discard(child)
        return timed_out.is_set()


def resolved(command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """Return the command, with the program that a shell would find on the child's `PATH`.

    Left to itself, Windows looks beside the base Python first, not in the venv, and never finds `npm.cmd`.
    """
    program = shutil.which(command[0], path=os.pathsep.join(os.get_exec_path(environment)))
    is_batch_file = _IS_WINDOWS and program and program.lower().endswith((".bat", ".cmd"))
    if is_batch_file and (unsafe := _CMD_SYNTAX.search(" ".join(command[1:]))):
        # An argument may be a test case's input, and no quoting keeps it text in every batch file.
        raise SettingsError(
            f"cannot run {program!r}: cmd.exe would interpret the {unsafe[0]!r} in its arguments. "
            "Run the program that this batch file starts, or read the case from DPROV_CASE"
        )
    return [program or command[0], *command[1:]]


def describe_failure(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with {status}"


def _read_lines(pipe: IO[bytes], output: Output, is_stderr: bool) -> None:
    with pipe:
        while line := pipe.readline(_MAX_LINE_BYTES):
            output(line if line.endswith(b"\n") else line + b"\n", is_stderr)


def _signal_group(group: int, number: int) -> bool:
    """Send a signal to a process group, and return whether the group exists. Signal 0 only asks that."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _stop_groups(groups: Collection[int]) -> None:
    """Send SIGTERM to the process groups, and SIGKILL to what is left of them after the grace period."""
    deadline = time.monotonic() + _GRACE_SECONDS
    left = [group for group in groups if _signal_group(group, signal.SIGTERM)]
    while (left := [group for group in left if _signal_group(group, 0)]) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    for group in left:
        _signal_group(group, signal.SIGKILL)


atexit.register(lambda: _stop_groups(_left_over.copy()))
