"""Query text to a tree. Every error says where in the text it is."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, Final, cast

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args

from dprov_analyzer.errors import QueryError, QuerySyntaxError
from dprov_analyzer.query import checks, nodes
from dprov_analyzer.query.attributes import comparable
from dprov_analyzer.query.nodes import Compare, Glob, Has, Name, Node, Not, Operator, Scalar, StepPattern
from dprov_analyzer.query.values import field_term, moment_in, number_in, seconds_in

_GRAMMAR: Final = r"""
?start: either
?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: term | _NOT negation -> negated
?term: "(" either ")"
    | _ALL -> every_run
    | FAILED -> run_failed
    | _HAS step -> has
    | _MISSING step -> missing
    | step -> alone
    | step (_THEN step)+ -> in_order
    | step _BEFORE step -> before
    | step _AFTER step -> after
    | _COUNT "(" step ")" OPERATOR WORD -> count
    | _HAS? attribute -> has_attribute
    | _MISSING attribute -> missing_attribute
    | attribute (OPERATOR | LIKE) (WORD | QUOTED) -> attribute_test
    | (WORD (OPERATOR | LIKE) | FAILED OPERATOR) (WORD | QUOTED) [AGO] -> field

attribute: _ATTRIBUTE "(" (WORD | QUOTED) ")" -> text
step: [FAILED] head [arguments] [_AS text] [_BY name] [(_INSIDE | _IN) name]
head: name | _ANY text -> any_role
name: WORD | QUOTED | LIKE (WORD | QUOTED)
text: WORD | QUOTED
arguments: "(" argument (("," | _AND) argument)* ")"
argument: (WORD | QUOTED) (OPERATOR | LIKE | MATCHES) (WORD | QUOTED)

