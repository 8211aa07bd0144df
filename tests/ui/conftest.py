from contextlib import ExitStack

import pytest

from dprov_analyzer.report.html import html_report
from dprov_analyzer.store.memory import InMemoryTraceStore
from tests.servers import running
from tests.ui.chromium import EXECUTABLE, MISSING, chromium


# Playwright keeps an event loop running in this thread, which must be gone before others' tests start.
@pytest.fixture(scope="module")
def browser():
    if EXECUTABLE is None:
        pytest.skip(MISSING)
    with chromium() as launched:
        yield launched


@pytest.fixture
def home():
    """The starts of the addresses that a page may ask for."""
    return []


@pytest.fixture
def serve(home):
    """Starts a server on a store that holds these traces."""
    with ExitStack() as stack:

        def start(*traces, **options):
            store = InMemoryTraceStore()
            for spans in traces:
                store.add_spans(spans)
            server = stack.enter_context(running(store, grpc=None, **options))
            home.append(f"{server.http_url}/")
            return server

        yield start


@pytest.fixture
def page(browser, serve, home):
    """A page that fails its test on a console error, a dialog, or a request to anywhere else."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(15_000)
    faults, requests = [], []
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    page.close()
    assert faults == []
    assert [url for url in requests if not url.startswith(tuple(home))] == []


@pytest.fixture
def open_report(page, home, tmp_path):
    """Writes a gate's result to disk and opens it from there."""

    def open_(result):
        path = tmp_path / f"report-{len(home)}.html"
        path.write_text(html_report(result), encoding="utf-8")
        home.append(path.as_uri())
        page.goto(path.as_uri())

    return open_
