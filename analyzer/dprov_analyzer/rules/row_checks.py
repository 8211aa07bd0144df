"""Parse the checks in a row of a cases file into rules."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.assertions import assertion_rules
from dprov_analyzer.rules.parse import parse_rule, parse_rules
from dprov_analyzer.rules.rule import Evidence, Issues, Rule
from dprov_analyzer.rules.ruleset import issues_of
from dprov_analyzer.rules.tables import table
from dprov_analyzer.runs.conversations import runs_in
from dprov_otel.case_files.model import ANSWER_CHECKS, ASSERTIONS, LAST_TURN_COLUMN, RULES_COLUMN
from dprov_otel.dialects.values import structured
from dprov_otel.vocabulary import CASE_CHECKS

_RULE_COLUMNS = (RULES_COLUMN, LAST_TURN_COLUMN)


class _InLastTurn(Rule, frozen=True, kw_only=True):
    """A rule that sees only the last run of a conversation, as a store's rules see one run at a time."""

    rule: Rule

    @property
    def type(self) -> str:
        return self.rule.type

    @property
    def names(self) -> Sequence[str]:
        return self.rule.names

    @property
    def reads_cost(self) -> bool:
        return self.rule.reads_cost

    def check(self, evidence: Evidence) -> Issues:
        last = replace(runs_in(evidence.run)[-1], prices=evidence.run.prices)
        offset = len(evidence.run.steps) - len(last.steps)
        for _, issue in issues_of([self.rule], Evidence(last, evidence.policy, None, evidence.complete)):
            yield replace(issue, at=replace(issue.at, seq=offset + issue.at.seq)) if issue.at else issue


@lru_cache(maxsize=4096)
def parse_checks(text: str) -> tuple[Rule, ...]:
    """Parse the JSON that `Case.checks` puts on a span."""
    document = structured(text)
    if not isinstance(document, dict):
        raise SettingsError(f"{CASE_CHECKS} is not JSON. A limit on attributes' length may have cut it")
    where, cells = str(document.get("source")), document.get("checks")
    if not isinstance(cells, dict):
        raise SettingsError(
            f"{where}: the privacy policy keeps this row's checks off its spans. Use dprov run --cases"
        )
    expect = cells.pop("expect", None)
    if isinstance(expect, str) and expect.lstrip().startswith("{"):
        expect = _json(expect, f"{where}: expect")
    rules: list[Rule] = [*assertion_rules(cells.pop(ASSERTIONS, ()), where), *_rules(cells, where)]
    # Any other value is the user's own record of what is expected.
    if isinstance(expect, dict):
        where = f"{where}: expect"
        rules += _rules(table(expect, where, (*ANSWER_CHECKS, *_RULE_COLUMNS)), where)
    return tuple(dict.fromkeys(rules))


def _rules(cells: Mapping[str, Any], where: str) -> Iterator[Rule]:
    for key, value in cells.items():
        value = value.strip() if isinstance(value, str) and (key != "matches" or value.isspace()) else value
        if value in (None, "", [], {}):
            continue
        if key in (*_RULE_COLUMNS, "schema") and isinstance(value, str):
            value = _json(value, f"{where}: {key}")
        if key in _RULE_COLUMNS:
            rules = parse_rules([value] if isinstance(value, dict) else value, f"{where}: {key}")
            yield from map(_in_last_turn, rules) if key == LAST_TURN_COLUMN else rules
        else:
            value = _texts(value) if key in ("contains", "lacks") else value
            yield parse_rule({"type": "answer", key: value}, where)


def _in_last_turn(rule: Rule) -> Rule:
    return _InLastTurn(
        rule=rule,
        name=rule.title,
        severity=rule.effective_severity,
        contexts=rule.contexts,
        message=rule.message,
    )


def _texts(value: Any) -> Any:
    """Read a cell as a list of texts. It may hold a list as JSON, or a number without quotes."""
    if isinstance(value, str) and isinstance(listing := structured(value), list):
        value = listing
    items = value if isinstance(value, list) else [value]
    return [str(item) if type(item) in (int, float) else item for item in items]


def _json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SettingsError(
            f"{where}: it is not JSON ({error}). If it is no check, rename the column"
        ) from None
