"""A test's executions, recorded as spans."""

import inspect
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any
from unittest import TestCase

import pytest
from msgspec import Struct, field, msgpack
from msgspec.structs import replace
from opentelemetry.sdk.trace import ReadableSpan

from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.sdk import from_sdk
from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_otel.runs import TracedRun, traced_run
from dprov_otel.vocabulary import CASE_ID, CONTEXT_ID, EXECUTION_ID

# Between a test's id and what tells its runs apart.
PART = " # "
_NAMED = f"golden_trace{PART}"


class GoldenTrace:
    """The `golden_trace` fixture. The whole test is recorded, so most tests only have to ask for it."""

    def __init__(self) -> None:
        self.spans: list[Span] = []

    def __call__(self, name: str = "") -> TracedRun:
        """`with golden_trace("refund"):` makes the block a run of its own, with a baseline of its own."""
        return traced_run(self, f"{_NAMED}{name}")

    def write_spans(self, spans: Sequence[ReadableSpan]) -> None:
        self.spans += from_sdk(spans)

    @contextmanager
    def recording(self, item: pytest.Item) -> Iterator[None]:
        run, test = traced_run(self, item.nodeid), getattr(item, "obj", None)
        if not (isinstance(item, pytest.Function) and inspect.iscoroutinefunction(test)):
            with run:
                yield
            return

        # The task that runs the test may be older than this call, and would not inherit its context.
        @wraps(test)
        async def recorded(*args: Any, **kwargs: Any) -> Any:
            async with run:
                return await test(*args, **kwargs)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(item, "obj", recorded)
            if isinstance(item.instance, TestCase):
                # unittest looks the method up for itself.
                patch.setattr(item.instance, item.name, recorded)
            yield


class Trial(Struct, frozen=True):
    """The spans of one execution."""

    spans: list[Span]
    # The contexts that a re-run was made for. Its other runs do not count.
    wanted: list[str] | None = None
    # Baselines of version 1 know of no conversations.
    run_by_run: bool = False
    execution: str = field(default_factory=lambda: secrets.token_hex(8))

    def _marked_spans(self, test: str) -> list[Span]:
        """Tag the spans with this execution, so that a hard-coded thread id does not join repeats."""
        return with_names(self.spans, {EXECUTION_ID: self.execution, CASE_ID: values.text(test)})

    def spans_to_store(self, test: str) -> list[Span]:
        """Tag each span with the context of its run, so that a store names the runs as the gate does."""
        contexts = {
            (span.trace_id, span.span_id): run.context for run in self._all_runs(test) for span in run.spans
        }
        groups: dict[str, list[Span]] = {}
        for span in self._marked_spans(test):
            groups.setdefault(contexts.get((span.trace_id, span.span_id), test), []).append(span)
        return [span for name, group in groups.items() for span in with_names(group, {CONTEXT_ID: name})]

    def runs(self, test: str) -> list[Run]:
        return [run for run in self._all_runs(test) if self.wanted is None or run.context in self.wanted]

    def _all_runs(self, test: str) -> list[Run]:
        """Build the runs, named after the test. Further runs add their block's name or their number."""
        made = [run for run in build_runs(self._marked_spans(test)) if run.steps]
        runs, unnamed = [], 0
        for run in made if self.run_by_run else conversations(made):
            part = run.context.removeprefix(_NAMED) if run.context.startswith(_NAMED) else ""
            if not part:
                unnamed += 1
                part = str(unnamed) if unnamed > 1 else ""
            runs.append(replace(run, context=f"{test}{PART}{part}" if part else test))
        return runs


class WorkerRecord(Struct, frozen=True):
    """What the process that ran a test tells the one that judges the suite."""

    trials: list[Trial] = []
    # How often each context was run again.
    made: dict[str, int] = {}
    # The test failed for what its runs show, and for nothing else.
    failed_by_gate: bool = False

    def packed(self) -> str:
        return b64encode(msgpack.encode(self)).decode()


def unpacked(text: str) -> WorkerRecord:
    return msgpack.decode(b64decode(text), type=WorkerRecord)
