"""Run a command, and get the runs that it sent."""

import json
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from dprov_analyzer.cases.limits import MAX_VALUE_BYTES
from dprov_analyzer.gate.result import Diagnostic
from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.recording.traffic import Traffic
from dprov_analyzer.runner.diagnostics import diagnose, past_the_limit
from dprov_analyzer.runner.environment import agent_environment
from dprov_analyzer.runner.evaluators import Evaluators
from dprov_analyzer.runner.model_calls import proxied
from dprov_analyzer.runner.process import Ending, Interrupted, handling_signals, run_command
from dprov_analyzer.runner.receiver import Receiver
from dprov_analyzer.runner.recorder import Recorder
from dprov_analyzer.runner.session import Batch
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings
from dprov_otel.cases import CONTEXTS_VARIABLE
from dprov_otel.vocabulary import CONTEXT_ID, EXECUTION_ID


@dataclass(frozen=True)
class Job:
    """What all executions of the command share."""

    recorder: Recorder
    # Resource attributes for every span.
    tags: Mapping[str, str] = field(default_factory=dict)
    # How long to wait for spans once the command has ended. None waits while more are likely.
    wait_seconds: float | None = None
    spare_stdout: bool = False
    traffic: Traffic | None = None
    # A failure is worth recording where it is to be reproduced, and not as a golden.
    records_failures: bool = False
    settings: Settings = field(default_factory=Settings)
    evaluators: Evaluators = field(default_factory=lambda: Evaluators(()))


class Runner(Protocol):
    # How many test cases run at a time. None if the command loops over them itself.
    jobs: int | None

    def run(self, contexts: Sequence[str] | None = None, repeat: int = 1, title: str = "run") -> Batch:
        """Run these contexts, or all of them, `repeat` times. Runs of others may come along."""

    def close(self) -> None: ...


class CommandRunner:
    """Runs a command that makes all its runs in one execution."""

    jobs: int | None = None

    def __init__(self, command: Sequence[str], job: Job) -> None:
        self._command, self._job = command, job
        self._receiver = Receiver()

    def close(self) -> None:
        self._receiver.close()

    def run(self, contexts: Sequence[str] | None = None, repeat: int = 1, title: str = "run") -> Batch:
        """Run the command as often as asked. A diagnostic ends the repeats, since no pass can follow it."""
        runs: list[Run] = []
        for number in range(1, repeat + 1):
            once = self._execute(contexts)
            runs += once.runs
            if once.diagnostics:
                where = f"in repeat {number} of {repeat}, " if repeat > 1 else ""
                where = where if contexts is None else f"in a further execution ({title}), "
                return Batch(
                    runs,
                    [
                        Diagnostic(where + doubt.what, doubt.checks, doubt.context)
                        for doubt in once.diagnostics
                    ],
                )
        return Batch(runs)

    def _execute(self, contexts: Sequence[str] | None) -> Batch:
        job = self._job
        trace_ids: dict[str, str] = {}
        names = {**job.tags, EXECUTION_ID: secrets.token_hex(8)}

        def start(endpoint: str) -> Ending:
            environment = agent_environment(os.environ, endpoint, job.tags, self._command)
            environment |= self._wanted(contexts)
            environment |= calls.variables
            return run_command(self._command, environment, spare_stdout=job.spare_stdout)

        def keep(spans: Sequence[Span]) -> tuple[list[Span], int]:
            # An application that builds its resource in code never reads the tags from the environment.
            return job.recorder.write(with_names(spans, names), trace_ids)

        def hold(spans: Sequence[Span]) -> tuple[list[Span], int]:
            # A run's mark is known only at the end, and a stored span does not change.
            return with_names(spans, names), 0

        with proxied(job.traffic, None) as calls:
            ending, delivery = self._receiver.receive(start, job.wait_seconds, hold if job.traffic else keep)
        runs = build_runs(delivery.spans)
        diagnostics = list(diagnose(ending, delivery, has_runs=bool(runs)))
        spans = delivery.spans
        if job.traffic:
            spans, diagnostics = calls.finish(spans, diagnostics, job.records_failures)
            spans, refused = job.recorder.write(spans, trace_ids)
            runs, diagnostics = build_runs(spans), diagnostics + past_the_limit(refused)
        if ending.interrupted_by:
            raise Interrupted(ending.interrupted_by)
        return Batch(runs, diagnostics) if diagnostics else self._evaluated(spans, runs)

    def _evaluated(self, spans: Sequence[Span], runs: Sequence[Run]) -> Batch:
        evaluators = self._job.evaluators
        with handling_signals(evaluators.processes.forward):
            scores, doubts = evaluators.score((run, None) for run in conversations(runs))
        self._job.recorder.write(scores, {span.trace_id: span.trace_id for span in scores})
        if evaluators.processes.interrupted_by:
            raise Interrupted(evaluators.processes.interrupted_by)
        doubts = [
            Diagnostic(f"in {doubt.context}, {doubt.what}", doubt.checks, doubt.context) for doubt in doubts
        ]
        return Batch(build_runs([*spans, *scores]) if scores else runs, doubts)

    def _wanted(self, contexts: Sequence[str] | None) -> dict[str, str]:
        """The variable that lists the wanted contexts. The command would not know a name from --context."""
        listing = json.dumps(contexts and list(contexts))
        if contexts is None or CONTEXT_ID in self._job.tags or len(listing) > MAX_VALUE_BYTES:
            return {}
        return {CONTEXTS_VARIABLE: listing}
