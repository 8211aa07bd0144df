"""Where spans go: to the application's provider if it has one, else to a private one.

The global provider can be set only once, so it is always left for the application to set.
"""

import threading
from contextlib import AbstractContextManager
from functools import cache
from typing import Any
from weakref import WeakSet

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from dprov_otel import pipeline, recording
from dprov_otel.ids import PRIVATE_IDS
from dprov_otel.log import warn_once
from dprov_otel.scrubbing import OWN_SCOPE
from dprov_otel.threads import follow_threads

_lock = threading.RLock()
_collected: WeakSet[TracerProvider] = WeakSet()
_private: TracerProvider | None = None


def private_provider() -> TracerProvider:
    """Return the provider that records every span, and exports if the environment names an OTLP endpoint."""
    global _private
    if _private is None:
        with _lock:
            if _private is None:
                try:
                    exporters = pipeline.exporters_from_environment() if pipeline.has_endpoint() else []
                except Exception:
                    warn_once("dprov cannot export spans with these OTEL_* settings")
                    exporters = []
                _private = pipeline.new_provider(exporters, sampler=ALWAYS_ON)
                _collected.add(_private)
    return _private


def active_provider() -> trace.TracerProvider:
    """The application's provider, as soon as it has set one."""
    provider = trace.get_tracer_provider()
    return private_provider() if type(provider) is trace.ProxyTracerProvider else provider


def prepare_to_record() -> None:
    """Install the hooks that bring spans from any thread or tracer into their run."""
    follow_threads()
    _patch_proxy_tracers()
    _collect_from(active_provider())


def _collect_from(provider: trace.TracerProvider) -> None:
    """Make sure that a provider's spans reach the stores of their runs, if it takes processors."""
    # Some vendors wrap the SDK's provider in one of their own that has the same method.
    add_processor = getattr(provider, "add_span_processor", None)
    if add_processor is None:
        return
    with _lock:
        if provider not in _collected:
            _collected.add(provider)  # type: ignore[arg-type]
            add_processor(recording.Collector())


class FollowingTracer(trace.Tracer):
    """Chooses the provider span by span, so that one which the application sets later is used."""

    def __init__(self, *scope: Any, **scope_options: Any) -> None:
        self._scope, self._scope_options = scope, scope_options
        self._resolved: tuple[object, trace.Tracer] = (None, trace.NoOpTracer())

    def resolve(self) -> trace.Tracer:
        """The tracer to use now."""
        run = recording.current()
        provider = run.provider if run and run.provider else active_provider()
        known, tracer = self._resolved
        if provider is not known:
            _collect_from(provider)
            tracer = provider.get_tracer(*self._scope, **self._scope_options)
            if type(getattr(tracer, "id_generator", None)) is RandomIdGenerator:
                tracer.id_generator = PRIVATE_IDS  # type: ignore[attr-defined]
            self._resolved = provider, tracer
        return tracer

    def start_span(self, *args: Any, **kwargs: Any) -> trace.Span:
        return self.resolve().start_span(*args, **kwargs)

    def start_as_current_span(self, *args: Any, **kwargs: Any) -> AbstractContextManager[trace.Span]:  # type: ignore[override]
        return self.resolve().start_as_current_span(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        # OpenInference reads the SDK tracer's own fields, such as its id generator.
        if name.startswith("__") or name == "_resolved":
            raise AttributeError(name)
        return getattr(self.resolve(), name)


class FollowingProvider(trace.TracerProvider):
    """A provider of `FollowingTracer`s, which the integrations give to an instrumentation."""

    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> trace.Tracer:
        recording.redacted_scopes.add(instrumenting_module_name)
        return FollowingTracer(instrumenting_module_name, *args, **kwargs)


own_tracer = FollowingTracer(OWN_SCOPE)


@cache
def _patch_proxy_tracers() -> None:
    """Make the API's placeholder tracers record inside a run, without setting a global provider.

    `trace.get_tracer()` returns a proxy that drops its spans until the application sets a provider.
    Outside a run, and from the moment the application sets one, the proxy acts as it always did.
    """
    original = trace.ProxyTracer.__dict__["_tracer"].fget

    def _tracer(proxy: trace.ProxyTracer) -> trace.Tracer:
        tracer: trace.Tracer = original(proxy)
        if type(tracer) is not trace.NoOpTracer or proxy._real_tracer or recording.current() is None:
            return tracer
        if "_dprov_tracer" not in proxy.__dict__:
            scope = proxy._instrumenting_module_name, proxy._instrumenting_library_version
            proxy.__dict__["_dprov_tracer"] = FollowingTracer(*scope)
        following: FollowingTracer = proxy.__dict__["_dprov_tracer"]
        return following.resolve()

    trace.ProxyTracer._tracer = property(_tracer)  # type: ignore[method-assign,assignment]
