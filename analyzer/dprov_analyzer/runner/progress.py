"""How far the test cases have got, on stderr, and their own output a whole line at a time."""

import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Self, TextIO

from dprov_analyzer.report.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress as Bar


class Progress:
    """A bar on a terminal, and a line for each execution elsewhere."""

    def __init__(self, title: str, total: int, *, spare_stdout: bool) -> None:
        self._title, self._total, self._spare_stdout = title, total, spare_stdout
        self._done = 0
        self._running: list[str] = []
        self._lock = threading.Lock()
        self._is_over = False
        self._bar = _bar(title, total) if sys.stderr.isatty() else None

    def __enter__(self) -> Self:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            # A process that a case left behind must not write into the report.
            self._is_over = True
            if self._bar:
                self._bar.stop()

    def start(self, case: str) -> None:
        with self._lock:
            self._running.append(case)
            self._redraw()

    def finish(self, case: str, outcome: str, *, has_failed: bool) -> None:
        with self._lock:
            self._running.remove(case)
            self._done += 1
            self._redraw()
            if has_failed or not self._bar:
                count = f" {self._done}/{self._total}" if self._total > 1 else ""
                line = printable(f"{self._title}{count}  {case}: {outcome}") + "\n"
                self._write(line.encode(sys.stderr.encoding, "backslashreplace"), sys.stderr)

    def skip(self) -> None:
        with self._lock:
            self._total -= 1
            self._redraw()

    def output(self, line: bytes, is_stderr: bool) -> None:
        with self._lock:
            if not self._is_over:
                self._write(line, sys.stderr if is_stderr or self._spare_stdout else sys.stdout)

    def _write(self, line: bytes, stream: TextIO) -> None:
        # If nobody reads on, the case must not be left blocked on a full pipe.
        with suppress(OSError):
            if self._bar and stream.isatty():
                from rich.text import Text

                text = line.decode(stream.encoding, "replace").rstrip("\r\n")
                self._bar.console.print(Text.from_ansi(text), soft_wrap=True)
            else:
                stream.buffer.write(line)
                stream.buffer.flush()

    def _redraw(self) -> None:
        if self._bar:
            running = printable(", ".join(self._running))
            self._bar.update(self._bar.task_ids[0], completed=self._done, total=self._total, running=running)


def _bar(title: str, total: int) -> "Bar | None":
    from rich import progress
    from rich.console import Console
    from rich.table import Column

    console = Console(stderr=True)
    if not console.is_interactive:
        return None
    rest = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    bar = progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(24),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[running]}", markup=False, table_column=rest),
        console=console,
        transient=True,
        expand=True,
        redirect_stdout=False,
        redirect_stderr=False,
        refresh_per_second=4,
    )
    bar.add_task(title, total=total, running="")
    return bar
