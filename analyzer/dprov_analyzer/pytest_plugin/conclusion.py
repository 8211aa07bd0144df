"""Conclude a session's traced tests: give the suite's verdict and reports, or write baselines."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager

import pytest

from dprov_analyzer.errors import DprovError
from dprov_analyzer.gate.baseline_writing import plan_baselines
from dprov_analyzer.gate.judge import result_of
from dprov_analyzer.gate.playback import call_counts
from dprov_analyzer.gate.result import Diagnostic, GateResult, Verdict
from dprov_analyzer.otlp import values
from dprov_analyzer.otlp.span import with_names
from dprov_analyzer.pytest_plugin.child import run_in_child
from dprov_analyzer.pytest_plugin.keys import PLAYBACK, RECORD, REPORTS, file_option
from dprov_analyzer.pytest_plugin.project import Project, possible_tests
from dprov_analyzer.pytest_plugin.tracing import WorkerRecord, unpacked
from dprov_analyzer.pytest_plugin.wording import OPTION_NAMES, PytestCommands, result_text
from dprov_analyzer.report.files import write_reports
from dprov_analyzer.report.stability import plan_lines
from dprov_analyzer.report.terminal import gate_text
from dprov_analyzer.report.text import counted, printable, printable_lines
from dprov_analyzer.report.view import playback_lines
from dprov_analyzer.runner.evaluators import RECORDING_SUFFIX
from dprov_analyzer.runner.recorder import Recorder
from dprov_analyzer.runner.session import Batch
from dprov_analyzer.runs.model import Run
from dprov_analyzer.store.opening import StoreLocation
from dprov_otel.vocabulary import LABEL

_VERDICT = "dprov::suite"
_MOST_LISTED = 20
_MOST_NAMED = 3


class Conclusion:
    """Gathers the tests' records, and acts on them all once the last test has run."""

    def __init__(self, project: Project) -> None:
        self._project, self._config = project, project.config
        # Of the tests that passed their own assertions.
        self._records: dict[str, WorkerRecord] = {}
        self._failed: set[str] = set()
        # The test of each context.
        self._tests: dict[str, str] = {}
        # What `dprov::suite` is to say.
        self._problems: list[str] = []
        # How re-runs after the loop have failed, and the first test that failed so.
        self._rerun_failures: dict[str, str] = {}
        self.summary: list[str] = []

    def add(self, report: pytest.TestReport) -> None:
        """Keep a test's record, unless the test failed on its own or was expected to fail."""
        test, packed = self._project.test_of(report.nodeid), getattr(report, RECORD)
        record = unpacked(packed) if packed else WorkerRecord()
        if record.trials and (record.failed_by_gate or (report.passed and not hasattr(report, "wasxfail"))):
            self._records[test] = record
        if report.failed:
            self._failed.add(test)

    def add_crashes(self, nodeids: Collection[str]) -> None:
        """Count the tests that killed their xdist workers. Whether they were traced was lost with them."""
        self._failed.update(map(self._project.test_of, nodeids))

    def conclude(self, session: pytest.Session, collected: Collection[str]) -> None:
        runs = []
        for test in sorted(self._records):
            own = [run for trial in self._records[test].trials for run in trial.runs(test)]
            self._tests.update((run.context, test) for run in own)
            runs += own
        with self._noting_errors():
            if self._project.is_updating:
                self._update(runs)
            else:
                self._gate(runs, is_cut_short=bool(session.shouldfail))
        with self._noting_errors():
            self._store()
        with self._noting_errors():
            self.summary += map(printable, self._unused(collected))
        if self._problems:
            _report_failure(session, "\n\n".join(dict.fromkeys(self._problems)))

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except (DprovError, OSError) as error:
            self._problems.append(printable_lines(str(error)))

    def _update(self, runs: Sequence[Run]) -> None:
        if runs:
            plan = plan_baselines(runs, self._project.folder, self._project.settings, is_one_case=True)
            plan.write()
            self.summary += [*plan_lines(plan), *map(printable, plan.warnings)]
        self.summary += [f"Model calls: {line}" for line in playback_lines(call_counts(runs))]
        if playback := self._config.stash.get(PLAYBACK, None):
            self.summary.append(
                printable(f"The recordings in {playback.folder} hold prompts and replies as plain text.")
            )
        if failed := len(self._failed - self._records.keys()):
            self.summary.append(
                f"No baseline was written for the {counted(failed, 'traced test')} that failed."
            )
        if any(file_option(self._config, kind) for kind in REPORTS):
            self.summary.append("No report was written, as --dprov-update judges nothing.")

    def _gate(self, runs: Sequence[Run], is_cut_short: bool) -> None:
        session, unjudged = self._project.session(self._tests, is_part=False), self._unjudged()
        suite = session.suite
        # Each test has settled its own suspects, unless the verdict was certain by then.
        suite.plan.enough = 1
        for record in self._records.values():
            suite.plan.made.update(record.made)
        suite.add(runs, unjudged)
        if not is_cut_short:
            session.settle(self._execute)
        result = result_of(suite, PytestCommands(project=self._project, tests=self._tests))
        if runs and not is_cut_short and self._has_unreported_failure(result, unjudged):
            self._problems += [result_text(result), *self._rerun_failure_texts()]
            self.summary.append(f"Suite verdict: {result.verdict}. See {_VERDICT} among the failures.")
        elif self._failed:
            self.summary.append(f"Suite verdict: {counted(len(self._failed), 'traced test')} failed.")
        elif runs:
            self.summary.append(f"Suite verdict: {result.verdict}.")
        else:
            self.summary.append("No traced test was judged.")
        if runs:
            self.summary += self._outline(result) if self._failed or self._problems else [result_text(result)]
        files = {kind: file_option(self._config, kind) for kind in REPORTS}
        write_reports(result, **files, names=OPTION_NAMES)

    def _unjudged(self) -> list[Diagnostic]:
        """Name the tests that failed on their own, so that no report passes a suite that lacks them."""
        if not (tests := sorted(self._failed - self._records.keys())):
            return []
        names = ", ".join(tests[:_MOST_NAMED]) + (", ..." if len(tests) > _MOST_NAMED else "")
        what = f"{counted(len(tests), 'traced test')} failed without being judged: {names}"
        return [Diagnostic(what, context=tests[0])]

    def _execute(self, contexts: Sequence[str]) -> Batch:
        wanted: dict[str, list[str]] = {}
        for context in contexts:
            wanted.setdefault(self._tests[context], []).append(context)
        runs, diagnostics = [], []
        for test, reply in run_in_child(self._config, wanted).items():
            if reply.spans is not None:
                trial = self._project.trial(test, reply.spans, wanted[test])
                self._records[test].trials.append(trial)
                runs += trial.runs(test)
            elif reply.failure:
                self._rerun_failures.setdefault(reply.failure, test)
                diagnostics.append(
                    Diagnostic(f"{test} failed when it was run again", context=wanted[test][0])
                )
        return Batch(runs, diagnostics)

    def _rerun_failure_texts(self) -> Iterator[str]:
        for failure, test in list(self._rerun_failures.items())[:_MOST_NAMED]:
            yield f"When {printable(test)} was run again:\n{printable_lines(failure)}"

    def _has_unreported_failure(self, result: GateResult, unjudged: Sequence[Diagnostic]) -> bool:
        """Whether the suite fails for a reason that no test has reported."""
        told = {context for context, test in self._tests.items() if self._records[test].failed_by_gate}
        said = {finding.topic for finding in result.findings if finding.fails and finding.context in told}
        return (
            any(case.verdict is not Verdict.PASS and case.context not in told for case in result.contexts)
            or any(finding.fails and finding.topic not in said for finding in result.suite_findings)
            or bool(set(result.suite_doubts) - {diagnostic.what for diagnostic in unjudged})
        )

    def _outline(self, result: GateResult) -> Iterator[str]:
        """Report on the suite as a whole. Each failed test has reported on its own cases."""
        yield gate_text(result, names=OPTION_NAMES, with_cases=False)
        passed = {context for context, test in self._tests.items() if test not in self._failed}
        suspects = [finding for finding in result.suspects if finding.context in passed]
        if suspects:
            yield "\nSuspects in tests that passed:"
            yield from (
                printable(f"  {finding.context}: {finding.message}") for finding in suspects[:_MOST_LISTED]
            )
        if len(suspects) > _MOST_LISTED:
            yield f"  ... and {len(suspects) - _MOST_LISTED:,} more; see --dprov-json or --dprov-html."

    def _store(self) -> None:
        if not (given := self._config.getoption("dprov_db")):
            return
        db, settings = StoreLocation(given), self._project.settings
        if db.path:
            db = StoreLocation(self._config.invocation_params.dir / db.path.expanduser())
        label = self._config.getoption("dprov_label")
        names = {LABEL: values.text(label)} if label else {}
        with closing(Recorder(db, settings.rules, settings.prices)) as recorder:
            for test, record in self._records.items():
                for trial in record.trials:
                    recorder.write(with_names(trial.spans_to_store(test), names), {})

    def _unused(self, collected: Collection[str]) -> Iterator[str]:
        # Given one test's id, or --lf, pytest collects no others from its file.
        has_ids = any("::" in argument for argument in self._config.args)
        is_partial = has_ids or self._config.getoption("lf", False)
        files = [(name, f"baseline: {baseline.source}") for name, baseline in self._project.baselines.items()]
        if playback := self._config.stash.get(PLAYBACK, None):
            files += [
                (name.removesuffix(RECORDING_SUFFIX), f"recording: {path}")
                for name, path in playback.traffic.unused().items()
            ]
        for context, what in files:
            file, is_test, _ = context.partition("::")
            tests = possible_tests(context)
            is_gone = not (self._config.rootpath / file).exists() or (
                file in collected and not is_partial and not any(test in collected for test in tests)
            )
            has_run = any(test in self._records for test in tests)
            if is_test and context not in self._tests and (is_gone or has_run):
                yield f"Unused {what}"


def _report_failure(session: pytest.Session, text: str) -> None:
    """Report the suite's failure as one more test, so that the exit code and JUnit files show it."""
    session.testscollected += 1
    for when, outcome, longrepr in (("call", "failed", text), ("teardown", "passed", None)):
        report = pytest.TestReport(_VERDICT, ("dprov", None, _VERDICT), {}, outcome, longrepr, when)  # type: ignore[arg-type]
        session.config.hook.pytest_runtest_logreport(report=report)
