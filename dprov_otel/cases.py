"""`cases()`: a loop over test cases, in the agent's own process."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Final

# Every agent imports this module, so the readers are loaded only when they are used.
if TYPE_CHECKING:
    from dprov_otel.case_files.model import Case, Row

# What `dprov run` tells its command: the one row to run, a file of the rows to run, or their ids.
CASE_VARIABLE: Final = "DPROV_CASE"
CASES_VARIABLE: Final = "DPROV_CASES"
CONTEXTS_VARIABLE: Final = "DPROV_CONTEXTS"


def cases(file: str | os.PathLike[str]) -> Iterator["Row"]:
    """Loop over the rows of a file of test cases. Each pass is one run, with the row's `id` as context.

    Under `dprov run` it yields only the rows that are wanted. Tasks and threads that the loop's body
    starts keep its context. Code that runs after the loop does not, such as a coroutine that is awaited then.

    Raises:
        ValueError: The file cannot be read, or an id is missing or repeated.
    """
    from dprov_otel.case_loop import CaseLoop

    return CaseLoop(_wanted(file))


def _wanted(file: str | os.PathLike[str]) -> list["Case"]:
    from dprov_otel.case_files import read_cases
    from dprov_otel.case_files.documents import file_bytes, json_value, text_lines
    from dprov_otel.case_files.model import CasesError

    if row := os.environ.get(CASE_VARIABLE):
        return [_given(row, CASE_VARIABLE)]
    path = os.environ.get(CASES_VARIABLE)
    # The GitLab template has the user's own file in a variable of this name.
    if path and os.path.realpath(path) != os.path.realpath(file):
        return [_given(line, path) for line in text_lines(path, file_bytes(path)) if line.strip()]
    every = read_cases(file)
    if not (listing := os.environ.get(CONTEXTS_VARIABLE)):
        return every
    if not isinstance(contexts := json_value(listing, CONTEXTS_VARIABLE), list):
        raise CasesError(f'{CONTEXTS_VARIABLE}: it must be a JSON list of ids, such as ["refund"]')
    ids = set(map(str, contexts))
    return [case for case in every if case.id in ids]


def _given(text: str, source: str) -> "Case":
    """A row from `dprov run --cases`, which applies the checks itself."""
    from dprov_otel.case_files.documents import json_record
    from dprov_otel.case_files.model import Case, CasesError, id_in

    row = dict(json_record(text, source))
    if not (name := id_in(row, source)):
        raise CasesError(f'{source}: the row has no "id"')
    return Case(name, row, source, {})
