"""Run a command on test cases: once for each case, or with `--loop` once for many."""

import os
import secrets
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from queue import LifoQueue

from msgspec.structs import replace

from dprov_analyzer.cases.limits import json_line
from dprov_analyzer.cases.reading import broken_checks
from dprov_analyzer.gate.result import Diagnostic
from dprov_analyzer.otlp.span import with_names
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.runner.case_commands import CaseCommand
from dprov_analyzer.runner.case_names import case_of
from dprov_analyzer.runner.case_spans import (
    case_id_of,
    case_tags,
    tagged_by_context,
    with_failed_label,
    with_later_runs_numbered,
)
from dprov_analyzer.runner.diagnostics import diagnose, located, past_the_limit, sent_nothing
from dprov_analyzer.runner.environment import agent_environment
from dprov_analyzer.runner.job import Job
from dprov_analyzer.runner.model_calls import Proxied, proxied
from dprov_analyzer.runner.process import Ending
from dprov_analyzer.runner.progress import Progress
from dprov_analyzer.runner.receiver import ReceivedSpans, Receiver
from dprov_analyzer.runner.session import Batch
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.numbering import numbered
from dprov_otel.case_files.model import Case
from dprov_otel.cases import CASES_VARIABLE
from dprov_otel.vocabulary import CASE_ID, CONTEXT_ID, EXECUTION_ID, LABEL

# Python runs a signal's handler on the main thread, and only while that is awake.
_WAKE_SECONDS = 0.1

# The cases of one execution, by id.
_Share = dict[str, Case]


