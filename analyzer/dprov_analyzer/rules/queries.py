"""Any query as a rule: a run that matches it is an anomaly."""

from functools import lru_cache

from msgspec.structs import replace

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import as_query, matching_steps, to_text
from dprov_analyzer.query.actions import ACTION_ROLE, tool_in
from dprov_analyzer.query.checks import named_steps
from dprov_analyzer.query.evaluate import NameTest, holds
from dprov_analyzer.query.nodes import (
    TEXT_FIELDS,
    And,
    Attribute,
    Compare,
    Count,
    Glob,
    Has,
    InOrder,
    Name,
    Node,
    Not,
    Or,
    PrecededBy,
    patterns_of,
    walk,
)
from dprov_analyzer.query.values import name_matches
from dprov_analyzer.rules.actions import with_quote
from dprov_analyzer.rules.rule import (
    INCOMPLETE,
    ONLY_REQUESTS,
    Breach,
    Evidence,
    Issues,
    Unknown,
    has_unknown_outcome,
)
from dprov_analyzer.runs.prices import Charge
from dprov_otel.dialects.values import as_text
from dprov_otel.sharing import redact_data

# A span that was lost may be the only one that names these.
_ON_ANY_SPAN = ("model", "session", "user")


class RuleQuery:
    """A rule's query, parsed."""

    def __init__(self, query: str) -> None:
        self._node = as_query(query)
        self.text, self.names = to_text(self._node), named_steps(self._node)
        terms = [term for term, _ in walk(self._node)]
        self.fields = {term.field for term in terms if isinstance(term, Compare)}
        names = (pattern.name for term in terms for pattern in patterns_of(term))
        self.action_names = [
            name.pattern if isinstance(name, Glob) else name for name in names if name and tool_in(name)
        ]

    def check(self, evidence: Evidence) -> Issues:
        try:
            truth = _truth(self._node, evidence)
            if isinstance(truth, Unknown):
                yield truth
            elif truth:
                yield self._breach(evidence)
        except QueryError as error:
            yield Unknown(str(error))

    def _breach(self, evidence: Evidence) -> Breach:
        """Point at the first step that the query asks for and the run has."""
        node, message, is_named = self._node, f"the run matches: {self.text}", _by_alias(evidence)
        for term in node.nodes if isinstance(node, And | Or) else (node,):
            if isinstance(term, Has | Count | InOrder) and holds(term, evidence.run, is_named):
                pattern = patterns_of(term)[0]
                for step in matching_steps(pattern, evidence.run, is_named):
                    # An action is quoted whatever the rule.
                    if pattern.arguments and step.role != ACTION_ROLE:
                        message = with_quote(message, as_text(redact_data(step.arguments)))
                    return Breach(message, step)
        return Breach(message)


parsed_query = lru_cache(maxsize=1024)(RuleQuery)


def _by_alias(evidence: Evidence) -> NameTest:
    """Make a test of names under which a step's name and its aliases are the same, as in other rules."""
    name_of = evidence.policy.name_of

    def is_named(wanted: Name, name: str) -> bool:
        known = name_of(wanted) if isinstance(wanted, str) else wanted
        return name_matches(known, name_of(name)) or name_matches(wanted, name)

    return is_named if evidence.policy.steps else name_matches


def _truth(node: Node, evidence: Evidence) -> bool | Unknown:
    """Evaluate to true, false or unknown. A part of the query that is certain can settle the whole."""
    if isinstance(node, Not):
        inner = _truth(node.node, evidence)
        return inner if isinstance(inner, Unknown) else not inner
    if isinstance(node, And | Or) and node.nodes:
        parts, decisive = [_truth(part, evidence) for part in node.nodes], isinstance(node, Or)
        if decisive in parts:
            return decisive
        return next((part for part in parts if isinstance(part, Unknown)), not decisive)
    run = evidence.run
    if isinstance(node, Compare) and node.field == "tokens" and run.tokens is None:
        run = replace(run, input_tokens=run.tokens_at_least, output_tokens=0)
    elif isinstance(node, Compare) and node.field == "cost" and run.cost is None:
        run = replace(run, charges=(Charge("", reported=run.cost_at_least),))
    truth, doubt = holds(node, run, _by_alias(evidence)), _doubt(node, evidence)
    return Unknown(doubt) if doubt and not _would_stand(node, truth) else truth


def _doubt(term: Node, evidence: Evidence) -> str:
    """Say what the spans lack for this term, if anything."""
    run = evidence.run
    if isinstance(term, Compare):
        if term.field in (*TEXT_FIELDS, "complete") and term.field not in _ON_ANY_SPAN:
            return ""
        if term.field == "cost" and run.cost is None:
            return run.why_cost_is_unknown
        if term.field.endswith("tokens") and getattr(run, term.field) is None:
            return "token usage was not captured in full"
    for pattern in patterns_of(term):
        if pattern.arguments or pattern.failed:
            for step in matching_steps(
                replace(pattern, arguments=(), failed=False), run, _by_alias(evidence)
            ):
                if pattern.arguments and step.arguments is None:
                    return f"the arguments of {step.name} were not captured"
                if pattern.failed and has_unknown_outcome(step):
                    return ONLY_REQUESTS
    return "" if evidence.complete else INCOMPLETE


def _would_stand(term: Node, truth: bool) -> bool:
    """Whether more evidence, which can only add steps and raise totals, would leave its truth as it is."""
    if isinstance(term, Compare) and term.field == "failed":
        return truth == ((term.op == "=") == term.value)
    if isinstance(term, Attribute) or (isinstance(term, Compare) and term.field in _ON_ANY_SPAN):
        return truth != (term.op == "!=")
    if isinstance(term, Count | Compare):
        return term.op in ((">", ">=") if truth else ("<", "<="))
    return truth and not isinstance(term, PrecededBy)
