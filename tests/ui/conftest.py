from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from dprov_analyzer.report.html import html_report
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.opening import open_store
from tests.servers import FREE_PORT, running
from tests.ui.chromium import EXECUTABLE, MISSING, chromium
from tests.ui.forking import launcher
from tests.ui.scenes import written

# On a loaded machine a long page takes more than the default to arrive.
expect.set_options(timeout=30_000)


# Playwright keeps an event loop running in this thread, which must be gone before others' tests start.
@pytest.fixture(scope="package")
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
def servers():
    """Holds a test's servers until its page is closed, since an open page keeps polling."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(servers, home):
    """Starts a server on a store that holds these traces."""

    def start(*traces, **options):
        store = InMemoryTraceStore()
        for spans in traces:
            store.add_spans(spans)
        server = servers.enter_context(running(store, grpc=None, **options))
        home.append(f"{server.http_url}/")
        return server

    return start


@pytest.fixture(scope="module")
def tab(browser):
    """A module's tests share one, since a new one takes longer to open than most tests to run."""
    with browser.new_context() as context:
        context.set_default_timeout(15_000)
        yield context.new_page()


@pytest.fixture
def page(tab, servers, home):
    """A page that fails its test on a console error, a dialog, or a request to anywhere else."""
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.emulate_media(media="screen", color_scheme="light")
    faults, requests = [], []
    listeners = {
        "console": lambda message: message.type in ("error", "warning") and faults.append(message.text),
        "pageerror": lambda error: faults.append(str(error)),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "request": lambda request: requests.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.mouse.move(0, 0)
    tab.goto("about:blank")
    tab.context.clear_cookies()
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


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The server's folder. Commands are typed in another."""
    for name in ("my project", "elsewhere"):
        (tmp_path / name / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "elsewhere")
    return tmp_path / "my project"


@pytest.fixture(scope="session")
def launch():
    with launcher() as launch_:
        yield launch_


@pytest.fixture
def start(launch, project, servers, home):
    """Starts `ui` on a file for each trace or one for all, or `ui` or `serve` on a store."""

    def start_(mode, traces, *options):
        if mode in ("files", "one file"):
            groups = traces if mode == "files" else [[span for spans in traces for span in spans]]
            names = [written(project / f"{i}.json", spans).name for i, spans in enumerate(groups)]
            client = servers.enter_context(launch(project, "ui", *names, *options))
        else:
            with closing(open_store(project / "kept.db")) as store:
                for spans in traces:
                    store.add_spans(spans)
            ports = ("--grpc", "off", "--http", FREE_PORT) if mode == "serve" else ()
            client = servers.enter_context(launch(project, mode, "--db", "kept.db", *ports, *options))
        home.append(str(client.base_url))
        return client

    return start_
