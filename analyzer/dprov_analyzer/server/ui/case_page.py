"""A run as a test case: the row to take away, or to add to the file that `dprov ui --cases` named."""

from typing import Any

from starlette.responses import Response

from dprov_analyzer.cases.appending import InputColumnError, add_cases, case_line
from dprov_analyzer.cases.new_case import CaseMaker, NewCase
from dprov_analyzer.errors import DprovError, StoreError
from dprov_analyzer.query.writing import with_visible_escapes
from dprov_analyzer.runs.model import Run
from dprov_analyzer.server.errors import ForeignRequestError
from dprov_analyzer.server.ui.request import PageRequest, attachment, safe_name


def page(request: PageRequest) -> Response:
    # This is the one file that a page may write to.
    file = request.shell.launch.cases
    run, is_adding = request.run(), request.http.method == "POST"
    if is_adding and not file:
        raise ForeignRequestError(
            "This server writes to no file. `dprov ui --cases FILE` starts one that does"
        )
    # A browser names the page that posts, and `Access` has refused any but our own.
    if is_adding and "origin" not in request.http.headers:
        raise ForeignRequestError("A case is added only from its page. Elsewhere, use `dprov add-case`")
    values: dict[str, Any] = {"case": None, "row": "", "addition": None, "refusal": "", "columns": ()}
    try:
        case = values["case"] = _case(request, run)
        if case.input is not None:
            values["row"] = with_visible_escapes(case_line(case).strip())
            if is_adding and file:
                values["addition"] = add_cases(file, [case], input_column=request.parameters.get("column"))[0]
    except InputColumnError as error:
        values["columns"] = error.columns
    except StoreError:
        raise
    except DprovError as error:
        values["refusal"] = str(error)
    status = 400 if is_adding and values["refusal"] else 200
    return request.render("case.html", status, run=run, file=file, given=_given_input(request), **values)


def download(request: PageRequest) -> Response:
    run = request.run()
    return attachment(
        case_line(_case(request, run)), "application/jsonl", f"case-{safe_name(run.context)}.jsonl"
    )


def _case(request: PageRequest, run: Run) -> NewCase:
    return CaseMaker(request.site.settings.rules, request.store).case(run, _given_input(request))


def _given_input(request: PageRequest) -> str | None:
    """Return the input that the user typed, with the CRLF of a form turned into plain line breaks."""
    return request.text("input").replace("\r\n", "\n") or None
