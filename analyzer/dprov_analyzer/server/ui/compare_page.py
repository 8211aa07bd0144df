"""Any two runs, judged and drawn as in the gate's report."""

from msgspec.structs import replace
from starlette.responses import Response

from dprov_analyzer.errors import InputError
from dprov_analyzer.gate.baseline_files import file_name
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.goldens import unfit
from dprov_analyzer.report.html.verdict import html_report, report_of
from dprov_analyzer.server.judging import mismatch
from dprov_analyzer.server.ui.advice import PageCommands
from dprov_analyzer.server.ui.request import PageRequest, attachment, safe_name


def page(request: PageRequest) -> Response:
    golden, candidate, start = request.run("golden"), request.run("candidate"), request.number("start")
    commands = PageCommands(shell=request.shell, golden_run=golden, candidate_run=candidate)
    result = request.site.judge.result(golden, candidate, commands)
    # The page says this above the verdict, and a report among its notes.
    warning = mismatch(golden, candidate)
    report = report_of(replace(result, notes=tuple(note for note in result.notes if note != warning)), start)
    return request.render(
        "compare.html", golden=golden, candidate=candidate, mismatch=warning, start=start, report=report
    )


def download(request: PageRequest) -> Response:
    site, golden, candidate = request.site, request.run("golden"), request.run("candidate")
    # The site's shell does not name this server, which the file may outlive.
    commands = PageCommands(shell=site.shell, golden_run=golden, candidate_run=candidate)
    html = html_report(site.judge.result(golden, candidate, commands))
    return attachment(html, "text/html", f"report-{safe_name(candidate.context)}.html")


def download_baseline(request: PageRequest) -> Response:
    site, run = request.site, request.run()
    if reason := unfit(run, "golden", site.judge.allow_incomplete):
        raise InputError(f"No baseline can be made: {reason}")
    return attachment(baseline_text([run], site.settings), "application/toml", file_name(run.context))
