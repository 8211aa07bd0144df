"""The report as a CI server shows it: with no script, and perhaps with no styles."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from dprov_analyzer.gate.judge import judge
from dprov_analyzer.report.html import html_report
from dprov_analyzer.runs.build import build_runs
from tests.ui import scenes

# With no policy, the browser itself has scripts switched off.
POLICIES = {
    "scripts off": "",
    "sandbox": "sandbox",
    "jenkins": "sandbox allow-same-origin; default-src 'none'; img-src 'self'; style-src 'self';",
    "older jenkins": "sandbox; default-src 'none'; img-src 'self'; style-src 'self';",
}


@pytest.fixture(scope="module")
def report():
    goldens, candidates = scenes.suite_without_verify()
    goldens += scenes.checkout(1) + scenes.restless_trace("a", 90)
    candidates += scenes.checkout(1, amount=50) + scenes.restless_trace("b", 90, without=[70])
    return html_report(judge(build_runs(goldens), build_runs(candidates))).encode()


@pytest.fixture(params=POLICIES.values(), ids=POLICIES.keys())
def artifact(request, browser, report):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            if request.param:
                self.send_header("Content-Security-Policy", request.param)
            self.end_headers()
            self.wfile.write(report)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with browser.new_context(java_script_enabled=bool(request.param)) as context:
            page = context.new_page()
            page.goto(f"http://127.0.0.1:{server.server_port}/report.html")
            yield page
        server.shutdown()


def test_all_that_matters_can_be_read_and_reached(artifact):
    page = artifact
    # The script would have shown these hints.
    expect(page.locator(".keys:visible")).to_have_count(0)
    expect(page.locator("h1")).to_have_text("Regression")
    for each in (page.locator("h1"), page.locator(".verdict .reasons > li").first):
        assert each.bounding_box()["y"] < 400
    assert max(icon.bounding_box()["height"] for icon in page.locator(".verdict .icon").all()) < 50

    page.locator(".verdict a", has_text="pay gets another amount").click()
    row = page.locator(".row:target")
    words = " ".join(row.locator("summary").inner_text().split())
    assert words.startswith("~ changed fails the gate")
    assert words.index("golden:") < words.index("amount 5 ") < words.index("now:") < words.index("amount 50")
    row.locator("summary").click()
    expect(row.locator(".particulars")).to_be_visible()

    page.get_by_text("In each case").click()
    page.locator(".cases a", has_text="case-8").click()
    expect(page.locator(".row.removed:target")).to_be_visible()

    crawl = page.locator(".context", has_text="crawl")
    expect(crawl.locator(".row.failing")).to_be_visible()
    folded = crawl.locator("details.fold").first
    folded.locator("> summary").click()
    expect(folded.locator(".row").first).to_be_visible()
