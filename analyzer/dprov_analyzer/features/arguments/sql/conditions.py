"""A statement's filters and values, in one spelling."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Final

from sqlglot import ErrorLevel, exp

_OPERATORS: Final[dict[type, str]] = {
    exp.EQ: "=",
    exp.NullSafeEQ: "=",
    exp.Is: "=",
    exp.NEQ: "!=",
    exp.NullSafeNEQ: "!=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.Like: "like",
    exp.ILike: "like",
}
_MIRRORED: Final = {">": "<", "<": ">", ">=": "<=", "<=": ">="}
_NEGATED: Final = {"=": "!=", "!=": "=", ">": "<=", "<=": ">", "<": ">=", ">=": "<", "like": "not like"}
_CLOCK: Final = re.compile(r"\b(?:now\(\)|getdate\(\)|datetime\('now'\)|current_timestamp(?:\(\))?)")
# What is tested, the operator, and the value.
_Test = tuple[str, str, Any]


def filters_of(statement: exp.Expr, *, is_write: bool) -> dict[str, Any]:
    """Collect the conditions that rows have to meet, as in `{"id": 7, "total >": 100}`.

    A condition counts wherever it stands, since a join, a subquery and a CTE can say the same.
    """
    return _filters_in(statement.walk(), is_write)


def _filters_in(nodes: Iterable[exp.Expr], is_write: bool) -> dict[str, Any]:
    values: defaultdict[str, list[Any]] = defaultdict(list)
    for clause in _clauses(nodes):
        for subject, operator, value in _tests(clause, False, is_write):
            values[subject if operator == "=" else f"{subject} {operator}"].append(value)
    return {key: _one_or_sorted(found) for key, found in sorted(values.items())}


def _clauses(nodes: Iterable[exp.Expr]) -> Iterator[exp.Expr]:
    for node in nodes:
        if isinstance(node, exp.Where | exp.Having):
            yield node.this
        elif isinstance(node, exp.Join) and node.args.get("on"):
            yield node.args["on"]


def _outermost_unions(statement: exp.Expr) -> Iterator[tuple[exp.Union, set[str]]]:
    """Find each UNION that is no branch of another, with the filters of the queries that hold it."""
    pending = [(statement, set[str]())]
    while pending:
        node, around = pending.pop()
        if isinstance(node, exp.Union) and not isinstance(node.parent, exp.Union):
            yield node, around
        if own := _filters_in(node.iter_expressions(), False):
            around = around.union(own)
        pending += [(part, around) for part in node.iter_expressions()]


def missing_in_branches(statement: exp.Expr) -> dict[str, set[str]]:
    """For each table in a UNION, find the filters of other branches that do not apply to its own."""
    if not statement.find(exp.Union):
        return {}
    ctes: dict[str, tuple[set[str], set[str]]] = {}

    def tables_and_filters(query: exp.Expr) -> tuple[set[str], set[str]]:
        tables = {table.name.lower() for table in query.find_all(exp.Table)} - {"dual"}
        used = [ctes[name] for name in tables & ctes.keys()]
        filters = set(filters_of(query, is_write=False))
        return tables.union(*(cte[0] for cte in used)), filters.union(*(cte[1] for cte in used))

    for cte in statement.find_all(exp.CTE):
        ctes[cte.alias.lower()] = tables_and_filters(cte.this)
    missing: dict[str, set[str]] = {}
    for union, around in _outermost_unions(statement):
        branches = [tables_and_filters(part) for part in union.flatten() if isinstance(part, exp.Query)]
        in_any = {key for _, filters in branches for key in filters} - around
        for tables, filters in branches:
            for table in tables:
                missing.setdefault(table, set()).update(in_any - filters)
    return missing


def _one_or_sorted(values: list[Any]) -> Any:
    flat = (item for value in values for item in (value if isinstance(value, list) else [value]))
    distinct = sorted(set(flat), key=str)
    return distinct[0] if len(distinct) == 1 else distinct


def _tests(node: exp.Expr, is_negated: bool, is_write: bool) -> Iterator[_Test]:
    while isinstance(node, exp.Paren | exp.Not):
        node, is_negated = node.this, is_negated != isinstance(node, exp.Not)
    is_negated = is_negated != bool(node.args.get("negate"))
    if isinstance(node, exp.Connector):
        parts = [list(_tests(part, is_negated, is_write)) for part in node.flatten()]
        if isinstance(node, exp.And) != is_negated:
            yield from (test for part in parts for test in part)
        # A read that asks for either of two columns not to be null is joining tables.
        elif all(parts) and (is_write or any(test[1:] != ("!=", "null") for part in parts for test in part)):
            yield _alternatives(parts)
    elif node.find(exp.Select):
        # A read could have used a join. What a write touches depends on it.
        if is_write:
            tables = sorted({table.name.lower() for table in node.find_all(exp.Table)})
            yield "subquery", "!=" if is_negated else "=", tables
    elif isinstance(node, exp.Between) and not is_negated:
        yield spelled(node.this), ">=", value_of(node.args["low"])
        yield spelled(node.this), "<=", value_of(node.args["high"])
    elif isinstance(node, exp.In):
        items = node.expressions
        yield _subject(node.this), "!=" if is_negated else "=", _one_or_sorted([*map(value_of, items)])
    elif type(node) in _OPERATORS:
        yield from _comparison(node, is_negated)
    elif node.find(exp.Column):
        yield spelled(node), "=", int(not is_negated)


def _alternatives(parts: list[list[_Test]]) -> _Test:
    """Read `a = 1 OR a = 2` as `a IN (1, 2)`. Any other OR is one condition."""
    tests = [test for part in parts for test in part]
    if len(tests) == len(parts) and {test[:2] for test in tests} == {(tests[0][0], "=")}:
        return tests[0][0], "=", _one_or_sorted([value for _, _, value in tests])
    texts = (" and ".join(sorted(" ".join(map(str, test)) for test in part)) for part in parts)
    return "either", "=", " or ".join(sorted(texts))


def _comparison(node: exp.Expr, is_negated: bool) -> Iterator[_Test]:
    left, right, operator = node.this.unnest(), node.expression.unnest(), _OPERATORS[type(node)]
    if not node.find(exp.Column, exp.AggFunc):
        return
    are_columns = isinstance(left, exp.Column) and isinstance(right, exp.Column) and not _is_text(right)
    query = node.find_ancestor(exp.Select)
    if are_columns and operator == "=" and (left.table != right.table or (query and query.args.get("joins"))):
        # It joins two tables.
        return
    if not left.find(exp.Column, exp.AggFunc) or (are_columns and spelled(right) < spelled(left)):
        left, right, operator = right, left, _MIRRORED.get(operator, operator)
    if isinstance(right, exp.Boolean) and operator == "!=":
        right, operator = exp.Boolean(this=not right.this), "="
    if isinstance(right, exp.Boolean) and is_negated:
        right, is_negated = exp.Boolean(this=not right.this), False
    if isinstance(right, exp.Any):
        value = _one_or_sorted([value_of(literal) for literal in right.find_all(exp.Literal)])
    else:
        value = value_of(right)
    yield _subject(left), _NEGATED[operator] if is_negated else operator, value


def _subject(node: exp.Expr) -> str:
    while isinstance(node, exp.Lower | exp.Upper | exp.Trim | exp.Cast | exp.Date | exp.TsOrDsToDate):
        node = node.this
    return spelled(node)


def _is_text(node: exp.Expr) -> bool:
    """Whether a column is a word in double quotes, which MySQL and SQLite take for text."""
    return isinstance(node, exp.Column) and not node.table and bool(node.this.args.get("quoted"))


def value_of(node: exp.Expr) -> Any:
    """Give a literal as text or a number, and anything else as SQL."""
    while isinstance(node, exp.Paren | exp.Cast | exp.Lower | exp.Upper) or (
        isinstance(node, exp.Date | exp.TsOrDsToDate) and len(list(node.iter_expressions())) == 1
    ):
        node = node.this
    if isinstance(node, exp.Placeholder | exp.Parameter):
        return "?"
    if isinstance(node, exp.Boolean):
        return int(node.this)
    if node.is_string or _is_text(node) or isinstance(node, exp.National):
        return re.sub(r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$", r"\1", node.name)
    text = spelled(node)
    if not re.fullmatch(r"-?\d{1,18}(?:\.\d{1,9})?", text):
        return text
    whole, _, fraction = text.partition(".")
    return float(text) if fraction.strip("0") else int(whole)


def spelled(node: exp.Expr) -> str:
    """Write an expression with no aliases, quotes, capitals or spaces around its operators."""
    node = exp.Paren(this=node.copy())
    for part in reversed(list(node.walk())):
        part.comments = None
        if isinstance(part, exp.Column) and part.name:
            part.replace(exp.var(part.name))
        elif isinstance(part, exp.Add | exp.Mul) and part.this.is_number:
            part.replace(type(part)(this=part.expression, expression=part.this))
        elif isinstance(part, exp.Interval) and part.unit:
            part.replace(exp.var(_interval(part.this.name, part.unit.name.lower().removesuffix("s"))))
        elif isinstance(part, exp.Literal) and part.is_number and re.fullmatch(r"\d+\.\d*", part.name):
            part.set("this", part.name.rstrip("0").rstrip("."))
        elif isinstance(part, exp.Count) and isinstance(part.this, exp.Literal):
            part.set("this", exp.Star())
    text = node.unnest().sql(unsupported_level=ErrorLevel.IGNORE).lower()
    return _CLOCK.sub("now()", re.sub(r" ?([-+*/,|<>=]+) ?", r"\1", text))


def _interval(amount: str, unit: str) -> str:
    is_in_weeks = unit == "week" and re.fullmatch(r"\d{1,9}", amount)
    return f"{7 * int(amount)} day" if is_in_weeks else f"{amount} {unit}"