// A step named so may have arguments, as in `attribute(id = 3)`.
_ATTRIBUTE.2: /attribute(?=\s*\(\s*(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s()=!<>,"']+)\s*\))/is
_WORD_END: /(?![^\s()=!<>,"'])/
OPERATOR: /==?|!=|<>|<=?|>=?/
WORD: /[^\s()=!<>,"'\u201c\u201d\u2018\u2019]+/i
QUOTED: /"(?:[^"\\]|\\.)*"|'[^']*'/s
%ignore /\s+/
"""
# The terminals that are a word in any letter case. Lark passes on only those without an underscore.
_KEYWORDS: Final = (
    *("_OR", "_AND", "_NOT", "_ALL", "_HAS", "_MISSING", "_THEN", "_BEFORE", "_AFTER", "_COUNT"),
    *("_ANY", "_AS", "_BY", "_INSIDE", "_IN", "FAILED", "LIKE", "MATCHES", "AGO"),
)
_SPELLINGS: Final = {"==": "=", "<>": "!="}
_CONSTANTS: Final = {"true": True, "false": False, "null": None}
_STATES: Final[dict[str, Node]] = {
    "complete": Compare("complete", "=", True),
    "incomplete": Compare("complete", "=", False),
    "anomalous": Compare("anomalous", "=", True),
}
_DAYS_AGO: Final = {"today": 0, "yesterday": 1}
_PUNCTUATION: Final = {"LPAR": "(", "RPAR": ")", "COMMA": ","}
_SHOWN_CHARACTERS: Final = 60
_ESCAPE = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})|(\\)')


class _ErrorAt(Exception):
    """An error with its position, which `parse` shows in the text."""

    def __init__(self, reason: str, position: int) -> None:
        self.reason, self.position = reason, position


def parse(text: str) -> Node:
    checks.check_text(text)
    try:
        return checks.checked(cast(Node, _parser().parse(text)))
    except UnexpectedInput as error:
        raise _syntax_error(_explain(error, text), text) from None
    except _ErrorAt as error:
        raise _syntax_error(error, text) from None


@cache
def _parser() -> Lark:
    keywords = "".join(f'{name}.2: "{name.strip("_")}"i _WORD_END\n' for name in _KEYWORDS)
    callbacks = {"WORD": _unreserved}
    return Lark(_GRAMMAR + keywords, parser="lalr", transformer=_ToNodes(), lexer_callbacks=callbacks)


def _unreserved(word: Token) -> Token:
    """Refuse `and`, `or` and `not` as names. Other keywords may be names, as in `has count`."""
    if word.lower() in ("and", "or", "not"):
        raise _ErrorAt(f"{word} is a keyword, and something is missing before it", word.start_pos or 0)
    return word


@v_args(inline=True)
class _ToNodes(Transformer[Token, Node]):
    def either(self, *children: Node) -> Node:
        return nodes.any_of(children)

    def both(self, *children: Node) -> Node:
        return nodes.all_of(children)

    def negated(self, child: Node) -> Node:
        return Not(child)

    def every_run(self) -> Node:
        return nodes.EVERY_RUN

    def run_failed(self, _: Token) -> Node:
        return Compare("failed", "=", True)

    def has(self, step: StepPattern) -> Node:
        return Has(step)

    def missing(self, step: StepPattern) -> Node:
        return Not(Has(step))

    def alone(self, step: StepPattern) -> Node:
        if isinstance(step.name, str) and step == StepPattern(step.name):
            return _STATES.get(step.name.lower(), Has(step))
        return Has(step)

    def in_order(self, *steps: StepPattern) -> Node:
        return nodes.in_order(steps)

    def before(self, earlier: StepPattern, step: StepPattern) -> Node:
        return nodes.PrecededBy(step, earlier)

    def after(self, later: StepPattern, step: StepPattern) -> Node:
        return nodes.FollowedBy(step, later)

    def count(self, step: StepPattern, op: Token, number: Token) -> Node:
        term = nodes.Count(step, _operator(op), cast(int, _number(number)))
        with _at(number):
            checks.check_term(term)
        return term

    def field(self, word: Token, op: Token, value: Token, ago: Token | None) -> Node:
        field = word.lower()
        if ago and field not in nodes.TIME_FIELDS:
            raise _ErrorAt("only started and ended are compared with a time", ago.start_pos or 0)
        if field in ("engine", "role"):
            with _at(op):
                return _step_field(field, _operator(op), _text(value))
        with _at(word):
            checks.check_field(field)
        with _at(value):
            return checks.checked(field_term(field, _operator(op), _field_value(field, value, bool(ago))))

    def has_attribute(self, key: str) -> Node:
        return nodes.Attribute(key)

    def missing_attribute(self, key: str) -> Node:
        return Not(nodes.Attribute(key))

    def attribute_test(self, key: str, op: Token, value: Token) -> Node:
        with _at(value):
            return checks.checked(nodes.Attribute(key, _operator(op), _attribute_value(value)))

    def step(
        self,
        failed: Token | None,
        head: StepPattern,
        arguments: tuple[nodes.ArgumentTest, ...] | None,
        role: str | None,
        engine: Name | None,
        inside: Name | None,
    ) -> StepPattern:
        if role is not None and head.role is not None:
            raise QueryError("a step has one role: write `any ROLE` or `NAME as ROLE`")
        role = head.role if role is None else role
        return StepPattern(head.name, role, engine, inside, failed is not None, arguments or ())

    def head(self, name: Name) -> StepPattern:
        return StepPattern(None if name is _ANY_NAME else name)

    def any_role(self, role: str) -> StepPattern:
        return StepPattern(role=role)

    def name(self, *tokens: Token) -> Name:
        text, bare = _text(tokens[-1]), tokens[0].type == "WORD"
        if bare and text == "*":
            return _ANY_NAME
        return Glob(text) if len(tokens) == 2 or (bare and ("*" in text or "?" in text)) else text

    def text(self, token: Token) -> str:
        return _text(token)

    def arguments(self, *tests: nodes.ArgumentTest) -> tuple[nodes.ArgumentTest, ...]:
        return tests

    def argument(self, path: Token, op: Token, value: Token) -> nodes.ArgumentTest:
        wanted = _scalar(value) if op.type == "OPERATOR" else _text(value)
        if op.type == "MATCHES":
            # In double quotes `\b` is JSON's backspace, but a word's boundary is meant.
            wanted = _text(value).replace("\b", r"\b")
        test = nodes.ArgumentTest(_text(path), _operator(op), wanted)
        with _at(value):
            checks.check_term(test)
        return test


_ANY_NAME: Final = Glob("*")


def _operator(token: Token) -> Operator:
    return cast(Operator, _SPELLINGS.get(token, token.lower()))


def _text(token: Token) -> str:
    if token.type != "QUOTED":
        return str(token)
    if token[0] == "'":
        return token[1:-1]
    # A backslash that starts no JSON escape, as in a Windows path, stands for itself.
    escaped = _ESCAPE.sub(lambda match: r"\\" if match[1] else match[0], token)
    return cast(str, json.loads(escaped, strict=False))


def _number(token: Token) -> int | float | None:
    return number_in(token.replace("_", ""))


def _scalar(token: Token) -> Scalar:
    if token.type == "QUOTED":
        return _text(token)
    number = number_in(token)
    return _CONSTANTS.get(token.lower(), str(token)) if number is None else number


def _attribute_value(token: Token) -> Scalar:
    """Read an attribute's value. One such as 1.10 or 007 stays text, since a number would lose digits."""
    value = _scalar(token)
    if isinstance(value, bool) or (checks.is_number(value) and comparable(value).text == token):
        return value
    return _text(token)


def _field_value(field: str, token: Token, ago: bool) -> Any:
    text = _text(token)
    if field in nodes.TIME_FIELDS:
        seconds = seconds_in(text) if ago else None
        if seconds is not None and seconds < timedelta(days=100_000).total_seconds():
            return datetime.now(UTC) - timedelta(seconds=seconds)
        if text.lower() in _DAYS_AGO:
            text = str(datetime.now(UTC).date() - timedelta(days=_DAYS_AGO[text.lower()]))
        if ago or moment_in(text) is None:
            raise QueryError("a time reads like 2026-03-01, 2026-03-01T14:30, yesterday or 2h ago")
        return text
    if field == "cost":
        return number_in(re.sub(r"^\$?(?=\.)|^\$", "0", text))
    if field in nodes.NUMBER_FIELDS:
        seconds = seconds_in(text) if field == "duration" else None
        return _number(token) if seconds is None else seconds
    return _scalar(token) if field in nodes.FLAG_FIELDS else text


def _step_field(field: str, op: str, text: str) -> Node:
    """`engine = x` and `role = x` ask whether any step has it."""
    if op not in ("=", "!=") and (field, op) != ("engine", "like"):
        raise QueryError(f"{field} is not compared by {op}")
    if field == "role":
        found = Has(StepPattern(role=text))
    else:
        found = Has(StepPattern(engine=Glob(text) if op == "like" else text))
    return Not(found) if op == "!=" else found


@contextmanager
def _at(token: Token) -> Iterator[None]:
    try:
        yield
    except QueryError as error:
        raise _ErrorAt(str(error), token.start_pos or 0) from None


def _explain(error: UnexpectedInput, text: str) -> _ErrorAt:
    position = error.pos_in_stream or 0
    if not isinstance(error, UnexpectedToken):
        if text[position] in "\"'":
            return _ErrorAt("this quote is never closed", position)
        return _ErrorAt(f"did not expect {text[position]!r}; put a name in straight quotes", position)
    expected = _expectation(error.accepts or error.expected)
    if error.token.type == "$END":
        return _ErrorAt(f"expected {expected} but the query ends", len(text.rstrip()))
    reason = f"expected {expected} but found {error.token[:_SHOWN_CHARACTERS]!r}"
    if error.token.type == "WORD" and "_THEN" in error.expected:
        reason += "; a name with spaces needs quotes"
    return _ErrorAt(reason, position)


def _expectation(terminals: set[str]) -> str:
    if "_HAS" in terminals:
        return "a condition, such as `has search`,"
    if "WORD" in terminals:
        return "a step's name" if "_ANY" in terminals else "a name or value"
    if terminals - {"LIKE", "MATCHES"} == {"OPERATOR"}:
        return "a comparison, such as `= 1` or `> 3`,"
    words = [_PUNCTUATION.get(name, name.strip("_").lower()) for name in terminals]
    useful: list[str] = [word for word in (")", "and", "or", "before", "after", "then") if word in words]
    return " or ".join(f"`{word}`" for word in useful or sorted(words))


def _syntax_error(error: _ErrorAt, text: str) -> QuerySyntaxError:
    line_start = text.rfind("\n", 0, error.position) + 1
    place = f"column {error.position - line_start + 1}"
    if line_start:
        place = f"line {text.count(chr(10), 0, line_start) + 1}, {place}"
    start = max(line_start, error.position - _SHOWN_CHARACTERS)
    shown = text[start : error.position + _SHOWN_CHARACTERS].split("\n")[0]
    shown = "".join(character if character.isprintable() else " " for character in shown).rstrip()
    return QuerySyntaxError(f"query, {place}: {error.reason}", shown, error.position - start)
