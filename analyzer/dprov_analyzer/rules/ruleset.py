"""The rules in force, applied to runs."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Final

import msgspec

from dprov_analyzer.compare.findings import Finding, Severity
from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.failures import IgnoredError
from dprov_analyzer.rules.parse import parse_rules, rule_data
from dprov_analyzer.rules.presence import ForbiddenStep
from dprov_analyzer.rules.repetition import Looping, Oscillation
from dprov_analyzer.rules.rule import Breach, Evidence, Rule, Unknown
from dprov_analyzer.rules.whole_run import NewPath
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.prices import LIST_PRICES, Prices

# The kind of the notes in `Outcome.unchecked`.
UNCHECKED: Final = "unchecked"
DEFAULT_RULES: Final[dict[str, Rule]] = {
    rule.type: rule for rule in (Looping(), Oscillation(), IgnoredError())
}
# Raise it when a change makes the same rules give other findings, so that stores evaluate their runs again.
_VERSION: Final = 4


class Outcome(msgspec.Struct, frozen=True):
    """What the rules found, and the rules that could not be checked, each with why in its message."""

    findings: tuple[Finding, ...] = ()
    unchecked: tuple[Finding, ...] = ()


class _Saved(msgspec.Struct, omit_defaults=True):
    version: int
    rules: list[dict[str, object]]
    defaults: tuple[str, ...]
    # A list, because the order of globs matters.
    steps: list[tuple[str, StepPolicy]]
    prices: Prices = LIST_PRICES


@dataclass(frozen=True)
class RuleSet:
    """The user's own rules, the default rules that stay on, and the policy by which both read steps."""

    rules: tuple[Rule, ...] = ()
    policy: Policy = field(default_factory=Policy)
    defaults: tuple[str, ...] = tuple(DEFAULT_RULES)
    # For the rules about cost. With none of the user's own, a run keeps the prices that it has.
    prices: Prices = field(default=LIST_PRICES, compare=False)

    def __post_init__(self) -> None:
        for name in self.defaults:
            if name not in DEFAULT_RULES:
                raise SettingsError(f"{name!r} is no default rule. They are: {', '.join(DEFAULT_RULES)}.")

    @property
    def needs_history(self) -> bool:
        """Whether any rule reads `seen_paths`."""
        return any(isinstance(rule, NewPath) for rule in self.rules)

    def own(self, *more: Rule) -> "RuleSet":
        """Keep only the user's rules, which are those that fail the gate."""
        return RuleSet((*self.rules, *more), self.policy, (), self.prices)

    def evaluate(self, run: Run, seen_paths: Container[str] | None = None) -> list[Finding]:
        """List a run's anomalies. `check` also tells which rules could not be checked."""
        return list(self.check(run, seen_paths).findings)

    def check(
        self, run: Run, seen_paths: Container[str] | None = None, *, allow_incomplete: bool = False
    ) -> Outcome:
        """Apply the rules. `seen_paths` holds the fingerprints of the case's earlier complete runs."""
        own = [rule for rule in self.rules if rule.applies_to(run.context)]
        if not (own or self.defaults):
            return Outcome()
        if self.prices.by_model and any(rule.reads_cost for rule in own):
            run = msgspec.structs.replace(run, prices=self.prices)
        evidence = Evidence(run, self.policy, seen_paths, run.complete or allow_incomplete)
        issues = list(issues_of(own, evidence))
        for name in self.defaults:
            default = DEFAULT_RULES[name]
            for issue in default.check(evidence):
                if not _is_overridden(issue, (rule for rule in own if rule.type == name), evidence):
                    issues.append((default, issue))
        if not issues:
            return Outcome()
        findings = [_finding(rule, issue, run) for rule, issue in issues if isinstance(issue, Breach)]
        notes = {
            (rule.title, issue.reason): _note(rule, issue, run)
            for rule, issue in issues
            if isinstance(issue, Unknown)
        }
        findings.sort(key=lambda finding: -finding.severity)
        return Outcome(tuple(findings), tuple(notes.values()))

    def repeated_calls(self, run: Run, findings: Sequence[Finding]) -> list[Sequence[Step]]:
        """List, for each finding, all the calls of its loop or its retries."""
        titles = {finding.rule for finding in findings if finding.candidate_seq is not None}
        rules = (*(DEFAULT_RULES[name] for name in self.defaults), *self.rules)
        broken = [rule for rule in rules if rule.title in titles and rule.applies_to(run.context)]
        calls: dict[tuple[str, int | None], Sequence[Step]] = {
            (rule.title, issue.at.seq): issue.calls
            for rule, issue in issues_of(broken, Evidence(run, self.policy, None, run.complete))
            if isinstance(issue, Breach) and issue.at
        }
        return [calls.get((finding.rule, finding.candidate_seq), ()) for finding in findings]

    def bears_on(self, rule: Rule, run: Run) -> bool:
        """Whether the run gives the rule anything to check. A forbidden step is meant to be absent."""
        if not rule.applies_to(run.context):
            return False
        if rule.watched is None or isinstance(rule, ForbiddenStep):
            return True
        evidence = Evidence(run, self.policy, None, run.complete)
        return bool((_with_actions(evidence) if rule.action_names else evidence).steps(rule.watched))

    def to_json(self) -> str:
        """Write the form that stores save. Rule sets that judge alike give equal text."""
        rules = [rule_data(rule) for rule in self.rules]
        prices = self.prices if any(rule.reads_cost for rule in self.rules) else LIST_PRICES
        saved = _Saved(_VERSION, rules, self.defaults, list(self.policy.steps.items()), prices)
        return msgspec.json.encode(saved).decode()

    @staticmethod
    def from_json(text: str | bytes) -> "RuleSet":
        try:
            saved = msgspec.json.decode(text, type=_Saved)
        except msgspec.DecodeError as error:
            raise SettingsError(f"The saved rules cannot be read: {error}") from None
        rules = parse_rules(saved.rules, "saved rules")
        return RuleSet(rules, Policy(dict(saved.steps)), saved.defaults, saved.prices)


