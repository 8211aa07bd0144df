"""A test case, whatever file it came from."""

import json
from collections.abc import Mapping
from typing import Any, Final, NamedTuple

ANSWER_CHECKS: Final = ("contains", "lacks", "matches", "schema")
RULES_COLUMN: Final = "rules"
LAST_TURN_COLUMN: Final = "last_turn_rules"
CHECK_COLUMNS: Final = (*ANSWER_CHECKS, "expect", RULES_COLUMN, LAST_TURN_COLUMN)
# Among a case's checks: the expectations of a promptfoo or ADK file, in the form of promptfoo's assertions.
ASSERTIONS: Final = "assert"
# Which run `dprov add-case` made the row of.
ORIGIN_COLUMN: Final = "added_from"
INPUT_COLUMN: Final = "input"
TURNS_COLUMN: Final = "turns"
# What people call the column of inputs, the likeliest first.
INPUT_NAMES: Final = (INPUT_COLUMN, "question", "prompt", "query", "message", "request", "task", "text")

Row = dict[str, Any]


class CasesError(ValueError):
    """Test cases that cannot be read. The message says where."""


class Case(NamedTuple):
    id: str
    # What the agent is given.
    row: Row
    # The file and line, for messages.
    source: str
    # The cells that the gate makes rules of.
    expected: Row
    # What the id is made from, in a file that has no ids.
    inputs: Row | None = None
    # What the file expects and nothing will check.
    warning: str = ""

    @property
    def checks(self) -> str:
        """`expected` as JSON, the form in which it travels on spans. Empty if nothing is expected."""
        return json.dumps({"source": self.source, "checks": self.expected}) if self.expected else ""


def own_case(row: Row, source: str) -> Case:
    """A row in dprov's own format. Its id is empty if it has none."""
    inputs = {key: value for key, value in row.items() if not _is_about_the_test(key.strip().lower())}
    return Case(id_in(row, source), row, source, checks_in(row), inputs)


def checks_in(row: Mapping[str, Any]) -> Row:
    named = ((key.strip().lower(), value) for key, value in row.items())
    return {key: value for key, value in named if key in CHECK_COLUMNS and value not in (None, "")}


def id_in(row: Mapping[str, Any], source: str) -> str:
    value = row.get("id")
    if isinstance(value, bool | list | dict):
        raise CasesError(f"{source}: the id must be text or a number")
    return "" if value is None else str(value).strip()


def _is_about_the_test(column: str) -> bool:
    """Whether a column holds checks or remarks, which can be edited without renaming the case."""
    remarks = ("id", ORIGIN_COLUMN, "description", "metadata", "note", "notes", "comment", "tags")
    return column in (*CHECK_COLUMNS, *remarks) or column.startswith(("expected", "reference"))
