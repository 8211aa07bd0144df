"""What went wrong in a run, as rules that a test of the same input can break again."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from dprov_analyzer.cases.portable import portable_query
from dprov_analyzer.compare.findings import Finding, Severity
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.query import to_text
from dprov_analyzer.query.nodes import Compare, Has, Node, StepPattern, any_of
from dprov_analyzer.rules.failures import IgnoredError, RetryStorm
from dprov_analyzer.rules.repetition import Looping
from dprov_analyzer.rules.rule import FailureRule, Rule
from dprov_analyzer.rules.ruleset import DEFAULT_RULES, RuleSet
from dprov_analyzer.rules.whole_run import NewPath, Query
from dprov_analyzer.runs.model import Run


@dataclass
class Expectations:
    # Each rule, with its finding's message. The rules do not depend on the settings that they came from.
    rules: dict[Rule, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def expectations(
    run: Run, rule_sets: Sequence[RuleSet], policy: Policy, seen_paths: Collection[str] = ()
) -> Expectations:
    """Turn the rules that a run breaks, and its failure, into checks. `policy` is the one that tests use."""
    expected, is_new_path = Expectations(), False
    for rules in rule_sets:
        for rule, finding in _breaches(run, rules, seen_paths):
            if isinstance(rule, NewPath):
                is_new_path = True
            elif copy := _for_a_test(rule, finding, run, rules.policy, expected.warnings):
                expected.rules.setdefault(copy, finding.message)
                expected.warnings += _lost_aliases(copy, rules.policy, policy)
    _expect_good_results(run, rule_sets, expected)
    if run.failed:
        cause = run.error.strip().partition("\n")[0]
        expected.rules[_no_failure(run)] = f"the run failed: {cause}" if cause else "the run failed"
    # If there is another anomaly the path may be right, and the fixed agent would still take it.
    if is_new_path and not expected.rules:
        query = to_text(Compare("fingerprint", "=", run.fingerprint))
        expected.rules[Query(query, name="new_path")] = "no earlier run of this context took its path"
    for rule in expected.rules:
        if not RuleSet((rule,), policy, defaults=()).evaluate(run):
            expected.warnings.append(
                f"by the settings here, the run does not break {rule.title}. Copy the store's [steps]"
            )
    return expected


def returned_errors(run: Run, rule_sets: Sequence[RuleSet]) -> list[Finding]:
    """The tools whose results report an error that no retry made good, whether or not a rule asks."""
    return [
        finding
        for source in rule_sets
        for finding in RuleSet((IgnoredError(results=True),), source.policy, defaults=()).evaluate(run)
        if finding.candidate_seq is not None
        and not run.steps[finding.candidate_seq].failed
        and not any(rules.policy.of(finding.step).fails_when is False for rules in rule_sets)
    ]


def _expect_good_results(run: Run, rule_sets: Sequence[RuleSet], expected: Expectations) -> None:
    """Expect no returned error. Otherwise the error would pass the test and end up in the goldens."""
    for finding in returned_errors(run, rule_sets):
        if finding.message in expected.rules.values():
            continue
        expected.rules[IgnoredError(_name_for_a_rule(finding), results=True)] = finding.message
        expected.warnings.append(
            f"{finding.step} returned an error. If that is the right result for this input, "
            "take its ignored_error rule out of the row"
        )


def _breaches(run: Run, rules: RuleSet, seen_paths: Collection[str]) -> Iterator[tuple[Rule, Finding]]:
    """Yield each broken rule with its finding. Rules are applied one by one, since titles may repeat."""
    own = [
        (rule, finding)
        for rule in rules.rules
        for finding in RuleSet((rule,), rules.policy, defaults=()).evaluate(run, seen_paths)
    ]
    yield from own
    for finding in rules.evaluate(run, seen_paths):
        if all(finding != known for _, known in own):
            yield DEFAULT_RULES[finding.kind], finding


def _for_a_test(rule: Rule, finding: Finding, run: Run, policy: Policy, warnings: list[str]) -> Rule | None:
    """Copy a rule for a test case: for any context, and narrowed to the step that broke it."""
    rule = replace(rule, contexts=())
    if isinstance(rule, Query):
        query, doubts = portable_query(rule.query, run)
        warnings += (f"the rule {rule.title} {doubt}" for doubt in doubts)
        return replace(rule, query=query) if query else None
    if isinstance(rule, FailureRule) and _depends_on_results(rule, run, policy):
        rule = replace(rule, results=True)
    if (
        isinstance(rule, Looping | IgnoredError | RetryStorm)
        and rule.step is None
        and _name_for_a_rule(finding)
    ):
        if isinstance(rule, Looping) and rule.same_arguments is None:
            rule = replace(rule, same_arguments=True)
        return replace(rule, step=finding.step)
    return rule


def _name_for_a_rule(finding: Finding) -> str | None:
    """The finding's step, unless its name has a space at one end, which a rule does not take."""
    return finding.step if finding.step and finding.step == finding.step.strip() else None


def _depends_on_results(rule: FailureRule, run: Run, policy: Policy) -> bool:
    """Whether the rule is broken only through a step's `fails_when`, which the tests' settings may lack."""
    with_them, without = (
        [finding.message for finding in RuleSet((form,), policy, defaults=()).evaluate(run)]
        for form in (rule, replace(rule, results=False))
    )
    return with_them != without


def _no_failure(run: Run) -> Rule:
    """A rule that neither the run nor its agent fails. A test may catch the agent's exception."""
    agents = (step.name for step in run.steps if step.parent is None and step.role == "agent" and step.failed)
    terms: list[Node] = [
        Compare("failed", "=", True),
        *(Has(StepPattern(name, failed=True)) for name in dict.fromkeys(agents)),
    ]
    return Query(to_text(any_of(terms)), name="failed", severity=Severity.HIGH)


def _lost_aliases(rule: Rule, theirs: Policy, ours: Policy) -> Iterator[str]:
    """Warn of the aliases of the rule's steps that the store's settings have and ours lack."""
    named = (getattr(rule, key, None) for key in ("required_step", "preceded_by", "required_followup_step"))
    for name in filter(None, (*rule.names, *named, *(getattr(rule, "tools", None) or ()))):
        main = theirs.name_of(name)
        others = (main, *theirs.of(main).aliases)
        if lost := [alias for alias in others if ours.name_of(alias) != ours.name_of(name)]:
            yield f"the store takes {', '.join(lost)} for {name}. Copy those aliases to the settings here"
