"""Keep a generator in the run that it opened, in whatever context it is resumed.

A generator has no context of its own, and a server that streams its items takes each in a new one.
Nothing tells of a resumption, so the call stack is searched whenever the current context is asked for.
"""

import inspect
import sys
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry import context
from opentelemetry.context import Context

_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class _Holder:
    """A generator inside a run's `with` block."""

    def __init__(self, where: Context) -> None:
        self.context = where
        # What its own code made current. Any other context is that of whoever resumed it.
        self.attached: WeakValueDictionary[int, Context] = WeakValueDictionary()


_holders: dict[FrameType, list[_Holder]] = {}


def hold(where: Context) -> Callable[[], None]:
    """If a generator is entering a `with` block, keep it in this context. Returns the undo function."""
    frame = sys._getframe(1)
    while frame.f_back and _only_enters(frame, frame.f_back):
        frame = frame.f_back
    if not frame.f_code.co_flags & _YIELDS:
        return lambda: None
    _wrap_runtime_context()
    return _register(frame, _Holder(where))


def carry(task: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a pool's task in this generator's run, though it may bring a copy of the resumer's context."""
    holder = _running_holder()
    if holder is None:
        return task

    def carried(*args: Any, **kwargs: Any) -> Any:
        release = _register(sys._getframe(), holder)
        try:
            return task(*args, **kwargs)
        finally:
            release()

    return carried


def _register(frame: FrameType, holder: _Holder) -> Callable[[], None]:
    _holders.setdefault(frame, []).append(holder)

    # Emptied on release, or a run that is kept would keep the frame's variables alive.
    held = [frame]

    def release() -> None:
        if held:
            _holders[released := held.pop()].remove(holder)
            if not _holders[released]:
                del _holders[released]

    return release


def _only_enters(frame: FrameType, caller: FrameType) -> bool:
    """Whether the frame is part of a context manager, so that the block itself is further out."""
    if frame.f_code.co_name in ("__enter__", "__aenter__") or _is_contextlib(frame):
        return True
    return bool(frame.f_code.co_flags & _YIELDS) and _is_contextlib(caller)


def _is_contextlib(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == "contextlib"


def _running_holder() -> _Holder | None:
    frame: FrameType | None = sys._getframe(2) if _holders else None
    while frame is not None:
        if frame in _holders and (holders := _holders.get(frame)):
            return holders[-1]
        frame = frame.f_back
    return None


@cache
def _wrap_runtime_context() -> None:
    """Wrap the API's context lookup, which every instrumentation uses however it imported the API."""
    runtime = context._RUNTIME_CONTEXT
    plain_attach, plain_get_current = runtime.attach, runtime.get_current

    def attach(context: Context) -> object:
        if (holder := _running_holder()) and isinstance(context, Context):
            holder.attached[id(context)] = context
        return plain_attach(context)

    def get_current() -> Context:
        found, holder = plain_get_current(), _running_holder()
        return found if holder is None or id(found) in holder.attached else holder.context

    vars(runtime).update(attach=attach, get_current=get_current)
