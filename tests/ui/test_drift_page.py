"""The drift page gives what `dprov drift` gives."""

import shlex

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from dprov_analyzer.cli import dprov
from dprov_analyzer.server.ui import links
from tests.drift.releases import two_releases
from tests.servers import get
from tests.ui.scenes import MONDAY_NS, served

SETTINGS = '[drift]\nfalse_alarm_rate = 0.002\n[prices."gpt-4.1"]\ninput = 1000\noutput = 1000\n'


@pytest.mark.parametrize("mode", ["one file", "serve"])
def test_it_is_the_report_of_the_command_that_it_offers(page, home, project, start, mode):
    (project / "own.toml").write_text(SETTINGS)
    client = start(mode, [two_releases(60)], "--config", "own.toml")
    page.goto(f"{client.base_url}{links.overview()}")
    page.get_by_role("link", name="Drift from 1.4").click()
    expect(page.locator(".verdict header")).to_contain_text("at a false-alarm rate of 0.2%")
    words = "verdict => verdict.innerText.replace(/\\b([0-9a-f]{12})[0-9a-f]*/g, '$1')"
    expect(page.locator(".notice")).to_have_count(0)
    shown = page.locator(".verdict").evaluate(words)
    command = shlex.split(page.locator(".in-terminal code").text_content())
    download = client.get(page.get_by_role("link", name="Download report").get_attribute("href"))
    page.locator(".reasons > li", has_text="issue_refund").first.get_by_role("link").first.click()
    expect(page.locator(".entry", has_text="issue_refund")).to_contain_text("returned an error")

    cost = page.locator(".facts > div", has_text="Cost").first.locator("dd").text_content()
    assert float(cost.removeprefix("$")) > 1

    report = project / "drift.html"
    assert CliRunner().invoke(dprov, [*command[1:], "--html", str(report)]).exit_code == 1
    assert "attachment" in download.headers["content-disposition"] and "rate of 0.2%" in download.text
    home.append(report.as_uri())
    page.goto(report.as_uri())
    assert page.locator(".verdict").evaluate(words) == shown


def test_it_says_when_edited_prices_need_a_restart(project, start):
    client = start("files", [served(MONDAY_NS)])
    (project / "dprov.toml").write_text(SETTINGS)
    assert "Restart it" in client.get(links.drift("version = 1", "version = 2")).text


def test_with_no_queries_it_offers_the_releases(page, serve):
    page.goto(serve(*(served(MONDAY_NS + each, version=f"1.{each}") for each in range(3))).http_url)
    page.get_by_role("link", name="Drift").click()
    page.get_by_role("button", name="Show drift").click()
    expect(page.locator("h1")).to_have_text("Inconclusive")
    expect(page.get_by_role("searchbox", name="Before")).to_have_value('service = "shop" and version = "1.1"')
    page.get_by_label("Across contexts").check()
    page.get_by_role("button", name="Compare").click()
    page.get_by_role("link", name="Swap sides").click()
    expect(page.locator(".in-terminal")).to_contain_text('"1.1"\' --across-contexts')
    page.get_by_role("link", name="Runs before").click()
    expect(page.locator(".runs tbody tr")).to_contain_text(["1.2"])


@pytest.mark.parametrize(("after", "says"), [("version = <b>", "^"), ("1.5", "version = 1.5")])
def test_a_wrong_query_is_marked_on_its_side(page, serve, after, says):
    server = serve(served(MONDAY_NS))
    page.goto(f"{server.http_url}/{links.drift('query:all', after)}")
    expect(page.get_by_role("alert")).to_contain_text(says)
    expect(page.locator("[aria-invalid]")).to_have_value(after)


def test_an_empty_store_has_the_page_too(serve):
    assert "Inconclusive" in get(serve(), f"/{links.drift('version = 1', 'version = 2')}").text
