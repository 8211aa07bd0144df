"""What each SQL statement does: its verb, its tables, and the parts that are compared."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, Final

from sqlglot import exp

from dprov_analyzer.features.arguments.actions import Action, held
from dprov_analyzer.features.arguments.sql.conditions import (
    filters_of,
    missing_in_branches,
    spelled,
    value_of,
)
from dprov_analyzer.features.arguments.sql.reading import MAX_CHARS, bind, statements_of

_CATALOG: Final = re.compile(r"(?:^|\.)(?:information_schema\.|sys\.|pg_|sqlite_|pragma_)")
_ID_COLUMN: Final = re.compile(r"(?:\w+_)?id")
_STAMP_COLUMN: Final = re.compile(r"(?:last_)?(?:updated|modified)(?:_at|_on)?")
_FREE_VERBS: Final = frozenset(
    {"ANALYZE", "DESCRIBE", "EXPLAIN", "PRAGMA", "SHOW", "VACUUM"}
    | {"BEGIN", "COMMIT", "END", "SET", "START", "USE"}
)
_OTHER_WRITES: Final = frozenset(
    {"ALTER", "CALL", "COPY", "CREATE", "DROP", "EXECUTE", "GRANT", "MERGE", "REPLACE", "REVOKE", "ROLLBACK"}
)

# sqlglot takes anything after some verbs, even "create a ticket for user_7", for a command.
_UNPARSED_SQL: Final = re.compile(r"^[A-Z]+ [A-Z]+\b|;$|(?i:^(?:call|execute) [\w.]+\(|^replace into )")


def sql_actions(text: str, parameters: list[Any] | dict[str, Any] | None = None) -> tuple[Action, ...]:
    """List the actions of some statements. Text that is not SQL, or is too large, has none."""
    if len(text) > MAX_CHARS:
        return ()
    return _actions(bind(text, parameters) if parameters else text)


@lru_cache(maxsize=1024)
def _actions(text: str) -> tuple[Action, ...]:
    actions: list[Action] = []
    statements = statements_of(text)
    try:
        for statement in statements:
            quote = text.strip() if len(statements) == 1 else statement.sql(comments=False)
            found = list(_statement_actions(statement, quote))
            if not found:
                return ()
            actions += found
    except (RecursionError, AttributeError):
        # A chain of a thousand operators, or half a statement that sqlglot let through.
        return ()
    return tuple(actions)


def _statement_actions(statement: exp.Expr, text: str) -> Iterator[Action]:
    writes = list(statement.find_all(exp.Insert, exp.Update, exp.Delete))
    if isinstance(statement, exp.Query | exp.Insert | exp.Update | exp.Delete):
        # A CTE may write too.
        for write in writes:
            yield from _row_writes(write, text)
        if not writes:
            yield from _reads(statement, text)
    elif isinstance(statement, exp.Drop | exp.TruncateTable):
        verb = "DROP" if isinstance(statement, exp.Drop) else "TRUNCATE"
        is_cascade = statement.args.get("cascade") or str(statement.args.get("option")).upper() == "CASCADE"
        for table in statement.find_all(exp.Table):
            yield _write(verb, table, text, flags=["CASCADE"] if is_cascade else [])
    elif statement.find(exp.TemporaryProperty):
        yield from _reads(statement.expression or statement, text)
    else:
        yield from _other(statement, text)


def _reads(statement: exp.Expr, text: str) -> Iterator[Action]:
    """Make an action for each table read, with all the filters, since a column need not name its table."""
    own = {cte.alias.lower() for cte in statement.find_all(exp.CTE)}
    names = {
        table.name.lower()
        for table in statement.find_all(exp.Table)
        if table.name and not _CATALOG.search(f"{table.db}.{table.name}".lower())
        # `WITH orders AS (SELECT * FROM orders)` reads a table, though it has the name of a CTE.
        if table.name.lower() not in own or table.db or _is_read_by_its_namesake(table)
    }
    where, missing = filters_of(statement, is_write=False), missing_in_branches(statement)
    for name in sorted(names):
        every_branch = {key: key not in missing[name] for key in where} if name in missing else {}
        yield Action(f"SELECT {name}", held=held(where=where, every_branch=every_branch), text=text)
    if not names:
        yield Action("SELECT", is_free=True, text=text)


def _is_read_by_its_namesake(table: exp.Table) -> bool:
    cte = table.find_ancestor(exp.CTE)
    return cte is not None and cte.alias.lower() == table.name.lower() and not isinstance(cte.this, exp.Union)


def _row_writes(statement: exp.Expr, text: str) -> Iterator[Action]:
    table = statement.this.find(exp.Table)
    if table is None or not table.name:
        return
    where = filters_of(statement.root(), is_write=True)
    missing = missing_in_branches(statement.root()).values()
    every_branch = {key: not any(key in keys for keys in missing) for key in where} if missing else {}
    write = partial(_write, table=table, text=text, every_branch=every_branch)
    if limit := statement.args.get("limit"):
        where["limit"] = value_of(limit.expression)
    if isinstance(statement, exp.Delete):
        yield from (write("DELETE", where=rows) for rows in _one_for_each_id(where))
    elif isinstance(statement, exp.Update):
        for rows in _one_for_each_id(where) if statement.expressions else ():
            yield write("UPDATE", **_assignments(statement), where=rows)
    else:
        conflict = statement.args.get("conflict")
        overwrites = statement.args.get("alternative") == "REPLACE" or (conflict and conflict.expressions)
        columns = [column.name.lower() for column in statement.this.expressions]
        source = statement.expression
        # Each row is an action, so that it is the same whether rows are inserted together or apart.
        for row in source.expressions if isinstance(source, exp.Values) else [None]:
            values = [value_of(value) for value in row.expressions] if row else []
            names = columns or [f"column {position + 1}" for position in range(len(values))]
            assigned = {name: value for name, value in zip(names, values, strict=False) if value != "null"}
            yield write("INSERT", set=assigned, where=where, flags=["upsert"] if overwrites else [])


def _one_for_each_id(where: dict[str, Any]) -> list[dict[str, Any]]:
    """Split the filters of `WHERE id IN (1, 2)` into those of one statement for each id."""
    key = next((key for key in where if _ID_COLUMN.fullmatch(key) and isinstance(where[key], list)), None)
    return [where | {key: value} for value in where[key]] if key and where[key] else [where]


def _assignments(update: exp.Expr) -> dict[str, Any]:
    values = {spelled(assignment.this): value_of(assignment.expression) for assignment in update.expressions}
    if len(values) > 1:
        values = {column: value for column, value in values.items() if not _STAMP_COLUMN.fullmatch(column)}
    # Apart from `set`, where a column of wording could become NULL unnoticed.
    cleared = sorted(column for column, value in values.items() if value == "null")
    return {
        "set": {column: value for column, value in values.items() if column not in cleared},
        "clears": cleared,
    }


def _write(verb: str, table: exp.Table, text: str, **parts: Any) -> Action:
    scope = held(schema=table.db.lower() if table.name else "")
    name = f"{verb} {(table.name or table.db).lower()}"
    return Action(name, is_effect=True, held=held(**parts, scope=scope), text=text)


def _other(statement: exp.Expr, text: str) -> Iterator[Action]:
    """Make one action of a statement that is not about rows, and compare its whole text."""
    written = re.sub(r"\bif (?:not )?exists |\b(?:column|table) ", "", spelled(statement))
    verb = written.partition(" ")[0].upper()
    if verb in _FREE_VERBS:
        yield Action(verb, is_free=True, text=text)
    elif verb in _OTHER_WRITES and (not isinstance(statement, exp.Command) or _UNPARSED_SQL.search(text)):
        table = statement.find(exp.Table)
        parts = {"statement": " ".join(written.replace('"', "").split())}
        yield _write(verb, table, text, **parts) if table else Action(verb, True, held=parts, text=text)
