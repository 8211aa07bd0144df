"""Read a cases file for `dprov run` and pytest, and refuse what could not be checked."""

import json
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.assertions import evaluator_for, needing_evaluators
from dprov_analyzer.rules.assertions.model import Assertion
from dprov_analyzer.rules.row_checks import parse_checks
from dprov_analyzer.rules.rows import row_rules
from dprov_analyzer.rules.ruleset import RuleSet
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings
from dprov_otel.case_files import read_cases
from dprov_otel.case_files.model import Case, CasesError


def checked_cases(file: Path, evaluators: Collection[str], warn: Callable[[str], None]) -> list[Case]:
    """Read a cases file and validate its checks. `evaluators` names those in the settings."""
    try:
        cases = read_cases(file)
    except CasesError as error:
        raise SettingsError(str(error)) from None
    lacking: dict[str, Assertion] = {}
    for case in cases:
        for assertion in assertions_to_evaluate(case):
            if evaluator_for(assertion) not in evaluators:
                lacking.setdefault(evaluator_for(assertion), assertion)
    if lacking:
        raise SettingsError("\n".join(map(_advice, lacking.values())))
    for warning in dict.fromkeys(case.warning for case in cases if case.warning):
        warn(f"{file}: {warning}")
    return cases


def assertions_to_evaluate(case: Case) -> list[Assertion]:
    """List the case's assertions that need an evaluator. Raise SettingsError for an invalid check."""
    return needing_evaluators(parse_checks(case.checks)) if case.checks else []


def broken_checks(runs: Iterable[Run], settings: Settings) -> dict[str, str]:
    """Each context in which a run breaks a check of its row, with how."""
    broken: dict[str, str] = {}
    for run in conversations(runs):
        rules = RuleSet(row_rules(run), settings.policy, (), settings.prices)
        for finding in rules.evaluate(run):
            broken.setdefault(run.context, finding.message)
    return broken


def _advice(assertion: Assertion) -> str:
    name = evaluator_for(assertion)
    key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name)
    what = (
        f"{assertion.type} after a transform" if assertion.transform else f"this {assertion.type} assertion"
    )
    return (
        f"{assertion.source}: dprov cannot check {what} itself. An evaluator can stand in: "
        f"add [evaluators.{key}] to dprov.toml, with a function or a command that scores it"
    )
