"""Prepare findings for a reader: give each its stake, and tell each fault once."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Change, Finding, Severity, Status
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.features.order import REORDERED
from dprov_analyzer.figures import shorten
from dprov_analyzer.report.text import brief, printable, shared_start

_MAX_CHANGES = 3
_VALUE_WIDTH = 70
_LEAD_IN = 20


class Stake(StrEnum):
    """What the gate makes of a finding."""

    FAILING = "failing"
    SUSPECT = "suspect"
    NOISE = "within noise"
    # It would fail, but only outcomes are judged.
    ROUTE = "another route"
    MINOR = "minor"


_STAKES = {Status.REGRESSION: Stake.FAILING, Status.SUSPECT: Stake.SUSPECT, Status.NOISE: Stake.NOISE}


class FindingView(Struct, frozen=True):
    finding: Finding
    stake: Stake
    # Where its case stands in `GateView.contexts`. A finding of the whole suite has none.
    context_index: int | None = None
    # For a fault that is told once for the suite: how far it reaches, and each case's own finding.
    extent: str = ""
    cases: tuple["FindingView", ...] = ()

    @property
    def fails(self) -> bool:
        return self.stake is Stake.FAILING

    @property
    def is_at_stake(self) -> bool:
        return self.stake in (Stake.FAILING, Stake.SUSPECT)

    @property
    def qualifier(self) -> str:
        """The stake as a word, or "" where the severity says enough."""
        return "" if self.stake in (Stake.FAILING, Stake.MINOR) else self.stake.value

    @property
    def level(self) -> str:
        return ", ".join(filter(None, (str(self.finding.severity), self.qualifier)))

    @property
    def message(self) -> str:
        return self.finding.message

    @property
    def headline(self) -> str:
        return self.message + self.extent

    @property
    def evidence(self) -> str:
        return self.finding.evidence

    @property
    def sentence(self) -> str:
        return f"{self.headline} ({'; '.join(self.counts)})" if self.counts else self.headline

    @property
    def own_changes(self) -> Sequence[Change]:
        """The changes to show. An answer has none, since its message names what it lost."""
        return () if self.finding.kind == ANSWER else self.finding.changes

    @property
    def changes(self) -> list[str]:
        """The old and the new value at each of the first few places that differ."""
        texts = [_change_text(change) for change in self.own_changes[:_MAX_CHANGES]]
        return [*texts, "and more"] if len(self.own_changes) > _MAX_CHANGES else texts

    @property
    def counts(self) -> list[str]:
        """The evidence in words. A shared fault gives that of the whole suite, and that of each case."""
        if not self.cases:
            return [self.evidence] if self.evidence else []
        sides = (("whole suite", self.evidence), ("each case", self._common_evidence))
        return [f"{scope}: {evidence}" for scope, evidence in sides if evidence]

    @property
    def _common_evidence(self) -> str:
        counts = {view.evidence for view in self.cases}
        return counts.pop() if len(counts) == 1 else ""

    @property
    def is_uniform(self) -> bool:
        """Whether all its cases have it in the same words."""
        return all(view.message == self.message for view in self.cases)

    def contexts(self, most: int) -> list[tuple[list[str], str]]:
        """Group a shared fault's cases by their own details. Past `most` groups, details are left out."""
        found: dict[str, dict[str, None]] = {}
        is_uniform, is_counted = self.is_uniform, self._common_evidence
        for case in self.cases:
            own = (
                case.qualifier if self.fails else "",
                "" if is_uniform else case.message,
                *case.changes,
                "" if is_counted else case.evidence,
            )
            said = "; ".join(filter(None, own))
            key = said if said in found or len(found) < most else ""
            found.setdefault(key, {})[case.finding.context] = None
        return [(list(names), said) for said, names in found.items()]


def viewed(findings: Iterable[Finding], fail_on: Severity, index: int | None = None) -> list[FindingView]:
    """Give each finding its stake. An unjudged one, as in `dprov diff`, fails by its severity alone."""

    def stake(finding: Finding) -> Stake:
        if finding.status in _STAKES:
            return _STAKES[finding.status]
        if finding.severity < fail_on:
            return Stake.MINOR
        return Stake.ROUTE if finding.status else Stake.FAILING

    return [FindingView(finding, stake(finding), index) for finding in findings]


