"""A session as one conversation."""

import pytest
from playwright.sync_api import expect

from dprov_analyzer.server.ui import links
from tests.servers import get
from tests.spans import tool
from tests.ui.scenes import HOSTILE, HOSTILE_SHOWN, MONDAY_NS, SECOND_NS, looping, served


def test_the_list_leads_to_a_sessions_runs_in_order(page, serve):
    second = {"question": "Refund it", "answer": "", "model": "our-own-model"}
    server = serve(
        served(MONDAY_NS + SECOND_NS, *looping(), tool("pay", result={"error": "no"}), session="s", **second),
        served(MONDAY_NS, tool("track"), session="s", question="Where is it?", answer="In Oslo."),
        served(MONDAY_NS - SECOND_NS, session="other", question="Hello"),
    )
    page.goto(server.http_url)
    page.get_by_role("link", name="session").first.click()
    expect(page.locator(".speech .value")).to_have_text(["Where is it?", "In Oslo.", "Refund it", "Empty."])
    expect(page.locator(".facts")).to_contain_text("at least $0.0035")
    first, second = page.locator(".exchanges > li").all()
    expect(first.locator(".taken li")).to_have_text(["track"])
    expect(first).to_contain_text("$0.0035")
    expect(second).to_contain_text("cost unknown")
    expect(second.get_by_role("list", name="Anomalies")).to_contain_text("looping")
    second.get_by_role("link", name="pay · error").click()
    expect(page.locator("#inspector > header")).to_contain_text("pay")


@pytest.mark.parametrize("apart_ns", [SECOND_NS, 1])
def test_a_long_session_is_paged_and_opens_at_the_run_that_led_there(page, serve, apart_ns):
    traces = [served(MONDAY_NS + turn * apart_ns, session="s", question=f"q{turn}") for turn in range(45)]
    server = serve(*traces)
    page.goto(f"{server.http_url}/{links.run(traces[39][0].trace_id)}")
    page.get_by_role("link", name="Conversation").click()
    expect(page.locator("#chosen .input .value")).to_have_text("q39")
    expect(page.locator("#chosen")).to_be_in_viewport()
    expect(page.locator(".input .value")).to_have_text([f"q{turn}" for turn in range(20, 40)])
    page.get_by_role("link", name="Later").last.click()
    expect(page.locator(".stop")).to_have_text([f"Run {number}" for number in range(41, 46)])


def test_on_a_phone_any_text_stays_text_and_in_view(page, serve):
    name = f"{HOSTILE} 会话\n{'x' * 60}"
    said = {"question": HOSTILE, "answer": "y" * 500}
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(serve(served(MONDAY_NS, tool(HOSTILE), session=name, version=HOSTILE, **said)).http_url)
    page.get_by_role("link", name="session").click()
    expect(page.locator("h1")).to_contain_text(f"{HOSTILE_SHOWN} 会话")
    expect(page.locator(".input .value")).to_have_text(HOSTILE_SHOWN)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_role("link", name="As a list").click()
    expect(page.locator("#found h2")).to_have_text("1 run matches")


def test_runs_without_a_session_are_none(serve):
    server = serve(served(MONDAY_NS))
    assert [get(server, address).status_code for address in ("/session", "/session?id=x")] == [404, 404]


def test_an_error_late_in_a_long_turn_is_shown(serve):
    calls = [tool(f"step{number}") for number in range(30)]
    server = serve(served(MONDAY_NS, *calls, tool("refund", result={"error": "502"}), session="s"))
    page = get(server, f"/{links.session('s')}").text
    assert "refund · error" in page and "and 6 more" in page
