"""Keep a command running when the reader of its output closes the pipe, as `head` does."""

import errno
import io
import os
import select
import sys
from typing import Any, Final, TextIO

# Windows reports a closed pipe as an invalid argument.
_READER_GONE: Final = (errno.EPIPE, errno.ECONNRESET, errno.EBADF, errno.EINVAL)


class _PipeWriter(io.FileIO):
    """Discards what is written once the reader has gone."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in _READER_GONE:
                raise
            _discard(self.fileno())
            return super().write(data)


def guard_streams() -> None:
    sys.stdout, sys.stderr = _guarded(sys.stdout, 1), _guarded(sys.stderr, 2)


def _guarded(stream: TextIO | None, descriptor: int) -> TextIO:
    if stream is not (sys.__stdout__, sys.__stderr__)[descriptor - 1] and stream is not None:
        return stream
    # Check at once, since a child process inherits the descriptor and would fail on its first write.
    if stream is None or _has_no_reader(descriptor):
        _discard(descriptor)
    elif isinstance(stream, io.TextIOWrapper) and stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    return io.TextIOWrapper(
        io.BufferedWriter(_PipeWriter(descriptor, "w", closefd=False)),
        stream.encoding if stream else "utf-8",
        # A step's name may hold characters that the encoding lacks.
        errors="backslashreplace",
        line_buffering=True,
    )


def _has_no_reader(descriptor: int) -> bool:
    if not hasattr(select, "poll"):
        return False
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))


def _discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null == descriptor:
        os.set_inheritable(null, True)
    else:
        os.dup2(null, descriptor)
        os.close(null)
