"""Find the anomalies of some runs or of a whole store, by reading saved ones or applying rules."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.gate.refs import Resolver, Side
from dprov_analyzer.gate.result import Verdict
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.rules.ruleset import idle_notes
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.store.derivation import damage_of
from dprov_analyzer.store.remote import RemoteStore


@dataclass
class Anomalies:
    run_count: int = 0
    findings: list[Finding] = field(default_factory=list)
    unchecked: list[Finding] = field(default_factory=list)
    # What a REF failed to name, and the rules that had nothing to check.
    warnings: list[str] = field(default_factory=list)
    # A REF named nothing, a trace is damaged, no rule applied, or one of the user's own could not be checked.
    in_doubt: bool = False
    # The findings are the store's saved ones, so `unchecked` is not known.
    saved: bool = False

    @property
    def exit_code(self) -> int:
        if self.findings:
            return Verdict.REGRESSION.exit_code
        return (Verdict.INCONCLUSIVE if self.in_doubt or not self.run_count else Verdict.PASS).exit_code


def find_anomalies(
    resolver: Resolver,
    refs: Sequence[str] = (),
    rules: RuleSet | None = None,
    *,
    evaluate: bool = False,
    allow_incomplete: bool = False,
) -> Anomalies:
    """Find the runs' anomalies. `rules` defaults to the store's, or for files to the default rules."""
    side = resolver.runs_side(*refs, whole=True) if refs else None
    anomalies = _find(resolver, side, rules, evaluate, allow_incomplete)
    if side and (side.empty or side.damaged):
        anomalies.warnings += side.empty
        anomalies.in_doubt = True
    return anomalies


def _find(
    resolver: Resolver, side: Side | None, rules: RuleSet | None, evaluate: bool, allow_incomplete: bool
) -> Anomalies:
    if side is not None and not side.from_store:
        return _evaluate(side.runs, rules or RuleSet(), side.runs, allow_incomplete)
    reader = resolver.reader
    # Applying a server's rules here would fetch every run, so its saved results are read instead.
    in_force = None if isinstance(reader, RemoteStore) else reader.rules
    if rules is None and not (evaluate or allow_incomplete):
        if side is None and (in_force is None or (in_force.defaults and not in_force.rules)):
            return Anomalies(reader.count_runs(), reader.get_anomalies(), saved=True)
        if side and in_force is None and all(reader.find_runs(id_prefix=run.id) for run in side.runs):
            return Anomalies(len(side.runs), reader.get_anomalies([run.id for run in side.runs]), saved=True)
    rules = rules or in_force or RuleSet()
    stored = reader.list_runs() if side is None or rules.needs_history else []
    if side:
        return _evaluate(side.runs, rules, [*stored, *side.runs], allow_incomplete)
    # One trace at a time, since a store need not fit in memory.
    anomalies = _evaluate(reader.get_runs(stored), rules, stored, allow_incomplete)
    places = {run.id: place for place, run in enumerate(reversed(stored))}
    for findings in (anomalies.findings, anomalies.unchecked):
        findings.sort(key=lambda finding: places.get(finding.run_id, len(places)))
    return anomalies


def _evaluate(
    runs: Iterable[Run], rules: RuleSet, history: Sequence[RunSummary], allow_incomplete: bool
) -> Anomalies:
    first_seen: defaultdict[str, dict[str, tuple[int, str]]] = defaultdict(dict)
    for past in sorted(history if rules.needs_history else (), key=_age):
        if past.complete or allow_incomplete:
            first_seen[past.context].setdefault(past.fingerprint, _age(past))
    own = {rule.title for rule in rules.rules}
    anomalies, idle, any_applied = Anomalies(), list(rules.rules), bool(rules.defaults)
    for run in runs:
        if damage := damage_of(run):
            anomalies.warnings.append(damage)
            anomalies.in_doubt = True
            continue
        paths = first_seen[run.context]
        # A rule asks only whether there is any earlier path, and whether this one is among them.
        asked = (run.fingerprint, next(iter(paths), ""))
        seen = {path for path in asked if path in paths and paths[path] < _age(run)}
        outcome = rules.check(run, seen, allow_incomplete=allow_incomplete)
        anomalies.run_count += 1
        anomalies.findings += outcome.findings
        anomalies.unchecked += outcome.unchecked
        # Every history has a first run, so that one is no reason for doubt.
        excused = {rule.title for rule in rules.rules if rule.type == "new_path" and run.complete}
        anomalies.in_doubt |= any(note.rule in own - excused for note in outcome.unchecked)
        idle = [rule for rule in idle if not rules.bears_on(rule, run)]
        any_applied = any_applied or any(rule.applies_to(run.context) for rule in rules.rules)
    if anomalies.run_count:
        anomalies.warnings += idle_notes(idle)
        if not any_applied:
            anomalies.warnings.append("no rule applies to these runs, so nothing was checked")
            anomalies.in_doubt = True
    return anomalies


def _age(run: RunSummary) -> tuple[int, str]:
    return run.start_ns, run.id
