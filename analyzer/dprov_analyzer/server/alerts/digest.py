"""Any number of anomalies, summed up in bounded space."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.figures import shorten
from dprov_analyzer.report.redaction import redacted
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.store.outbox import Anomaly

MAX_FINDINGS = 100
_MAX_RUN_IDS = 1000
_MAX_CHARACTERS = 500


class AnomalyGroup(Struct, kw_only=True):
    """The anomalies of one rule at one step, in one release. `finding` is the first of them."""

    finding: Finding
    # The id of the run to link to.
    lasting_id: str
    service: str
    version: str
    environment: str
    count: int
    runs: list[str]

    @property
    def key(self) -> tuple[str, ...]:
        finding = self.finding
        return finding.rule, finding.kind, finding.step, self.service, self.version, self.environment


class Digest(Struct):
    groups: list[AnomalyGroup] = []
    # Includes the anomalies that found no room in a group.
    count: int = 0

    def add(self, anomalies: Iterable[Anomaly]) -> None:
        groups = {group.key: group for group in self.groups}
        listed = sum(len(group.runs) for group in self.groups)
        for anomaly in anomalies:
            self.count += 1
            fresh = _group_of(anomaly)
            group = groups.setdefault(fresh.key, fresh)
            group.count += 1
            if not group.runs or (listed < _MAX_RUN_IDS and fresh.finding.run_id != group.runs[-1]):
                group.runs.append(fresh.finding.run_id)
                listed += 1
        # Many minor anomalies must not crowd out a severe one.
        ranked = sorted(groups.values(), key=lambda group: (-group.finding.severity, -group.count))
        self.groups = ranked[:MAX_FINDINGS]


def lasting_id(run: RunSummary) -> str:
    """Return an id that still names this run after a newer one has taken its plain id."""
    return run.id if run.id.endswith(run.trace_id) else f"{run.id}@{run.trace_id}"


def _group_of(anomaly: Anomaly) -> AnomalyGroup:
    # The changes hold payloads, which are for those who may read the store.
    finding, run = redacted(replace(anomaly.finding, changes=())), anomaly.run
    texts = ("step", "message", "context", "engine", "run_id", "evidence")
    clipped = {name: shorten(getattr(finding, name), _MAX_CHARACTERS) for name in texts}
    release = {
        name: shorten(getattr(run, name), _MAX_CHARACTERS) for name in ("service", "version", "environment")
    }
    return AnomalyGroup(
        finding=replace(finding, **clipped),
        lasting_id=lasting_id(run),
        count=0,
        runs=[],
        **release,
    )
