"""Two stored runs, judged as `dprov gate --golden ID --candidate ID` judges them."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from dprov_analyzer.figures import shorten
from dprov_analyzer.gate.result import GateResult
from dprov_analyzer.report.data import Data, comparison_data, finding_data
from dprov_analyzer.runs.model import Run
from dprov_analyzer.server.launch import Launch
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.derivation import damage_of

if TYPE_CHECKING:
    from dprov_analyzer.gate.advice import Commands
    from dprov_analyzer.gate.refs import Side


class PairJudge:
    """Compares two runs. With a `launch`, it reads the settings again for each pair."""

    def __init__(self, settings: Settings, launch: Launch | None = None) -> None:
        self._given = settings
        self._launch = launch
        self.allow_incomplete = bool(launch and launch.allow_incomplete)

    def settings(self) -> Settings:
        return self._launch.settings() if self._launch else self._given

    def result(self, golden: Run, candidate: Run, commands: "Commands | None" = None) -> GateResult:
        # Most servers only receive, and start sooner without the gate.
        from dprov_analyzer.gate.check import Gate

        gate = Gate(_side(golden), self.settings(), self.allow_incomplete)
        result = gate.check(_side(candidate), commands)
        warning = mismatch(golden, candidate)
        return replace(result, notes=(warning, *result.notes)) if warning else result

    def data(self, golden: Run, candidate: Run) -> Data:
        """Return the API's comparison. Runs that the gate refuses are aligned anyway, as by `dprov diff`."""
        from dprov_analyzer.gate.pairs import compare_runs

        result = self.result(golden, candidate)
        comparison = result.contexts[0].comparison
        findings = [finding_data(finding) | {"fails": result.fails(finding)} for finding in result.findings]
        if comparison is None:
            comparison = compare_runs(golden, candidate, self.settings().policy)
            findings += [finding_data(finding) | {"fails": False} for finding in comparison.findings]
        return comparison_data(comparison) | {
            "findings": findings,
            "doubts": result.doubts,
            "verdict": result.verdict,
            "notes": result.notes,
        }


def mismatch(golden: Run, candidate: Run) -> str:
    """Say why these two runs are probably not the pair that was meant, or return ""."""
    if (golden.id, golden.trace_id) == (candidate.id, candidate.trace_id):
        return "The golden and the candidate are the same run, so there is nothing to judge."
    if golden.context != candidate.context:
        before, now = (f"“{shorten(run.context, 120)}”" for run in (golden, candidate))
        return (
            f"These runs have different contexts, {before} and {now}. "
            "If they are different test cases, what differs is no regression."
        )
    return ""


def _side(run: Run) -> "Side":
    from dprov_analyzer.gate.refs import Side

    return Side((run.id,), [run], from_store=True, damaged=list(filter(None, [damage_of(run)])))
