"""Carry a run into the threads that it starts. Python starts them with an empty context."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial, wraps
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from dprov_otel import generators, recording
from dprov_otel.sdk_compat import call_in


@cache
def follow_threads() -> None:
    """Wrap `Thread.start` and `ThreadPoolExecutor.submit`. Outside a run both act as before."""
    plain_start = threading.Thread.start
    plain_submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(plain_start)
    def start(thread: threading.Thread) -> None:
        if recording.current() is not None and thread.ident is None:
            thread.run = partial(_run_thread, context.get_current(), thread, thread.run)  # type: ignore[method-assign]
        plain_start(thread)

    @wraps(plain_submit)
    def submit(
        pool: ThreadPoolExecutor, task: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        # A subclass may send its tasks to another interpreter, where a context cannot go.
        if recording.current() is None or type(pool).__name__ == "InterpreterPoolExecutor":
            return plain_submit(pool, task, *args, **kwargs)
        # The task belongs to the run. A worker that starts now does not: it will serve other runs too.
        bound = generators.carry(partial(call_in, context.get_current(), task))
        return call_in(Context(), plain_submit, pool, bound, *args, **kwargs)

    threading.Thread.start = start  # type: ignore[method-assign,assignment]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign,assignment]


def _run_thread(where: Context, thread: threading.Thread, run: Callable[[], None]) -> None:
    # Otherwise the thread object would keep the run's spans alive.
    thread.__dict__.pop("run", None)
    call_in(where, run)
