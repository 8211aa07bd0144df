"""The addresses of the pages.

Users' text goes in the query, where no slash or dot means anything. All pages stand side by side and
link to each other relatively, so they also work under a proxy's prefix.
"""

from collections.abc import Sequence
from urllib.parse import urlencode

from dprov_analyzer.query import to_text
from dprov_analyzer.query.nodes import Compare
from dprov_analyzer.runs.model import RunSummary


def _address(path: str, /, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value is not None}, doseq=True)
    return f"{path}?{query}" if query else path


def runs(query: str = "", *, page: int = 1, golden: RunSummary | None = None, sort: str | None = None) -> str:
    """Link to the list of runs. With `golden`, it offers to compare each run with that one."""
    page_number, golden_id = page if page > 1 else None, golden and golden.id
    return _address("./", q=query or None, sort=sort or None, page=page_number, golden=golden_id)


def runs_with(field: str, value: str, *, golden: RunSummary | None = None, sort: str | None = None) -> str:
    return runs(to_text(Compare(field, "=", value)), golden=golden, sort=sort)


def overview(query: str = "", *, last: str = "", page: int | None = None) -> str:
    return _address("overview", q=query or None, last=last or None, page=page)


def drift(
    before: str | None = None,
    after: str | None = None,
    *,
    across_contexts: bool = False,
    as_file: bool = False,
) -> str:
    contexts = "across" if across_contexts else None
    return _address("drift-report" if as_file else "drift", before=before, after=after, contexts=contexts)


def session(session_id: str, *, run_id: str | None = None, page: int | None = None) -> str:
    """Link to a conversation. With `run_id`, it opens at that run."""
    return _address("session", id=session_id, run=run_id, page=page) + ("#chosen" if run_id else "")


def run(
    run_id: str,
    *,
    step: int | None = None,
    span: str | None = None,
    at: int | None = None,
    page: int | None = None,
    all_spans: bool = False,
) -> str:
    return _address(
        "run", id=run_id, step=step, span=span, at=at, page=page, spans="all" if all_spans else None
    )


def compare(golden_id: str, candidate_id: str, *, start: int | None = None) -> str:
    return _address("compare", golden=golden_id, candidate=candidate_id, start=start)


def lineup(golden: str | None = None, candidates: Sequence[str] = (), *, as_file: bool = False) -> str:
    return _address("labels-report" if as_file else "labels", golden=golden, candidate=list(candidates))


def paths(context: str | None = None, labels: Sequence[str] = (), *, page: int | None = None) -> str:
    """Link to the map of paths. With two labels, it shows what changed from the first to the second."""
    before, after = labels or (None, None)
    return _address("paths", context=context, before=before, after=after, page=page)


def baseline(run_id: str) -> str:
    return _address("baseline", id=run_id)


def case(run_id: str, given_input: str | None = None, column: str | None = None) -> str:
    return _address("case", id=run_id, input=given_input, column=column)


def case_row(run_id: str, given_input: str | None = None) -> str:
    return _address("case-row", id=run_id, input=given_input)


def payload(run_id: str, *, step: int | None = None, span: str | None = None, part: str | None = None) -> str:
    return _address("payload", id=run_id, step=step, span=span, part=part)


def report(golden_id: str, candidate_id: str) -> str:
    return _address("report", golden=golden_id, candidate=candidate_id)
