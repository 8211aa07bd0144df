"""A short pass over the main pages in a second browser."""

import pytest

from dprov_analyzer.gate.judge import judge
from dprov_analyzer.report.html import html_report
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.server.ui import links
from tests.servers import eventually
from tests.spans import spans_of
from tests.ui import scenes
from tests.ui.firefox import BROWSER, DRIVER, ENTER, MISSING, firefox


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    if not (BROWSER.exists() and DRIVER.exists()):
        pytest.skip(MISSING)
    with firefox(tmp_path_factory.mktemp("firefox")) as started:
        yield started


@pytest.fixture
def fox(launched, servers):
    launched.ask("window/rect", width=1280, height=900)
    yield launched
    launched.open("about:blank")
    assert launched.script_errors() == []


def test_the_list_is_live_and_can_be_searched_by_keyboard(fox, serve):
    server = serve(*scenes.refund_pair())
    fox.open(server.http_url)
    fox.hover(".stop")
    fox.shows("#connection", "Paused")
    fox.hover(".brand")
    server.store.add_spans(spans_of(scenes.refund(), context="late"))
    fox.shows(".stop", "late")
    fox.press(f"/not has verify_identity{ENTER}")
    fox.shows("h2", "1 run matches")


def test_a_run_is_inspected_and_replayed(fox, serve):
    golden, _ = scenes.refund_pair()
    fox.open(f"{serve(golden).http_url}/{links.run(golden[0].trace_id)}")
    fox.click(".entry[href$='step=3']")
    fox.shows("#inspector h2", "get_order")
    fox.press("j")
    fox.shows("#inspector h2", "support-model")
    fox.click("#at")
    fox.shows(".took", "pending")


def test_paths_lead_to_a_comparison(fox, serve):
    fox.open(f"{serve(*scenes.two_builds()).http_url}/{links.paths('refunds')}")
    fox.click("form button")
    fox.shows(".lead", "2 new, 2 gone")
    fox.click(".paths .new a[href^=compare]")
    fox.shows("h1", "Regression")
    fox.shows(".row.removed", "verify_identity")


def test_a_report_file_is_styled_and_its_keys_work(fox, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(html_report(judge(*map(build_runs, scenes.refund_pair()))), encoding="utf-8")
    fox.open(path.as_uri())
    assert fox.evaluate("getComputedStyle(document.body).margin") == "0px"
    fox.click(".reasons a")
    eventually(lambda: fox.evaluate("document.activeElement.matches('.row:target > summary')"))
    fox.press(ENTER)
    fox.shows(".row:target[open] .particulars", "paid")


@pytest.mark.parametrize("how", ["form", "address"])
def test_signing_in_leaves_the_list_live(fox, serve, how):
    server = serve(*scenes.refund_pair(), token="s3cret")
    if how == "form":
        fox.open(server.http_url)
        fox.click("input[type=password]")
        fox.press(f"s3cret{ENTER}")
    else:
        fox.open(server.http_url.replace("//", "//anyone:s3cret@"))
    fox.shows("#connection", "Live")
    server.store.add_spans(spans_of(scenes.refund(), context="late"))
    fox.shows(".stop", "late")


def test_no_page_is_wider_than_a_narrow_window(fox, serve):
    server = serve(*scenes.hostile_pair())
    candidate, golden = server.store.list_runs()
    fox.ask("window/rect", width=500, height=900)
    for address in (
        links.runs(),
        links.runs("has " + "long_name_" * 9 + " ("),
        links.run(candidate.id),
        links.compare(golden.id, candidate.id),
        links.paths(golden.context, (golden.label, candidate.label)),
    ):
        fox.open(f"{server.http_url}/{address}")
        assert fox.evaluate("document.documentElement.scrollWidth <= innerWidth && innerWidth <= 500"), (
            address
        )
