"""A run as a test case: the row to take away, or to add to the file that `dprov ui --cases` named."""

from typing import TYPE_CHECKING, Any

from starlette.requests import Request

from dprov_analyzer.errors import DprovError, StoreError
from dprov_analyzer.query.writing import with_visible_escapes
from dprov_analyzer.runs.model import Run
from dprov_analyzer.server.errors import ForeignRequestError
from dprov_analyzer.server.ui.site import Page, Site

if TYPE_CHECKING:
    from dprov_analyzer.cases.new_case import NewCase


def case_page(site: Site, request: Request) -> Page:
    # Most servers only receive, and start sooner without these.
    from dprov_analyzer.cases.appending import InputColumnError, add_cases, case_line

    run, file, is_adding = (
        site.run(request.query_params.get("id", "")),
        site.cases_file,
        request.method == "POST",
    )
    if is_adding and not file:
        raise ForeignRequestError(
            "This server writes to no file. `dprov ui --cases FILE` starts one that does"
        )
    # A browser names the page that posts, and `Access` has refused any but our own.
    if is_adding and "origin" not in request.headers:
        raise ForeignRequestError("A case is added only from its page. Elsewhere, use `dprov add-case`")
    values: dict[str, Any] = {"run": run, "file": file, "given": _given_input(request)}
    values |= {"case": None, "row": "", "addition": None, "refusal": "", "columns": ()}
    try:
        case = values["case"] = case_of(site, request, run)
        if case.input is not None:
            values["row"] = with_visible_escapes(case_line(case).strip())
        if is_adding and file and case.input is not None:
            column = request.query_params.get("column")
            values["addition"] = add_cases(file, [case], input_column=column)[0]
    except InputColumnError as error:
        return Page("case.html", {**values, "columns": error.columns})
    except StoreError:
        raise
    except DprovError as error:
        return Page("case.html", {**values, "refusal": str(error)}, 400 if is_adding else 200)
    return Page("case.html", values)


def case_of(site: Site, request: Request, run: Run) -> "NewCase":
    from dprov_analyzer.cases.new_case import CaseMaker

    return CaseMaker(site.settings.rules, site.store).case(run, _given_input(request))


def _given_input(request: Request) -> str | None:
    """The input that the user typed, with the CRLF of a form turned into plain line breaks."""
    return request.query_params.get("input", "").replace("\r\n", "\n") or None
