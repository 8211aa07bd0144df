"""`traced_run`: one execution of an agent, from start to end."""

import uuid
from contextlib import suppress
from types import TracebackType
from typing import Self, SupportsFloat

from opentelemetry import context, trace
from opentelemetry.sdk.trace.sampling import ParentBased

from dprov_otel import generators, providers, recording
from dprov_otel.capture import captured, encodable
from dprov_otel.log import warn_once
from dprov_otel.recording import RECORDING_KEY, Recording
from dprov_otel.scores import record_score
from dprov_otel.sdk_compat import call_in
from dprov_otel.sink import SpanSink
from dprov_otel.steps import end_span
from dprov_otel.vocabulary import CASE_ID, CONTEXT_ID, LABEL, RUN_ANSWER, RUN_ID, RUN_INPUT


class TracedRun:
    """A run in progress. Use it once, in `with` or `async with`.

    Attributes:
        run_id: What `store.get_run` and the command line know the run by.
    """

    def __init__(
        self,
        store: SpanSink | None,
        attributes: dict[str, str],
        provider: trace.TracerProvider | None,
        *,
        input: object = None,
    ) -> None:
        self.run_id = attributes[RUN_ID]
        self._sinks = [] if store is None else [store]
        self._attributes, self._provider = attributes, provider
        self._was_entered = False
        self._input = input
        self._answer: object = None

    def __enter__(self) -> Self:
        if self._was_entered:
            raise RuntimeError("A run can be entered once. Call traced_run() again for the next one.")
        self._was_entered = True
        providers.prepare_to_record()
        around = self._join_outer_run()
        self._start(self._provider, around)
        if self._recording.sinks and self._recording.root is None:
            self._restart_privately(around)
        if self._sinks:
            recording.stored_runs.add(self._recording)
        self._capture(RUN_INPUT, self._input)
        self._capture(RUN_ANSWER, self._answer)
        inside = trace.set_span_in_context(self._root, self._context)
        self._token = context.attach(inside)
        self._release_generator = generators.hold(inside)
        return self

    @property
    def answer(self) -> object:
        """The run's final reply: text, or structured output. Set it inside the `with` block."""
        return self._answer

    @answer.setter
    def answer(self, value: object) -> None:
        self._answer = value
        if self._was_entered and not self._recording.is_open:
            warn_once("dprov left out an answer that was set after its run had ended")
        elif self._was_entered:
            self._capture(RUN_ANSWER, value)

    def score(self, name: str, value: SupportsFloat) -> None:
        """Give this run a score, while it is in progress or afterwards. See `dprov_otel.score`."""
        if not self._was_entered:
            warn_once("dprov left out the score %r, because its run has not begun", name)
            return
        try:
            call_in(self._context, record_score, name, value, self._root)
        except Exception:
            warn_once("dprov could not record the score %r", name)

    def _capture(self, key: str, value: object) -> None:
        if value is not None and self._root.is_recording():
            try:
                self._root.set_attribute(key, captured(value))
            except Exception:
                warn_once("dprov could not record %s", key)

    def _join_outer_run(self) -> context.Context:
        """Take over the stores and attributes of an enclosing run. Return the context to start in."""
        outer = recording.current()
        self._is_outermost = not (outer and outer.is_open)
        if outer and outer.is_open:
            self._sinks += outer.sinks
            self._attributes = outer.inherited | self._attributes
            self._provider = self._provider or outer.provider
        elif outer:
            if case := outer.inherited.get(CASE_ID):
                # A task that a loop over `cases()` started may get going only once the loop has moved on.
                self._attributes = {CASE_ID: case, CONTEXT_ID: case} | self._attributes
            if getattr(trace.get_current_span(), "end_time", None):
                # A worker that outlived the run it started in would put all its runs beneath that one.
                return trace.set_span_in_context(trace.INVALID_SPAN)
        return context.get_current()

    def _start(self, provider: trace.TracerProvider | None, around: context.Context) -> None:
        self._recording = Recording(self._sinks, provider)
        self._recording.inherited = self._attributes
        self._context = context.set_value(RECORDING_KEY, self._recording, around)
        start_span = providers.own_tracer.start_span
        self._root = call_in(self._context, start_span, "dprov.run", attributes=self._attributes)

    def _restart_privately(self, around: context.Context) -> None:
        """Use the private provider, since the application's samples this run out or takes no processors."""
        self._root.end()
        provider = self._provider or providers.active_provider()
        self._start(providers.private_provider(), around)
        if self._recording.root is None:
            warn_once("dprov records nothing, because OTEL_SDK_DISABLED is set")
        elif not isinstance(getattr(provider, "sampler", None), ParentBased | None):
            warn_once(
                "dprov's run lacks the spans that the application's sampler drops. Use a parent-based one"
            )

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._release_generator()
        # A fixture or a generator may leave in another context than it entered in, with nothing to restore.
        if recording.current() is self._recording:
            with suppress(ValueError):
                self._token.var.reset(self._token)
        recording.wait_for_frameworks()
        for end_step in reversed(list(self._recording.suspended.values())):
            end_step()
        end_span(self._root, error, whole_stack=self._is_outermost)
        self._recording.is_open = False
        recording.stored_runs.discard(self._recording)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)


def traced_run(
    store: SpanSink | None = None,
    context_id: str | None = None,
    *,
    label: str | None = None,
    run_id: str | None = None,
    tracer_provider: trace.TracerProvider | None = None,
    input: object = None,
) -> TracedRun:
    """Make everything traced inside a `with` block one run.

    Args:
        store: Has the whole run when the block ends. The application's pipeline gets the spans either way.
        context_id: What the run is about, such as a test case. The gate pairs runs by it.
        label: Which build made the run.
        run_id: The run's id, if it should not be a random one.
        tracer_provider: The application's provider, if it is not the global one.
        input: What the run was asked, where its spans do not say. `run.answer = ...` gives its answer.
    """
    if store is not None and not isinstance(store, SpanSink):
        raise TypeError(
            f"traced_run() takes a store first, not {type(store).__name__}. "
            "To name the run, write traced_run(context_id=...)."
        )
    given = {RUN_ID: run_id or uuid.uuid4().hex, CONTEXT_ID: context_id, LABEL: label}
    attributes = {key: encodable(str(value)) for key, value in given.items() if value is not None}
    return TracedRun(store, attributes, tracer_provider, input=input)