class CaseRunner:
    """Runs `--jobs` executions at a time. With `--loop`, each gets a share of the cases."""

    def __init__(self, job: Job, commands: Sequence[CaseCommand]) -> None:
        self._job, self._loops, jobs = job, job.options.loop, job.options.jobs
        self.jobs = None if self._loops else jobs
        self._commands = {command.id: command for command in commands}
        self._pool = ThreadPoolExecutor(jobs, "dprov-case")
        self._receivers = [Receiver() for _ in range(jobs)]
        # The one that was used last comes first, so that no more of them start than are needed.
        self._free = LifoQueue[Receiver]()
        for receiver in self._receivers:
            self._free.put(receiver)
        self._has_warned = False

    def close(self) -> None:
        with self._pool:
            list(self._pool.map(Receiver.close, self._receivers))

    def run(self, contexts: Sequence[str] | None = None, repeat: int = 1, title: str = "run") -> Batch:
        """Run the cases as often as asked. A diagnostic ends the repeats of its own case alone."""
        named = self._commands if contexts is None else (case_of(name, self._commands) for name in contexts)
        ids = [name for name in dict.fromkeys(named) if name]
        count = min(len(self._receivers), len(ids)) if self._loops else len(ids)
        planned = [ids[start::count] for start in range(count)] * repeat
        failed: set[str] = set()
        with (
            self._job.processes.forwarding_signals(),
            Progress(title, len(planned), spare_stdout=self._job.options.as_json) as progress,
        ):
            batches = _results([self._pool.submit(self._attempt, some, failed, progress) for some in planned])
        self._job.processes.raise_if_interrupted()
        for batch in batches:
            self._warn_of_further_runs(batch)
        diagnostics = dict.fromkeys(diagnostic for batch in batches for diagnostic in batch.diagnostics)
        return Batch([run for batch in batches for run in batch.runs], list(diagnostics))

    def _warn_of_further_runs(self, batch: Batch) -> None:
        contexts = dict.fromkeys(run.context for run in batch.runs)
        for case, made in Counter(case_of(context, self._commands) for context in contexts).items():
            if case and made > 1 and not (self._has_warned or batch.diagnostics):
                self._has_warned = True
                self._job.warn(
                    f"case {case} made {made} runs. Each is a context of its own, in the order "
                    f"that they began: {case}, {numbered(case, 2)} and so on. "
                    "To make them one, give them one thread id, or put traced_run() or a span around them"
                )

    def _attempt(self, ids: Sequence[str], failed: set[str], progress: Progress) -> Batch:
        share = {name: self._commands[name].case for name in ids if name not in failed}
        if not share or self._job.processes.interrupted_by:
            progress.skip()
            return Batch(())
        title = counted(len(share), "case") if self._loops else ids[0]
        progress.start(title)
        began = time.monotonic()
        batch = self._execute(share, progress)
        outcome = batch.diagnostics[0].what if batch.diagnostics else f"{time.monotonic() - began:.1f} s"
        progress.finish(title, outcome, has_failed=bool(batch.diagnostics))
        failed.update(_affected(share, batch.diagnostics))
        only = "" if self._loops else ids[0]
        return Batch(batch.runs, [_with_case(doubt, doubt.context or only) for doubt in batch.diagnostics])

    def _execute(self, share: _Share, progress: Progress) -> Batch:
        command = self._commands[next(iter(share))]
        only = None if self._loops else command.id
        tags = {**self._job.tags, **({CONTEXT_ID: only, CASE_ID: only} if only else {})}
        prefix = f"[{printable(only)}] ".encode() if only and self.jobs != 1 else b""

        def output(line: bytes, is_stderr: bool) -> None:
            progress.output(prefix + line, is_stderr)

        def start(endpoint: str) -> Ending:
            environment = agent_environment(os.environ, endpoint, tags, command.arguments)
            environment |= {**command.variables, **listing, **calls.variables}
            limit_seconds = self._job.options.case_timeout * len(share)
            return self._job.processes.run(command.arguments, environment, output, limit_seconds)

        receiver = self._free.get()
        try:
            with proxied(self._job.traffic, only) as calls, self._listing(share) as listing:
                ending, delivery = receiver.receive(start, self._job.options.wait)
        finally:
            self._free.put(receiver)
        return self._store(share, ending, delivery, calls)

    @contextmanager
    def _listing(self, share: _Share) -> Iterator[dict[str, str]]:
        """For a command that loops, write its rows to a file, and give the variable that names it."""
        if not self._loops:
            yield {}
            return
        with tempfile.TemporaryDirectory(prefix="dprov-") as folder:
            file = Path(folder, "cases.jsonl")
            file.write_text("".join(json_line(case.row | {"id": case.id}) for case in share.values()))
            yield {CASES_VARIABLE: str(file)}

    def _store(self, share: _Share, ending: Ending, delivery: ReceivedSpans, calls: Proxied) -> Batch:
        """Tag and store an execution's spans once it has ended, since their label depends on how."""
        job = self._job
        spans = with_names(delivery.spans, {**job.tags, EXECUTION_ID: secrets.token_hex(8)})
        others: list[str] = []
        if self._loops:
            spans, others = tagged_by_context(spans, share)
        else:
            spans = with_names(spans, case_tags(*share.values()))
        spans = with_later_runs_numbered(spans)
        runs = build_runs(spans)
        sent = {case_id_of(run.spans[0]) for run in runs}
        diagnostics = list(diagnose(ending, delivery, has_runs=bool(sent or others)))
        if self._loops and (sent or others):
            diagnostics += [sent_nothing(case, others) for case in share if case not in sent]
        if not ending.interrupted_by:
            whole = share.keys() - _affected(share, diagnostics)
            scores, doubts = job.evaluators.score(
                (run, share[run.context].row) for run in conversations(runs) if run.context in whole
            )
            spans, diagnostics = spans + scores, diagnostics + doubts
            runs = build_runs(spans) if scores else runs
        # With no golden to judge by, a run that breaks its row's checks is set aside like one that crashed.
        broken = {} if job.is_gated else broken_checks(runs, job.settings)
        faults = [Diagnostic(fault, (), context) for context, fault in broken.items()]
        spans, diagnostics = calls.finish(spans, runs, diagnostics + faults, keeps_failures=job.is_gated)
        if LABEL in job.tags:
            failed = set(share) if ending.interrupted_by else _affected(share, diagnostics)
            spans = with_failed_label(spans, failed, job.tags[LABEL])
        spans, refused = job.recorder.write(spans, {})
        doubts = [diagnostic for diagnostic in diagnostics if diagnostic not in faults]
        return Batch(build_runs(spans), doubts + past_the_limit(refused))


def _affected(share: _Share, diagnostics: Sequence[Diagnostic]) -> set[str]:
    """Find the cases that the diagnostics are about. One that names no case is about them all."""
    named = {diagnostic.context for diagnostic in diagnostics}
    return set(share) if "" in named else named


def _with_case(diagnostic: Diagnostic, case: str) -> Diagnostic:
    return replace(located(diagnostic, f"case {case}"), context=case) if case else diagnostic


def _results(futures: Sequence[Future[Batch]]) -> list[Batch]:
    """Wait for the executions. After an error no further one starts."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, _WAKE_SECONDS, FIRST_EXCEPTION)
        if any(future.exception() for future in done):
            pending = {future for future in pending if not future.cancel()}
    return [future.result() for future in futures if not future.cancelled()]
