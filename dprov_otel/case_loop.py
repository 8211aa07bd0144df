"""What `cases()` returns: rows, with a run open around the loop's body for each."""

import json
import uuid
from collections.abc import Iterable, Iterator

from dprov_otel.capture import encodable
from dprov_otel.case_files.model import Case, Row
from dprov_otel.privacy import redactor
from dprov_otel.runs import TracedRun
from dprov_otel.vocabulary import CASE_CHECKS, CASE_ID, CONTEXT_ID, RUN_ID


class CaseLoop:
    """An iterator over rows, which several tasks or threads can share.

    Each `for` gets a generator that only it holds, so `break` or an exception ends the run at once.
    """

    def __init__(self, cases: Iterable[Case]) -> None:
        self._cases = iter(cases)
        self._by_hand = _in_runs(self._cases)

    def __iter__(self) -> Iterator[Row]:
        return _in_runs(self._cases)

    def __next__(self) -> Row:
        return next(self._by_hand)


def _in_runs(cases: Iterator[Case]) -> Iterator[Row]:
    for case in cases:
        name = encodable(case.id)
        attributes = {RUN_ID: uuid.uuid4().hex, CONTEXT_ID: name, CASE_ID: name}
        run = TracedRun(None, attributes | _checks(case), None)
        run.__enter__()
        try:
            yield case.row
        finally:
            # A generator cannot tell `break` from an exception. The steps record their own errors.
            run.__exit__(None, None, None)


def _checks(case: Case) -> dict[str, str]:
    """The attribute for the row's checks. If the privacy policy would alter them, it names only the row."""
    checks, policy = case.checks, redactor()
    if not checks:
        return {}
    is_private = policy.hash_only or policy.redact(checks) != checks
    return {CASE_CHECKS: json.dumps({"source": case.source}) if is_private else checks}
