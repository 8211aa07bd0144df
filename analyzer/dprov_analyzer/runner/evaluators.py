"""Call the user's evaluators on runs, and turn their scores into spans."""

import json
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import msgspec
from msgspec.structs import replace

from dprov_analyzer.cases.reading import assertions_to_evaluate
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.features.scores import SCORE_REASON
from dprov_analyzer.figures import shorten
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.gate.result import Diagnostic
from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.span import Event, Span
from dprov_analyzer.rules.assertions import evaluator_for, needing_evaluators
from dprov_analyzer.rules.rows import row_rules
from dprov_analyzer.runner.environment import proxy_exceptions
from dprov_analyzer.runner.model_calls import proxied
from dprov_analyzer.runner.process import Processes, describe_failure
from dprov_analyzer.runs.conversations import conversations, runs_in
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings.evaluators import Evaluator
from dprov_otel.case_files.model import Case, Row
from dprov_otel.dialects import evaluations
from dprov_otel.dialects.values import parsed
from dprov_otel.dialects.withheld import is_withheld
from dprov_otel.privacy import redactor
from dprov_otel.vocabulary import SCORE_SPAN

if TYPE_CHECKING:
    from dprov_analyzer.recording.traffic import Traffic

_AT_A_TIME: Final = 4
_MAX_REASON_CHARS: Final = 2_000
_OUTPUT_SECONDS: Final = 2.0
RECORDING_SUFFIX: Final = " (evaluators)"
_STEP_FIELDS: Final = ("name", "role", "arguments", "result", "error")


class _Task(NamedTuple):
    evaluator: Evaluator
    # The name of the score that it gives.
    score: str
    row: Row


class _Failure(Exception):
    """An evaluator gave no usable score. The message says what it did."""


def recording_of(context: str) -> str:
    """Name the recording of a case's evaluators, which is kept apart from the agent's."""
    return context + RECORDING_SUFFIX


class Evaluators:
    """Scores runs. An evaluator that stands in for assertions in `cases` is called for those alone."""

    def __init__(
        self,
        evaluators: Sequence[Evaluator],
        cases: Iterable[Case] = (),
        golden: Side | None = None,
        traffic: "Traffic | None" = None,
        processes: Processes | None = None,
    ) -> None:
        self._evaluators = {evaluator.name: evaluator for evaluator in evaluators}
        self._traffic, self._processes = traffic, processes or Processes()
        assertions = chain.from_iterable(map(assertions_to_evaluate, cases)) if evaluators else ()
        self._stand_ins = set(map(evaluator_for, assertions))
        self._answers = _golden_answers(golden) if golden and evaluators else {}

    def score(self, runs: Iterable[tuple[Run, Row | None]]) -> tuple[list[Span], list[Diagnostic]]:
        """Return the spans that carry the scores, and a doubt about each run whose evaluator failed.

        Each run comes with its row, if it has one.
        """
        if not self._evaluators:
            return [], []
        work = [(run, tasks) for run, row in runs if (tasks := list(self._tasks(run, row)))]
        with ThreadPoolExecutor(_AT_A_TIME, "dprov-evaluator") as pool:
            results = list(pool.map(lambda item: self._score_run(*item), work))
        spans = [span for own, _ in results for span in own]
        return spans, [doubt for _, own in results for doubt in own]

    def _tasks(self, run: Run, row: Row | None) -> Iterator[_Task]:
        row = row or {"id": run.context, "input": run.input}
        assertions = needing_evaluators(row_rules(run))
        for name, evaluator in self._evaluators.items():
            if name not in self._stand_ins and name not in map(evaluator_for, assertions):
                yield _Task(evaluator, name, row)
        for assertion in assertions:
            # The rule applies any `not-` to the score.
            given = msgspec.to_builtins(assertion) | {"type": assertion.kind}
            del given["source"], given["score"]
            if stand_in := self._evaluators.get(evaluator_for(assertion)):
                yield _Task(stand_in, assertion.score, row | {"assertion": given})

    def _score_run(self, run: Run, tasks: Sequence[_Task]) -> tuple[list[Span], list[Diagnostic]]:
        spans, doubts = [], []
        given = {"run": _run_data(run), "goldens": self._answers.get(run.context, [])}
        with proxied(self._traffic, recording_of(run.context)) as calls:
            for task in tasks:
                try:
                    score, reason = self._call(task.evaluator, {"row": task.row, **given}, calls.variables)
                except _Failure as failure:
                    doubts.append(Diagnostic(f"the evaluator {task.evaluator.name} {failure}"))
                else:
                    if score is not None:
                        spans.append(_score_span(run, task.score, score, reason))
        if not doubts and calls.execution and calls.execution.was_refused:
            # `finish` completes the sentence: "... after a request was refused".
            spans, doubts = [], [Diagnostic("an evaluator went on")]
        _, doubts = calls.finish([], [], doubts, keeps_failures=False)
        return spans, [replace(doubt, context=run.context) for doubt in doubts]

    def _call(
        self, evaluator: Evaluator, given: Row, variables: Mapping[str, str]
    ) -> tuple[float | None, str]:
        host = str(Path(__file__).with_name("evaluator_process.py"))
        # -P keeps this folder, whose modules could hide the user's, off the path.
        command = evaluator.command or (sys.executable, "-P", host, evaluator.function)
        # A judge's own spans must not reach the agent's back end as if they were runs.
        environment = {**os.environ, **proxy_exceptions(os.environ), **variables, "OTEL_SDK_DISABLED": "true"}
        printed: tuple[list[bytes], list[bytes]] = [], []
        with tempfile.TemporaryFile() as stdin:
            stdin.write(json.dumps(given, default=repr).encode() + b"\n")
            stdin.seek(0)
            try:
                ending = self._processes.run(
                    command,
                    environment,
                    lambda line, is_stderr: printed[is_stderr].append(line),
                    evaluator.timeout,
                    stdin=stdin,
                    folder=evaluator.folder,
                )
            except SettingsError as error:
                raise _Failure(f"did not start: {error}") from None
        deadline = time.monotonic() + _OUTPUT_SECONDS
        while ending.left_processes() and time.monotonic() < deadline:
            time.sleep(0.01)
        stdout, stderr = (b"".join(lines).decode(errors="replace").strip() for lines in printed)
        if ending.timed_out_after:
            raise _Failure(f"was stopped at its time limit of {evaluator.timeout:g} s")
        if ending.status:
            raise _Failure(describe_failure(ending.status) + _last_line(stderr))
        return _score_in(stdout)


