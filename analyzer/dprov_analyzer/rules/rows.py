"""The checks in a row of a cases file, as rules. They travel on the spans of the row's runs."""

from collections.abc import Iterable

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.rules.rule import Rule
from dprov_analyzer.rules.ruleset import RuleSet
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.numbering import unnumbered
from dprov_otel.vocabulary import CASE_CHECKS, CASE_ID


def row_rules(run: Run) -> tuple[Rule, ...]:
    """Return the rules of the run's row. Further runs of one execution have other answers, and get none."""
    for root in run.spans[:1]:
        shared = root.resource.attributes
        checks = shared.get(CASE_CHECKS, root.attributes.get(CASE_CHECKS))
        case_id = shared.get(CASE_ID)
        is_further_run = run.context != case_id and unnumbered(run.context) == case_id
        if isinstance(checks, str) and not (CASE_CHECKS in shared and is_further_run):
            from dprov_analyzer.rules.row_checks import parse_checks

            return parse_checks(checks)
    return ()


def unmet_check(runs: Iterable[Run], policy: Policy, *, allow_incomplete: bool = False) -> str:
    """Describe the first check of its row that a run breaks or leaves unproven. Return "" if none."""
    for run in runs:
        # A new path is what new goldens are for.
        rules = tuple(rule for rule in row_rules(run) if rule.type != "new_path")
        outcome = RuleSet(rules, policy, defaults=()).check(run, allow_incomplete=allow_incomplete)
        for finding in (*outcome.findings, *outcome.unchecked):
            return finding.message
    return ""
