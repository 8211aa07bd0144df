"""`@traced`: a function's calls as steps."""

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Generator
from typing import Any, TypeVar, overload

from dprov_otel.calls import NO_RESULT, Call, Parameters, Template
from dprov_otel.privacy import listed
from dprov_otel.steps import step_attributes
from dprov_otel.vocabulary import Priority

_Function = TypeVar("_Function", bound=Callable[..., Any])
_AnyFunction = Callable[..., Any]


@overload
def traced(name: _Function, /) -> _Function: ...
@overload
def traced(
    name: str | None = None,
    *,
    role: str = "tool",
    engine: str | None = None,
    priority: Priority | str = Priority.CRITICAL,
    exclude: Collection[str] = (),
    redact: Collection[str] = (),
    capture_arguments: bool = True,
    capture_result: bool = True,
) -> Callable[[_Function], _Function]: ...
def traced(
    name: Any = None,
    *,
    role: str = "tool",
    engine: str | None = None,
    priority: Priority | str = Priority.CRITICAL,
    exclude: Collection[str] = (),
    redact: Collection[str] = (),
    capture_arguments: bool = True,
    capture_result: bool = True,
) -> Any:
    """Record each call of a function, method, coroutine or generator as a step.

    Args:
        name: The step's name. The default is the function's.
        role: `tool`, `agent`, `retrieval`, `plan`, `verify`, `decide`, or a word of your own.
        engine: The component that takes the step. The default is the agent that it runs in.
        priority: `critical`, `structural`, `diagnostic` or `telemetry`.
        exclude: Parameters to leave out.
        redact: Parameters to record as `[REDACTED]`.
        capture_arguments: False records no arguments at all.
        capture_result: False records no result.
    """
    is_bare = not (name is None or isinstance(name, str))

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"@traced goes on a function or a method, not on {function!r}.")
        step = _name_of(function) if is_bare or not name else name
        parameters = Parameters(function, listed(exclude), listed(redact)) if capture_arguments else None
        template = Template(step_attributes(step, role, engine, priority), parameters, capture_result)
        return functools.wraps(function)(_wrapper_for(function)(function, template))

    return decorate(name) if is_bare else decorate


def _name_of(function: _AnyFunction) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", type(function).__name__)


def _wrapper_for(function: _AnyFunction) -> Callable[[_AnyFunction, Template], _AnyFunction]:
    """Build a wrapper of the function's own kind, since frameworks decide by that how to call it."""
    for body in (function, type(function).__call__):
        if inspect.isasyncgenfunction(body):
            return _async_generator
        if inspect.iscoroutinefunction(body):
            return _coroutine
        if inspect.isgeneratorfunction(body):
            return _generator
    return _function


def _function(function: _AnyFunction, template: Template) -> _AnyFunction:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = Call(template, args, kwargs)
        try:
            with call:
                result = function(*args, **kwargs)
        except BaseException as error:
            call.end(error=error)
            raise
        call.end(result)
        return result

    return wrapper


def _coroutine(function: _AnyFunction, template: Template) -> _AnyFunction:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = Call(template, args, kwargs)
        try:
            with call:
                result = await function(*args, **kwargs)
        except BaseException as error:
            call.end(error=error)
            raise
        call.end(result)
        return result

    return wrapper


def _generator(function: _AnyFunction, template: Template) -> _AnyFunction:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        call = Call(template, args, kwargs)
        call.end_with_run()
        try:
            inner = function(*args, **kwargs)
            resume, value = inner.send, None
            while True:
                try:
                    with call:
                        item = resume(value)
                except StopIteration as stop:
                    call.end(NO_RESULT if stop.value is None else stop.value)
                    return stop.value
                try:
                    resume, value = inner.send, (yield item)
                except BaseException as thrown:
                    # This includes the GeneratorExit of `close`, which the inner generator may handle.
                    resume, value = inner.throw, thrown
        except BaseException as error:
            call.end(error=error)
            raise

    return wrapper


def _async_generator(function: _AnyFunction, template: Template) -> _AnyFunction:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        call = Call(template, args, kwargs)
        call.end_with_run()
        try:
            inner = function(*args, **kwargs)
            resumption = _first_resumption(inner)
            while True:
                try:
                    with call:
                        item = await resumption
                except StopAsyncIteration:
                    call.end()
                    return
                try:
                    resumption = inner.asend((yield item))
                except BaseException as thrown:
                    resumption = inner.athrow(thrown)
        except BaseException as error:
            call.end(error=error)
            raise

    return wrapper


def _first_resumption(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Hide the inner generator from the event loop, which would close it while its wrapper does too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
