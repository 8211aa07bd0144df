"""The agent's command as a child process that gets the signals meant for it."""

import atexit
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from dprov_analyzer.errors import SettingsError

# Between SIGTERM and SIGKILL, in which an agent can send the spans that show where it hung.
GRACE_SECONDS = 2.0

_FORWARDED = [kind for kind in signal.Signals if kind.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")]
_POLL_SECONDS = 0.02
_WATCH_SECONDS = 0.2
_STDERR = 2
_IS_WINDOWS = os.name == "nt"
_CMD_SYNTAX = re.compile(r'["%&<>^|\r\n]')
# The process groups whose command has ended, and in which something still runs.
_left_over: set[int] = set()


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
    is_watched: bool = False
    # The time limit, if that is what ended it.
    timed_out_after: float = 0


class Interrupted(BaseException):
    """A signal was passed on to the command, which has ended. What it sent is stored."""

    def __init__(self, signal_number: int) -> None:
        self.exit_code = 128 + signal_number


def run_command(command: Sequence[str], environment: Mapping[str, str], *, spare_stdout: bool) -> Ending:
    """Wait for the command, from the main thread. With `spare_stdout` its output goes to stderr."""
    # In a group of its own, a signal reaches what `sh -c` or `npm test` started too. But only the
    # terminal's foreground group may read from it, and the terminal signals that whole group itself.
    own_group = os.name == "posix" and not any(map(os.isatty, range(3)))
    child: subprocess.Popen[bytes] | None = None
    received: list[int] = []

    def forward(number: int) -> None:
        received.append(number)
        if child is not None:
            _send(child, number, own_group)
            if len(received) > 1:
                _kill_later(child, own_group)

    with handling_signals(forward):
        try:
            started = subprocess.Popen(
                resolved(command, environment),
                env=environment,
                stdout=_STDERR if spare_stdout else None,
                process_group=0 if own_group else None,
            )
        except OSError as error:
            raise cannot_run(command, error) from error
        child, early = started, received[:]
        for number in early:
            _send(started, number, own_group)
        status = started.wait()
    if received and own_group:
        stop_at_exit(started.pid)
    interrupted_by = received[0] if received else 0
    return Ending(
        status, interrupted_by, lambda: own_group and group_exists(started.pid), is_watched=own_group
    )


def resolved(command: Sequence[str], environment: Mapping[str, str]) -> list[str]:
    """The command, with the program that a shell would find on the child's `PATH`.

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


def cannot_run(command: Sequence[str], error: OSError) -> SettingsError:
    hint = ". Give the program and its arguments as separate words" if " " in command[0] else ""
    return SettingsError(f"cannot run {command[0]!r}: {error.strerror}{hint}")


def describe_failure(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with {status}"


@contextmanager
def handling_signals(handler: Callable[[int], None]) -> Iterator[None]:
    with ExitStack() as stack:
        for number in _FORWARDED:
            # What `nohup` has us ignore, the command must ignore too.
            if signal.getsignal(number) is not signal.SIG_IGN:
                previous = signal.signal(number, lambda number, _: handler(number))
                stack.callback(signal.signal, number, previous)
        yield


def _send(child: subprocess.Popen[bytes], number: int, own_group: bool) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if own_group:
            os.killpg(child.pid, number)
        # A second Ctrl-C would cut short the clean-up that the first began.
        elif number != signal.SIGINT:
            child.send_signal(number)


def _kill_later(child: subprocess.Popen[bytes], own_group: bool) -> None:
    """End a command that ignores signals. It gets a moment, since a wrapper may pass one Ctrl-C on twice."""

    def kill() -> None:
        if child.returncode is None:
            stop_group(child.pid) if own_group else child.kill()

    timer = threading.Timer(0 if own_group else GRACE_SECONDS, kill)
    timer.daemon = True
    timer.start()


def stop_group(group: int) -> None:
    """Send SIGTERM to a process group, and SIGKILL to what is left of it after the grace period."""
    deadline = time.monotonic() + GRACE_SECONDS
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        while time.monotonic() < deadline:
            os.killpg(group, 0)
            time.sleep(_POLL_SECONDS)
        os.killpg(group, signal.SIGKILL)


def stop_at_exit(group: int) -> None:
    """Have what a command left running end with dprov. Until then it may send spans, or serve other cases."""

    def forget_when_gone() -> None:
        # Its id may then be given to a stranger.
        while group_exists(group):
            time.sleep(_WATCH_SECONDS)
        _left_over.discard(group)

    if group_exists(group):
        _left_over.add(group)
        threading.Thread(target=forget_when_gone, daemon=True).start()


@atexit.register
def _stop_left_over() -> None:
    deadline = time.monotonic() + GRACE_SECONDS
    for number in (signal.SIGTERM, signal.SIGKILL) if _left_over else ():
        for group in _left_over.copy():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
        while any(map(group_exists, _left_over.copy())) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


def group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True
