"""Compare a new version repeatedly as it gathers runs, at one false-alarm rate for all the looks."""

import dataclasses
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.drift.compare import compare_populations
from dprov_analyzer.drift.details import ReadDetails
from dprov_analyzer.drift.result import DriftFinding, DriftResult, DriftVerdict
from dprov_analyzer.population.model import Population
from dprov_analyzer.settings import DriftSettings
from dprov_analyzer.stats.stratified import level_of_look

FIRST_LOOK: Final = 30
# Each look spends a part of the rate, so they grow rarer.
GROWTH: Final = 1.25
_DEFAULTS: Final = DriftSettings()


class Watch(Struct, frozen=True):
    """The state that is kept between looks."""

    looks: int = 0
    # How many runs the new version had at the last look.
    runs: int = 0
    # The changes that have been reported.
    told: tuple[str, ...] = ()


def is_due(watch: Watch, runs: int) -> bool:
    """Whether to look again. Only the number of runs decides, so what they show cannot bring a look on."""
    return runs >= max(FIRST_LOOK, watch.runs * GROWTH)


def look(
    watch: Watch,
    runs: int,
    before: Population,
    after: Population,
    settings: DriftSettings = _DEFAULTS,
    read: ReadDetails | None = None,
) -> tuple[DriftResult, Watch]:
    """Return the findings that no earlier look has reported, and the state for the next one."""
    level = settings.false_alarm_rate
    spent = level_of_look(level, watch.looks)
    result = compare_populations(before, after, dataclasses.replace(settings, false_alarm_rate=spent), read)
    news = [
        replace(finding, p_value=finding.p_value * level / spent)
        for finding in result.findings
        if _identity(finding) not in watch.told
    ]
    verdict = DriftVerdict.PASS if result.findings and not news else result.verdict
    told = tuple(dict.fromkeys((*watch.told, *map(_identity, news))))
    result = replace(result, verdict=verdict, findings=tuple(news), false_alarm_rate=level)
    return result, Watch(watch.looks + 1, runs, told)


def _identity(finding: DriftFinding) -> str:
    """Name a change. More runs may show it in more contexts, or in the bulk as well as the tail."""
    detail = finding.detail if finding.kind in ("changed", "answer", "failed") else ""
    return f"{finding.direction} {finding.kind} {finding.step}" + (f" {detail}" if detail else "")
