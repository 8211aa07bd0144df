"""A run as a test case: what it was asked, where it came from, and what must not happen again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from dprov_analyzer.cases.expectations import expectations, returned_errors
from dprov_analyzer.errors import RefError
from dprov_analyzer.query.nodes import Compare, all_of
from dprov_analyzer.rules.parse import rule_data
from dprov_analyzer.rules.rule import Rule
from dprov_analyzer.rules.ruleset import RuleSet
from dprov_analyzer.runs.conversations import conversations, runs_in
from dprov_analyzer.runs.model import Run, RunSummary
from dprov_analyzer.store.derivation import damage_of
from dprov_otel.case_files.model import (
    INPUT_COLUMN,
    LAST_TURN_COLUMN,
    ORIGIN_COLUMN,
    RULES_COLUMN,
    TURNS_COLUMN,
    Row,
)
from dprov_otel.dialects.withheld import has_gaps
from dprov_otel.privacy import REDACTED
from dprov_otel.sharing import redact_data, redact_text

if TYPE_CHECKING:
    from dprov_analyzer.store.protocol import RunReader

_ORIGIN_FIELDS = ("trace_id", "context", "label", "revision", "service", "version", "environment")
_MAX_EARLIER_TURNS = 200


@dataclass(frozen=True)
class NewCase:
    run: RunSummary
    # None if it was not captured, or was hashed.
    input: Any
    # For a later run of a conversation: the inputs of the runs before it.
    earlier: tuple[Any, ...]
    # Each rule, with its finding's message.
    rules: Mapping[Rule, str]
    warnings: tuple[str, ...]

    def row(self) -> Row:
        """The row without its id, which depends on the file."""
        if self.input is None:
            raise RefError(
                f"the input of the run {self.run.id} was not captured, or was hashed. Give it with --input"
            )
        row: Row = {INPUT_COLUMN: self.input}
        if self.earlier:
            row[TURNS_COLUMN] = [*self.earlier, self.input]
        if self.rules:
            row[LAST_TURN_COLUMN if self.earlier else RULES_COLUMN] = list(map(rule_data, self.rules))
        origin = {name: value for name in _ORIGIN_FIELDS if (value := getattr(self.run, name, ""))}
        if self.run.start_ns:
            origin["started"] = datetime.fromtimestamp(self.run.start_ns // 10**9, UTC).isoformat()
        return row | {ORIGIN_COLUMN: {"run": self.run.id, **origin}}


def _holds_secret(rule: Rule) -> bool:
    text = json.dumps(rule_data(rule), ensure_ascii=False, default=str)
    return redact_text(text).count(REDACTED) > text.count(REDACTED)


class CaseMaker:
    """Makes test cases from runs, by the settings' `rules` and those of the store that `reader` reads.

    Earlier runs are looked up in that store, or for runs from files among `others`.
    """

    def __init__(self, rules: RuleSet, reader: "RunReader | None" = None, others: Sequence[Run] = ()) -> None:
        self._policy, self._reader, self._others = rules.policy, reader, others
        self._stored = reader.rules if reader else None
        # Empty settings must not bring back a default rule that the store has switched off.
        own = [rules] if rules != RuleSet() or self._stored is None else []
        self._rule_sets = [*own, *filter(None, [self._stored])]

    def is_bad(self, run: Run) -> bool:
        """Whether it failed, or breaks a rule. Quicker than `case`."""
        paths = self._earlier_paths(run)
        return run.failed or any(rules.evaluate(run, paths) for rules in self._rule_sets)

    def got_an_error(self, run: Run) -> bool:
        """Whether a tool returned one. That may be the right result, as for an unknown order."""
        return bool(returned_errors(run, self._rule_sets))

    def case(self, run: Run, given_input: Any = None) -> NewCase:
        if damage := damage_of(run):
            raise RefError(damage)
        expected = expectations(run, self._rule_sets, self._policy, self._earlier_paths(run))
        asked = redact_data(run.input) if given_input is None else given_input
        earlier = tuple(redact_data(turn.input) for turn in self.earlier_turns(run))
        warnings = list(dict.fromkeys(expected.warnings))
        # Redacted, such a rule could never fail.
        rules = {rule: redact_text(said) for rule, said in expected.rules.items() if not _holds_secret(rule)}
        if len(rules) < len(expected.rules):
            warnings.append("a rule was left out, since it would hold a secret")
        if not run.complete:
            warnings.append("it is incomplete, so a rule about a step that is absent could not be checked")
        if has_gaps([asked, earlier]):
            warnings.append("a part of the input was redacted or cut. Put a made-up value in its place")
        if earlier:
            unknown = ", and fill in those that are null" if None in earlier else ""
            warnings.append(
                f"it is turn {len(earlier) + 1} of a conversation. Have your test send each of the row's "
                f"{TURNS_COLUMN} on one thread{unknown}"
            )
        return NewCase(run.summary(), asked, earlier, rules, tuple(map(redact_text, warnings)))

    def _earlier_paths(self, run: Run) -> set[str]:
        if not any(rules.needs_history for rules in self._rule_sets):
            return set()
        known = self._reader.find_runs(context=run.context) if self._reader else self._others
        return {
            other.fingerprint
            for other in known
            if other.context == run.context
            and other.complete
            and (other.start_ns, other.id) < (run.start_ns, run.id)
        }

    def earlier_turns(self, run: Run) -> Sequence[Run]:
        if not run.session:
            return ()
        known = self._others
        if self._reader:
            # A query's times are whole microseconds.
            until = datetime.fromtimestamp(run.start_ns // 10**9 + 1, UTC)
            query = all_of([Compare("session", "=", run.session), Compare("started", "<", until)])
            known = list(self._reader.get_runs(self._reader.list_runs(query, limit=_MAX_EARLIER_TURNS)))
        before = [other for other in known if other.session == run.session and other.start_ns < run.start_ns]
        threads = map(runs_in, conversations([*before, run]))
        return next(turns[:-1] for turns in threads if turns[-1] is run)