def _score_in(stdout: str) -> tuple[float | None, str]:
    """Read the score and reason from the output, or else its last line. A score of null is none."""
    result = parsed(stdout)
    result = parsed(stdout.rpartition("\n")[2]) if isinstance(result, str) else result
    fields = result if isinstance(result, dict) else {"score": result}
    score = fields.get("score", fields.get("pass", ""))
    if score is not None and not (isinstance(score, int | float) and abs(score) < 1e300):
        raise _Failure("gave no number as its score" + _last_line(stdout))
    return None if score is None else float(score), str(fields.get("reason") or "")


def _last_line(output: str) -> str:
    line = "" if redactor().hash_only else redactor().redact(output.rpartition("\n")[2])
    return f": {shorten(line, 200)}" if line else ""


def _run_data(run: Run) -> Row:
    steps = [{field: getattr(step, field) for field in _STEP_FIELDS} for step in run.steps]
    # A judge would give a digest a low score, as if the agent had answered badly.
    answer = None if is_withheld(run.answer) else run.answer
    return {"id": run.id, "input": run.input, "answer": answer, "failed": run.failed, "steps": steps}


def _golden_answers(golden: Side) -> dict[str, list[Any]]:
    answers = {baseline.context: list(baseline.answers) for baseline in golden.baselines}
    for run in conversations(golden.runs):
        answers.setdefault(run.context, []).extend([] if run.answer is None else [run.answer])
    return answers


def _score_span(run: Run, name: str, score: float, reason: str) -> Span:
    """Build a span like the one that `dprov_otel.score` makes, beneath the root of the last turn."""
    root = runs_in(run)[-1].spans[0]
    attributes: Row = {evaluations.NAME: name, evaluations.VALUE: score}
    if reason and not redactor().hash_only:
        attributes[SCORE_REASON] = redactor().redact(reason)[:_MAX_REASON_CHARS]
    event = Event(evaluations.EVENT, root.end_ns, values.attributes(attributes))
    ids = root.trace_id, secrets.token_hex(8), root.span_id
    return Span(*ids, SCORE_SPAN, root.end_ns, root.end_ns, resource=root.resource, events=(event,))
