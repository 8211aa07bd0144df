"""The goldens of a suite, by case. They are read once, however many runs are judged against them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dprov_analyzer.baseline.learn import are_unrelated
from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.errors import RefError
from dprov_analyzer.gate.variation import Variation
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.playback import fresh
from dprov_analyzer.settings import Settings
from dprov_otel.vocabulary import CASE_ID

_HOW_TO_SET_CONTEXTS = (
    "Give each case a context of its own: traced_run(context_id=...), the attribute dprov.context.id or "
    "test.case.name on any span, or dprov import --context. If each model call is a run by itself, "
    "put one span around the whole run."
)
_GAPS_SHOWN = 3


@dataclass(frozen=True)
class CaseGoldens:
    """One case's goldens. `rows` has those fit to compare with, and `doubts` say why others are not."""

    rows: GoldenRows | None = None
    count: int = 0
    doubts: list[str] = field(default_factory=list)


class Goldens:
    """The goldens of all cases. A conversation counts as one, unless `run_by_run` is set."""

    def __init__(
        self,
        given: Sequence[Run | Baseline],
        settings: Settings,
        *,
        allow_incomplete: bool = False,
        run_by_run: bool = False,
    ) -> None:
        self.settings, self.allow_incomplete, self.run_by_run = settings, allow_incomplete, run_by_run
        self._given: dict[str, list[Run | Baseline]] = {}
        self._read: dict[str, CaseGoldens] = {}
        for golden in given:
            self._given.setdefault(golden.context, []).append(golden)
        self.names = tuple(self._given)

    def of(self, name: str) -> CaseGoldens:
        if name not in self._read:
            self._read[name] = self._learned(name, self._given.get(name, []))
        return self._read[name]

    @cached_property
    def variation(self) -> Variation:
        """How the goldens of every case vary, also of the cases that are not being run."""
        return Variation([rows for name in self._given if (rows := self.of(name).rows)])

    def _learned(self, name: str, given: Sequence[Run | Baseline]) -> CaseGoldens:
        policy, fail_on = self.settings.policy, self.settings.fail_on
        files = [golden for golden in given if isinstance(golden, Baseline)]
        runs = [golden for golden in given if isinstance(golden, Run)]
        if files and (runs or any(file.source != files[0].source for file in files)):
            others = "golden runs" if runs else ", ".join(file.source for file in files[1:])
            raise RefError(f"The case {name} has both {files[0].source} and {others}. Give one of them.")
        if files:
            return CaseGoldens(GoldenRows(files[0], policy, fail_on), len(files[0].goldens))
        live = fresh(runs if self.run_by_run else conversations(runs))
        reasons = [unfit(run, "golden", self.allow_incomplete) for run in live]
        doubts = list(filter(None, reasons))
        if runs and not live:
            doubts.append(f"the goldens of {name} were all played back, and only live runs count")
        fit = [run for run, reason in zip(live, reasons, strict=True) if not reason]
        rows = GoldenRows.from_runs(name, fit, policy, fail_on) if fit else None
        return CaseGoldens(rows, len(live), doubts)


def unfit(run: Run, side: str, allow_incomplete: bool) -> str:
    """Say why nothing can be concluded from the run, if that is so."""
    if not run.steps:
        return f"the {side} run {run.id} has no steps"
    if run.complete or allow_incomplete:
        return ""
    gaps = "; ".join(run.gaps[:_GAPS_SHOWN]) or "spans are missing"
    return (
        f"the {side} run {run.id} is incomplete: {gaps}. "
        "If your pipeline drops spans on purpose, pass --allow-incomplete"
    )


def unrelated_goldens(baselines: Sequence[Baseline], policy: Policy) -> list[str]:
    """Warn of each case whose goldens look like different cases. Raises RefError if half of them do.

    Where most cases hold together, contexts are set, and the odd one is an agent that went another way.
    """
    odd = [
        baseline.context
        for baseline in baselines
        if not baseline.source
        and not all(map(_is_of_a_row, baseline.runs))
        and are_unrelated(baseline, policy)
    ]
    said = [
        f"The goldens of {name} share no critical step, so they are probably different cases." for name in odd
    ]
    if odd and 2 * len(odd) >= len(baselines):
        raise RefError(
            f"{said[0]} {_HOW_TO_SET_CONTEXTS} "
            "If they are one case, write its baseline with dprov baseline --force."
        )
    return said


def _is_of_a_row(run: Run) -> bool:
    """Whether a cases file gave the run its context, so that there is no doubt which case it is."""
    holders = (holder for root in run.spans[:1] for holder in (root, root.resource))
    ids = (holder.attributes.get(CASE_ID) for holder in holders)
    return any(isinstance(case_id, str) and run.context.startswith(case_id) for case_id in ids)
