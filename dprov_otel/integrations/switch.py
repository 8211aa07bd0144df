"""What the integrations share: finding an instrumentation, and switching it on and off."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, Self

from dprov_otel import providers, recording
from dprov_otel.sink import SpanSink


class Registration:
    """A handle on a framework's tracing, which lasts until this is closed or the process ends."""

    def __init__(self, store: SpanSink | None) -> None:
        if store is not None and not isinstance(store, SpanSink):
            raise TypeError(f"register() takes a store, not {type(store).__name__}.")
        self._store = store
        providers.prepare_to_record()
        if store is not None:
            recording.add_standing_sink(store)

    def close(self) -> None:
        """Stop sending new runs to the store. The instrumentation stays on."""
        if self._store is not None:
            recording.wait_for_frameworks()
            recording.remove_standing_sink(self._store)
            self._store = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def required(module: str, *requirements: str) -> ModuleType:
    """Import a module, or name the packages that provide it. Our extras would not do: we are not on PyPI."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        install = " ".join(f'"{requirement}"' for requirement in requirements)
        raise ModuleNotFoundError(
            f"This integration needs {module}, and {error.name} is not installed. Run: pip install {install}",
            name=error.name,
        ) from None


def openinference(framework: str, *, at_least: str) -> ModuleType:
    """OpenInference's instrumentation of a framework."""
    module = f"openinference.instrumentation.{framework}"
    package = module.replace(".", "-").replace("_", "-")
    return required(module, f"{package}>={at_least}", "opentelemetry-instrumentation>=0.59b0")


def instrument(instrumentor_class: Callable[[], Any], **options: Any) -> None:
    """Switch an instrumentation on, unless the application or `opentelemetry-instrument` has."""
    instrumentor = instrumentor_class()
    if instrumentor.is_instrumented_by_opentelemetry:
        return
    # Left to itself, an instrumentation only logs that it does not support the installed framework.
    instrumentor.instrument(
        tracer_provider=providers.FollowingProvider(), raise_exception_on_conflict=True, **options
    )
