"""What the pages offer as files."""

import unicodedata
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from dprov_analyzer.errors import InputError
from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.report.html import html_report
from dprov_analyzer.report.text import as_json
from dprov_analyzer.server.ui.case_page import case_of
from dprov_analyzer.server.ui.compare_page import judged, named_pair
from dprov_analyzer.server.ui.drift_page import asked_drift
from dprov_analyzer.server.ui.inspector import Inspection, inspect, select
from dprov_analyzer.server.ui.lineup_page import asked_labels, compared_labels
from dprov_analyzer.server.ui.site import Site, number

_NAME_BYTES = 80


def baseline_download(site: Site, request: Request) -> Response:
    from dprov_analyzer.gate.baseline_files import file_name
    from dprov_analyzer.gate.baseline_writing import baseline_text
    from dprov_analyzer.gate.goldens import unfit

    run = site.run(request.query_params.get("id", ""))
    if reason := unfit(run, "golden", site.judge.allow_incomplete):
        raise InputError(f"No baseline can be made: {reason}")
    return _attachment(baseline_text([run], site.settings), "application/toml", file_name(run.context))


def report_download(site: Site, request: Request) -> Response:
    golden, candidate = named_pair(site, request)
    html = html_report(judged(site, golden, candidate))
    return _attachment(html, "text/html", f"report-{_plain(candidate.context)}.html")


def drift_download(site: Site, request: Request) -> Response:
    from dprov_analyzer.drift.check import find_drift
    from dprov_analyzer.report.html.drift import drift_html

    sides, across_contexts = asked_drift(request)
    if not all(sides.values()):
        raise InputError("A drift report needs a query for “before” and one for “after”")
    before, after = sides.values()
    result = find_drift(site.store, before, after, site.settings, across_contexts=across_contexts)
    return _attachment(drift_html(result), "text/html", f"drift-{_plain(after)}.html")


def lineup_download(site: Site, request: Request) -> Response:
    from dprov_analyzer.report.html.lineup import lineup_html

    golden, candidates = asked_labels(request)
    html = lineup_html(compared_labels(site, golden, candidates))
    return _attachment(html, "text/html", f"compare-{_plain(' '.join(candidates))}.html")


def case_download(site: Site, request: Request) -> Response:
    from dprov_analyzer.cases.appending import case_line

    run = site.run(request.query_params.get("id", ""))
    line = case_line(case_of(site, request, run))
    return _attachment(line, "application/jsonl", f"case-{_plain(run.context)}.jsonl")


def payload_download(site: Site, request: Request) -> Response:
    run = site.run(request.query_params.get("id", ""))
    seq, span_id = number(request, "step"), request.query_params.get("span")
    selection = select(run, seq, span_id)
    step = selection.step
    if part := request.query_params.get("part"):
        is_of_run = seq is None and span_id is None
        parts = {"input": run.input, "answer": run.answer} if is_of_run else _parts(inspect(run, selection))
        if part not in parts:
            raise InputError(f"“part” takes {', '.join(parts)}")
        value = parts[part]
        return PlainTextResponse(value if isinstance(value, str) else as_json(value, indent=2))
    whole = {
        "name": (step or selection.span).name,
        "arguments": step and step.arguments,
        "result": step and step.result,
        "error": step.error if step else selection.span.status_message,
        "otlp": msgspec.Raw(encode_json(selection.spans)),
    }
    text = msgspec.json.format(msgspec.json.encode(whole))
    return _attachment(text, "application/json", f"{_plain((step or selection.span).name)}.json")


def _parts(inspection: Inspection) -> dict[str, Any]:
    """The payloads that the inspector offers to copy."""
    step = inspection.selection.step
    messages = msgspec.to_builtins([*inspection.sent, *inspection.reply], enc_hook=repr)
    return {
        "arguments": step and step.arguments,
        "result": step and step.result,
        "input": inspection.input,
        "answer": inspection.answer,
        "messages": [{key: value for key, value in message.items() if value} for message in messages],
    }


def _plain(name: str) -> str:
    """Keep only a name's letters and digits, so that it is safe as a file's name on any system."""
    kept = (char if char == "_" or unicodedata.category(char)[0] in "LMN" else " " for char in name[:1000])
    return "-".join("".join(kept).split()).encode()[:_NAME_BYTES].decode(errors="ignore") or "unnamed"


def _attachment(content: str | bytes, media_type: str, file_name: str) -> Response:
    """Make a download. As RFC 6266 asks, it has an ASCII name for old clients beside the real one."""
    fallback = "".join(char if char.isascii() else "_" for char in file_name)
    disposition = f'attachment; filename="{fallback}"'
    if fallback != file_name:
        disposition += f"; filename*=UTF-8''{quote(file_name)}"
    return Response(content, media_type=media_type, headers={"Content-Disposition": disposition})
