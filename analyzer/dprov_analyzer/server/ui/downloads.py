"""What the pages offer as files."""

import re

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.report.html import html_report
from dprov_analyzer.server.ui.compare_page import judged, named_pair
from dprov_analyzer.server.ui.inspector import select
from dprov_analyzer.server.ui.site import Site, number


def baseline_download(site: Site, request: Request) -> Response:
    from dprov_analyzer.gate.baseline_files import file_name
    from dprov_analyzer.gate.baseline_writing import baseline_text
    from dprov_analyzer.gate.contexts import unfit

    run = site.run(request.query_params.get("id", ""))
    if reason := unfit(run, "golden", False):
        raise InputError(f"No baseline can be made: {reason}")
    return _attachment(baseline_text([run], site.settings), "application/toml", file_name(run.context))


def report_download(site: Site, request: Request) -> Response:
    golden, candidate = named_pair(site, request)
    html = html_report(judged(site, golden, candidate))
    return _attachment(html, "text/html", f"report-{_plain(candidate.context)}.html")


def payload_download(site: Site, request: Request) -> Response:
    run = site.run(request.query_params.get("id", ""))
    selection = select(run, number(request, "step"), request.query_params.get("span"))
    step = selection.step
    whole = {
        "name": (step or selection.span).name,
        "arguments": step and step.arguments,
        "result": step and step.result,
        "error": step.error if step else selection.span.status_message,
        "otlp": msgspec.Raw(encode_json(selection.spans)),
    }
    text = msgspec.json.format(msgspec.json.encode(whole))
    return _attachment(text, "application/json", f"{_plain((step or selection.span).name)}.json")


def _plain(name: str) -> str:
    """Safe in a header, and as a file's name on any system."""
    return "-".join(re.findall("[A-Za-z0-9_]+", name))[:80] or "unnamed"


def _attachment(content: str | bytes, media_type: str, file_name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"'}
    return Response(content, media_type=media_type, headers=headers)