def idle_notes(idle: Sequence[Rule]) -> list[str]:
    """Name the rules that applied to none of the runs, which may be right or a misspelt name."""
    titles = ", ".join(dict.fromkeys(rule.title for rule in idle))
    return [f"No run has the context and the step that these rules ask about: {titles}."] if idle else []


def issues_of(rules: Sequence[Rule], evidence: Evidence) -> Iterator[tuple[Rule, Breach | Unknown]]:
    """Apply each rule. Those that name an action see the run's actions too."""
    with_actions = _with_actions(evidence) if any(rule.action_names for rule in rules) else evidence
    for rule in rules:
        for issue in (with_actions if rule.action_names else evidence).check(rule):
            yield rule, issue


def _with_actions(evidence: Evidence) -> Evidence:
    from dprov_analyzer.rules.actions import ActionEvidence

    return ActionEvidence(evidence)


def _is_overridden(issue: Breach | Unknown, own: Iterable[Rule], evidence: Evidence) -> bool:
    """Whether the user has a rule of the same type for this step, which replaces the default rule."""
    for rule in own:
        step, engine = rule.watched, getattr(rule, "engine", None)
        if issue.at is None:
            if step is None:
                return True
        elif engine in (None, issue.at.engine) and (step is None or evidence.matches(issue.at.name, step)):
            return True
    return False


def _finding(rule: Rule, breach: Breach, run: Run) -> Finding:
    remark = rule.message.strip().rstrip(".")
    return Finding(
        kind=rule.type,
        severity=rule.effective_severity,
        step=breach.at.name if breach.at else breach.absent,
        message=f"{breach.message}. {remark}" if remark else breach.message,
        context=run.context,
        engine=breach.at.engine if breach.at else "",
        run_id=run.id,
        candidate_seq=breach.at.seq if breach.at else None,
        rule=rule.title,
    )


def _note(rule: Rule, unknown: Unknown, run: Run) -> Finding:
    return Finding(
        kind=UNCHECKED,
        severity=Severity.NONE,
        step=unknown.at.name if unknown.at else "",
        message=f"the rule {rule.title} could not be checked: {unknown.reason}",
        context=run.context,
        run_id=run.id,
        rule=rule.title,
    )
