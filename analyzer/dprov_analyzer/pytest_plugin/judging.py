"""Judge one traced test: run it, run it again while it is suspect, and give it its result."""

from collections.abc import Sequence

import pytest

from dprov_analyzer.errors import DprovError
from dprov_analyzer.gate.judge import result_of
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.gate.suite import proofs_in
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.pytest_plugin.executions import Execution, Executions
from dprov_analyzer.pytest_plugin.keys import INNER_PROTOCOL
from dprov_analyzer.pytest_plugin.project import Project
from dprov_analyzer.pytest_plugin.proofs import Proof, Proofs
from dprov_analyzer.pytest_plugin.tracing import WorkerRecord
from dprov_analyzer.pytest_plugin.wording import PytestCommands, result_text
from dprov_analyzer.report.text import printable, printable_lines
from dprov_analyzer.rules.rows import row_rules, unmet_check
from dprov_analyzer.runner.session import Batch, Session
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.numbering import unnumbered

_NOTHING_RECORDED = (
    "The test recorded no step. Trace its functions with @traced, or instrument its framework. "
    "What fixtures do is not recorded."
)


class _TestFailed(Exception):
    """A re-run failed on its own, and that is the test's result."""


class Judge:
    def __init__(self, project: Project, proofs_folder: str | None) -> None:
        self._project, self._proofs = project, Proofs(proofs_folder)

    def check(self, item: pytest.Item, spans: list[Span]) -> WorkerRecord:
        """Turn one execution's spans into a record, and fail the test if its runs cannot be judged."""
        test = self._project.test_of(item.nodeid)
        try:
            trial = self._project.trial(test, spans)
            runs = trial.runs(test)
            problem = self._unfit(test, runs)
            # A test that only asks for the fixture while it runs never came to `run`.
            if not (problem or self._project.is_updating or INNER_PROTOCOL in item.stash):
                problem = _problem(self._result(self._begin(test, runs), test))
        except (DprovError, OSError) as error:
            problem = printable_lines(str(error))
        if problem:
            pytest.fail(problem, pytrace=False)
        return WorkerRecord([trial])

    def run(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        executions = Executions(item, nextitem)
        executions.report(*self._outcome(self._project.test_of(item.nodeid), executions))
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def _outcome(self, test: str, executions: Executions) -> tuple[Execution, WorkerRecord | None, str]:
        """Return the execution to report, the record of them all, and why the gate fails the test."""
        trials = []
        for _ in range(self._project.repeats):
            shown = executions.run()
            if (spans := shown.spans()) is None:
                return shown, None, ""
            trials.append(self._project.trial(test, spans))
        if self._project.is_updating:
            return shown, WorkerRecord(trials), ""

        def execute(wanted: Sequence[str]) -> Batch:
            nonlocal shown
            again = executions.run()
            if (spans := again.spans()) is not None:
                shown = again
                trials.append(self._project.trial(test, spans, list(wanted)))
                return Batch(trials[-1].runs(test))
            if again.failure or executions.is_expected_to_fail:
                shown = again
                raise _TestFailed
            # As the test's result, a skip would hide the suspect. With no run, the case is inconclusive.
            return Batch(())

        try:
            session = self._begin(test, [run for trial in trials for run in trial.runs(test)])
            session.settle(execute)
            result = self._result(session, test)
        except _TestFailed:
            return shown, None, ""
        except (DprovError, OSError) as error:
            return shown, WorkerRecord(), printable_lines(str(error))
        regressed = sum(case.verdict is Verdict.REGRESSION for case in result.contexts)
        # A failure that is expected makes no verdict certain, so it spares no other test its re-runs.
        if regressed and not executions.is_expected_to_fail:
            proved = proofs_in(session.suite.rulings().by_case)
            self._proofs.add(Proof(regressed, list(proved.elements())))
        problem = _problem(result)
        return shown, WorkerRecord(trials, dict(session.suite.plan.made), bool(problem)), problem

    def _begin(self, test: str, runs: Sequence[Run]) -> Session:
        self._proofs.read_others()
        session = self._project.session({run.context: test for run in runs}, is_part=True)
        session.suite.plan.regressed_elsewhere = self._proofs.regressed
        session.suite.plan.proved_elsewhere = self._proofs.proved.copy()
        session.suite.add(runs)
        return session

    def _result(self, session: Session, test: str) -> GateResult:
        commands = PytestCommands(project=self._project, tests=dict.fromkeys(session.suite.cases, test))
        return result_of(session.suite, commands)

    def _unfit(self, test: str, runs: Sequence[Run]) -> str:
        """Say why the test's runs cannot be judged or become goldens, if so."""
        if not runs:
            return _NOTHING_RECORDED
        if incomplete := [run for run in runs if not run.complete]:
            gap = next(iter(incomplete[0].gaps), "spans are missing")
            return printable(
                f"The test's run is incomplete: {gap}. Let the agent finish before the test ends."
            )
        if self._project.is_updating:
            unmet = unmet_check(runs, self._project.settings.policy)
            return unmet and printable(f"No golden may fail a check in its row: {unmet}.")
        baselines, tests = self._project.baselines, {run.context: test for run in runs}
        # A row's own checks can judge it before it has goldens.
        # The gate itself fails a further run of a test that has a baseline.
        unjudged = (run for run in runs if unnumbered(run.context) not in baselines and not row_rules(run))
        if missing := [run.context for run in unjudged if run.context not in baselines]:
            update = PytestCommands(project=self._project, tests=tests).update(tests)
            return printable(f"{missing[0]} has no baseline. Write it, and commit it: {update}")
        if lost := set(self._project.contexts_of(test)) - tests.keys():
            return printable(f"The test no longer makes the run of {baselines[min(lost)].source}.")
        return ""


def _problem(result: GateResult) -> str:
    """Give the report if a case of the test does not pass. The suite's doubts are not the test's."""
    return "" if all(case.verdict is Verdict.PASS for case in result.contexts) else result_text(result)
