"""What the reader should know beside a verdict's findings."""

from collections.abc import Iterator, Sequence

from dprov_analyzer.baseline.model import VERSION
from dprov_analyzer.features.answers.form import FORM
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.features.scores import SCORES
from dprov_analyzer.figures import first_few
from dprov_analyzer.gate.case import Case
from dprov_analyzer.gate.suite import Rulings, Suite
from dprov_analyzer.rules.rows import row_rules
from dprov_analyzer.rules.rule import Rule, is_named
from dprov_analyzer.rules.ruleset import idle_notes
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings

_NAMES_SHOWN = 5
_WHAT_AN_UPDATE_ADDS = {
    1: "answers, results, scores, commands and SQL, and tells what changed in prompts, tools and models",
    2: "commands, SQL, dates, retrieval, what the model is given and what the answer means",
}


def notes(suite: Suite, rulings: Rulings) -> Iterator[str]:
    cases = list(suite.cases.values())
    yield from _unused_settings(suite.settings, [run for case in cases for run in case.runs])
    if new := [case.name for case in cases if not (case.golden_count or case.extra_run)]:
        what = "A new case has" if len(new) == 1 else f"{len(new):,} new cases have"
        yield f"{what} no golden, so only rules apply there: {first_few(new, _NAMES_SHOWN)}."
    warnings = dict.fromkeys(
        warning for case in cases for run in case.compared_runs for warning in run.warnings
    )
    yield from (f"In a candidate run, {warning}" for warning in list(warnings)[:_NAMES_SHOWN])
    if made := [count for case in cases if (count := suite.plan.made[case.name])]:
        more = f"{sum(made):,} more {'run' if sum(made) == 1 else 'runs'}"
        yield f"Suspects were run again: {more}, of {len(made):,} of the cases."
    for version in range(1, VERSION):
        if old := sum(bool(case.baseline and case.baseline.version == version) for case in cases):
            adds = _WHAT_AN_UPDATE_ADDS[version]
            yield f"{old:,} of the baselines have format version {version}. An update adds checks on {adds}."
    if lost := list(dict.fromkeys(name for case in cases for name in _no_longer_recorded(case))):
        some = first_few(lost, _NAMES_SHOWN)
        yield f"Not checked in some cases, where every golden has it and no candidate does: {some}."
    if suite.settings.only_outcomes and (names := [case.name for case in cases if case.is_judged_by_route]):
        some = first_few(names, _NAMES_SHOWN)
        yield f"Judged by route, since nothing in their outcome can be checked: {some}."
    if not suite.plan.max_reruns:
        yield from _on_noise(suite, rulings, cases)


def _on_noise(suite: Suite, rulings: Rulings, cases: Sequence[Case]) -> Iterator[str]:
    noisy = [case for case in cases if case.live and case.rows and case.rows.slips]
    if not noisy:
        return
    yield (
        f"The goldens vary in {len(noisy):,} of {len(cases):,} cases. Findings there were weighed against "
        f"that noise, at {suite.settings.false_alarm_rate * 100:g}% false alarms."
    )
    if rulings.is_widespread:
        yield (
            "The candidates differ from the goldens more than that noise explains, and no one step "
            "accounts for it. So every finding fails, though some may be noise."
        )
    elif any(ruling.claim.is_presumed for case in noisy for ruling in rulings.by_case[case.name]):
        yield (
            "A step that every golden takes is required, but there are too few runs to rule out chance: "
            "it would take re-runs, or more goldens and candidates."
        )


def _no_longer_recorded(case: Case) -> Iterator[str]:
    """Name the answer and the scores that all goldens have and no candidate has."""
    runs = case.compared_runs
    if not (runs and case.rows):
        return
    forms = [row.get(FORM, {}).get(ANSWER) for row in case.rows.rows]
    if all(form and form.captured for form in forms) and all(
        run.answer is None and not run.answer_flaw for run in runs
    ):
        yield "the answer"
    scores = [row.get(SCORES, {}) for row in case.rows.rows]
    for name in scores[0]:
        if all(name in own for own in scores) and not any(name in run.scores for run in runs):
            yield f"the score {name}"


def _unused_settings(settings: Settings, candidates: Sequence[Run]) -> Iterator[str]:
    """Note the settings that match no run. They are no error, as one file may serve several gates."""
    if not candidates:
        return
    rules, policy = settings.rules, settings.policy
    runs_of: dict[Rule, list[Run]] = {}
    for run in candidates:
        for rule in row_rules(run):
            runs_of.setdefault(rule, []).append(run)
    asked = [*((rule, candidates) for rule in rules.rules), *runs_of.items()]
    yield from idle_notes(
        [rule for rule, runs in asked if not any(rules.bears_on(rule, run) for run in runs)]
    )
    names = sorted({step.name for run in candidates for step in run.steps}) if policy.steps else []
    for pattern in policy.steps:
        alike = [name for name in names if is_named(name.lower(), pattern.lower())]
        if alike and not any(is_named(name, pattern) or policy.name_of(name) == pattern for name in alike):
            yield f"The settings for {pattern} do not apply to {alike[0]}, which differs in letter case."
    if policy.only_state_changing and names and not any(policy.of(name).state_changing for name in names):
        yield "No candidate calls a tool that is marked as changing state."