def without_mirrors(findings: Sequence[FindingView]) -> list[FindingView]:
    """Keep one of the two findings of a swap: that of the step that moved ahead."""
    kept, swaps = [], set()
    for view in reversed(findings):
        finding = view.finding
        swap = view.stake, frozenset((finding.step, finding.detail))
        if finding.kind != REORDERED.name or not finding.detail or swap not in swaps:
            kept.append(view)
        if finding.kind == REORDERED.name:
            swaps.add(swap)
    return kept[::-1]


def without_repeats(findings: Sequence[FindingView], shown_run: str) -> list[FindingView]:
    """Merge the findings of runs that break a rule alike, preferring that of the run that is shown."""
    alike: dict[object, list[FindingView]] = {}
    for index, view in enumerate(findings):
        finding = view.finding
        is_of_a_run = finding.rule and finding.run_id and not finding.evidence
        key = view.stake, finding.severity, finding.rule, finding.message, finding.engine
        alike.setdefault(key if is_of_a_run else index, []).append(view)
    found = []
    for views in alike.values():
        view = next((one for one in views if one.finding.run_id == shown_run), views[0])
        if (runs := len({one.finding.run_id for one in views})) > 1:
            view = replace(view, finding=replace(view.finding, evidence=f"in {runs:,} runs"))
        found.append(view)
    return found


def shared_faults(
    of_suite: Sequence[FindingView], of_contexts: Iterable[FindingView], context_count: int
) -> list[FindingView]:
    """Gather the suite's findings, and what is at stake in several cases. Each holds its `cases`."""
    alike: dict[object, list[FindingView]] = {}
    for view in of_contexts:
        if view.is_at_stake:
            alike.setdefault(_fault_key(view), []).append(view)
    found = []
    for whole in of_suite:
        cases = alike.get(key := _fault_key(whole), [])
        if not (whole.is_at_stake and any(view.fails >= whole.fails for view in cases)):
            found.append(whole)
        elif context_count > 1:
            found.append(_shared(alike.pop(key), whole.finding, context_count))
    for cases in alike.values():
        if len({view.context_index for view in cases}) > 1:
            found.append(_shared(cases, None, context_count))
    return sorted(found, key=lambda view: -view.finding.severity)


def _fault_key(view: FindingView) -> object:
    """Give a key that is equal for one fault in several cases. Arguments and rules stay apart."""
    finding = view.finding
    return finding.topic, finding.severity, finding.rule, finding.detail


def _shared(cases: Sequence[FindingView], whole: Finding | None, context_count: int) -> FindingView:
    """Merge one fault's findings, in the words of most of its cases and with the suite's evidence."""
    cases = sorted(cases, key=lambda view: not view.fails)
    gravest = [view for view in cases if view.stake is cases[0].stake]
    ((message, count),) = Counter(view.message for view in gravest).most_common(1)
    typical = next(view for view in gravest if view.message == message)
    engines = {view.finding.engine for view in cases}
    finding = Finding(
        typical.finding.kind,
        typical.finding.severity,
        typical.finding.step,
        message,
        engine=engines.pop() if len(engines) == 1 else "",
        rule=typical.finding.rule,
        affects=typical.finding.affects,
        detail=typical.finding.detail,
        evidence=whole.evidence if whole else "",
    )
    reach, in_all = (len({view.context_index for view in side}) for side in (gravest, cases))
    extent = f"{', and the like' if count < len(gravest) else ''}, in {reach:,} of {context_count:,} cases"
    if in_all > reach:
        extent += f", and suspected in {in_all - reach:,} more"
    return FindingView(finding, typical.stake, None, extent, tuple(cases))


def place_of(change: Change) -> str:
    return ".".join(filter(None, ("result" if change.in_result else "", change.path))) or "argument"


def _change_text(change: Change) -> str:
    old, new = change.old, change.new
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > _VALUE_WIDTH - 2:
        # Cutting long values at the end could hide the very place where they differ.
        skip = shared_start(old, new) - _LEAD_IN
        if skip > 0:
            old, new = "..." + old[skip:], "..." + new[skip:]
    before, after = ("(absent)" if value is None else brief(value, _VALUE_WIDTH) for value in (old, new))
    return f"{printable(shorten(place_of(change), 60))}: {before} -> {after}"
