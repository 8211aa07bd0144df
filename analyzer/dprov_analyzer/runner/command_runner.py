"""Run a command that makes all its runs in one execution."""

import json
import os
import secrets
from collections.abc import Sequence

from dprov_analyzer.cases.limits import MAX_VALUE_BYTES
from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.runner.diagnostics import diagnose, located, past_the_limit
from dprov_analyzer.runner.environment import agent_environment
from dprov_analyzer.runner.job import Job
from dprov_analyzer.runner.model_calls import proxied
from dprov_analyzer.runner.process import Ending
from dprov_analyzer.runner.receiver import Receiver
from dprov_analyzer.runner.session import Batch
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_otel.cases import CONTEXTS_VARIABLE
from dprov_otel.vocabulary import CONTEXT_ID, EXECUTION_ID


class CommandRunner:
    jobs: int | None = None

    def __init__(self, job: Job) -> None:
        self._job, self._receiver = job, Receiver()

    def close(self) -> None:
        self._receiver.close()

    def run(self, contexts: Sequence[str] | None = None, repeat: int = 1, title: str = "run") -> Batch:
        """Run the command as often as asked. A diagnostic ends the repeats, since no pass can follow it."""
        runs: list[Run] = []
        for number in range(1, repeat + 1):
            batch = self._execute(contexts)
            runs += batch.runs
            if doubts := batch.diagnostics:
                if contexts is not None:
                    doubts = [located(doubt, f"a further execution ({title})") for doubt in doubts]
                elif repeat > 1:
                    doubts = [located(doubt, f"repeat {number} of {repeat}") for doubt in doubts]
                return Batch(runs, doubts)
        return Batch(runs)

    def _execute(self, contexts: Sequence[str] | None) -> Batch:
        job, options = self._job, self._job.options
        trace_ids: dict[str, str] = {}
        # An application that builds its resource in code never reads the tags from the environment.
        names = {**job.tags, EXECUTION_ID: secrets.token_hex(8)}

        def start(endpoint: str) -> Ending:
            environment = agent_environment(os.environ, endpoint, job.tags, options.program)
            environment |= {**self._wanted(contexts), **calls.variables}
            return job.processes.run_attached(options.program, environment, spare_stdout=options.as_json)

        def store(spans: Sequence[Span]) -> tuple[list[Span], int]:
            return job.recorder.write(with_names(spans, names), trace_ids)

        with proxied(job.traffic, None) as calls:
            # With a proxy, spans are not stored as they arrive: a run's mark is known only at the end.
            ending, delivery = self._receiver.receive(start, options.wait, None if job.traffic else store)
        spans = with_names(delivery.spans, names) if job.traffic else delivery.spans
        runs = build_runs(spans)
        diagnostics = list(diagnose(ending, delivery, has_runs=bool(runs)))
        if job.traffic:
            spans, diagnostics = calls.finish(spans, runs, diagnostics, keeps_failures=job.is_gated)
            spans, refused = job.recorder.write(spans, trace_ids)
            runs, diagnostics = build_runs(spans), diagnostics + past_the_limit(refused)
        job.processes.raise_if_interrupted()
        return Batch(runs, diagnostics) if diagnostics else self._evaluated(spans, runs)

    def _evaluated(self, spans: Sequence[Span], runs: Sequence[Run]) -> Batch:
        job = self._job
        with job.processes.forwarding_signals():
            scores, doubts = job.evaluators.score((run, None) for run in conversations(runs))
        job.recorder.write(scores, {span.trace_id: span.trace_id for span in scores})
        job.processes.raise_if_interrupted()
        doubts = [located(doubt, doubt.context) for doubt in doubts]
        return Batch(build_runs([*spans, *scores]) if scores else runs, doubts)

    def _wanted(self, contexts: Sequence[str] | None) -> dict[str, str]:
        """Return the variable that lists the wanted contexts. The command would not know a --context."""
        listing = json.dumps(contexts and list(contexts))
        if contexts is None or CONTEXT_ID in self._job.tags or len(listing) > MAX_VALUE_BYTES:
            return {}
        return {CONTEXTS_VARIABLE: listing}
