"""The web UI, used in Chromium as a person would."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from dprov_analyzer.server.ui import links
from tests.frameworks import framework_run
from tests.spans import agent, spans_of, tool
from tests.ui import scenes


def open_run(page, serve, spans, **where):
    server = serve(spans)
    page.goto(f"{server.http_url}/{links.run(server.store.list_runs()[0].id, **where)}")


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return started.value.suggested_filename, Path(started.value.path()).read_text(encoding="utf-8")


def test_an_empty_store_says_how_to_send_a_trace_and_then_shows_it(page, serve):
    server = serve()
    page.goto(server.http_url)
    expect(page.get_by_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={server.http_url}")).to_be_visible()
    server.store.add_spans(spans_of(scenes.refund(), context="first"))
    expect(page.locator(".stop")).to_have_text(["first"], timeout=30_000)
    page.locator(".stop").focus()
    server.store.add_spans(spans_of(scenes.refund(), context="second"))
    expect(page.locator(".stop")).to_have_text(["second", "first"], timeout=30_000)
    expect(page.get_by_role("link", name="first")).to_be_focused()


def test_search_and_open_a_run_by_keyboard_alone(page, serve):
    page.goto(serve(*scenes.refund_pair()).http_url)
    page.keyboard.press("/")
    page.keyboard.type("has issue_refund and not has verify_identity\n")
    expect(page.get_by_role("heading", name="1 run matches")).to_be_visible()
    page.wait_for_load_state()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("new-prompt")
    page.wait_for_load_state()
    for key in ("j", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#inspector h2")).to_have_text("get_customer")
    expect(page.locator(".entry[aria-current]")).to_be_focused()


def test_a_query_that_is_wrong_says_why(page, serve):
    page.goto(serve(*scenes.refund_pair()).http_url)
    page.get_by_label("Query").fill("has (")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("alert")).to_contain_text("^")
    page.get_by_label("Query").fill("has isue_refund")
    page.keyboard.press("Enter")
    expect(page.locator(".notice.warn")).to_contain_text("issue_refund")


def test_inspecting_a_payload_has_an_address_and_a_way_back(page, serve):
    open_run(page, serve, scenes.refund_pair()[0])
    page.locator(".entry", has_text="issue_refund").click()
    expect(page.locator("#inspector .part .payload")).to_contain_text(["42.5", "paid"])
    page.get_by_text("Raw attributes").click()
    expect(page.get_by_text("gen_ai.tool.call.arguments")).to_be_visible()
    page.locator(".entry", has_text="get_policy").click()
    expect(page.locator("#inspector h2")).to_have_text("get_policy")
    expect(page.get_by_text("gen_ai.tool.call.arguments")).to_be_visible()
    page.go_back()
    expect(page.locator("#inspector h2")).to_have_text("issue_refund")
    page.reload()
    expect(page.locator("#inspector h2")).to_have_text("issue_refund")


def test_a_model_call_shows_its_messages(page, serve):
    run = framework_run("pydantic-ai", "golden")
    open_run(page, serve, run.spans, step=next(step.seq for step in run.steps if step.role == "llm"))
    expect(page.locator(".messages li")).to_contain_text(["research agent", "water boil", "search"])


def test_plumbing_is_folded_away_until_asked_for(page, serve):
    open_run(page, serve, scenes.refund_pair()[0])
    expect(page.get_by_text("SELECT orders")).to_have_count(0)
    page.get_by_role("link", name=re.compile(r"All \d+ spans")).click()
    page.get_by_text("SELECT orders").click()
    expect(page.locator("#inspector")).to_contain_text("plumbing, not a step")


def test_the_replay_slider_holds_back_what_has_not_happened(page, serve):
    open_run(
        page,
        serve,
        spans_of(agent("a", tool("outer", {"x": 1}, tool("inner"), result="ready"), tool("last"))),
    )
    page.get_by_label("Replay").fill("1")
    expect(page.locator(".took")).to_have_text(["running", "running", "pending", "pending"])
    expect(page.locator("#inspector")).to_contain_text("has not finished")
    page.get_by_label("Replay").press("ArrowRight")
    expect(page.locator(".took")).to_have_text(["running", "30 ms", "10 ms", "pending"])
    expect(page).to_have_url(re.compile("at=2"))
    page.locator(".entry", has_text="outer").click()
    expect(page.locator("#inspector .part .payload").last).to_have_text("ready")


def test_anomalies_and_lineage_lead_to_their_steps(page, serve):
    spans = spans_of(scenes.refund(mail_error="the mail server is down"))
    spans = scenes.with_edge(spans, "get_order", "issue_refund", "derivedFrom")
    open_run(page, serve, scenes.with_edge(spans, "issue_refund", "send_email", "informed"), step=0)
    page.locator(".troubles a", has_text="send_email").click()
    expect(page.locator(".fault")).to_have_text("the mail server is down")
    expect(page.locator(".edges .tag")).to_have_text(["inferred", "informed", "derivedFrom"])
    page.locator(".edges a", has_text="get_order").last.click()
    expect(page.locator("#inspector h2")).to_have_text("get_order")


def test_compare_two_runs_and_download_the_baseline(page, serve):
    page.goto(serve(*scenes.refund_pair()).http_url)
    page.get_by_role("row").filter(has_text="main").get_by_role("link", name="Compare").click()
    page.get_by_role("link", name="Compare", exact=True).click()
    expect(page.locator("h1")).to_have_text("Regression")
    expect(page.locator(".row.removed")).to_contain_text("verify_identity")
    name, text = download(page, "baseline")
    assert name.startswith("refund-damaged-order") and name.endswith(".toml")
    assert "verify_identity" in text
    page.get_by_role("link", name="Swap sides").click()
    expect(page.locator(".row.added")).to_contain_text("verify_identity")


def test_a_long_run_is_paged_and_the_slider_reaches_any_step(page, serve):
    open_run(page, serve, scenes.long_trace(5000))
    expect(page.locator(".pager")).to_contain_text("of 5,000 steps")
    page.get_by_label("Replay").fill("4321")
    expect(page.locator(".entry[aria-current] .seq")).to_have_text("4321", timeout=30_000)
    expect(page.locator(".entry[aria-current]")).to_be_in_viewport()


def test_a_huge_payload_is_cut_and_can_be_had_in_full(page, serve):
    open_run(page, serve, spans_of(tool("read", result="x" * 3_000_000)))
    expect(page.locator("#inspector .part .payload .cut")).to_contain_text("2,960,000 more characters")
    assert len(page.content()) < 200_000
    assert len(json.loads(download(page, "Download in full")[1])["result"]) == 3_000_000


@pytest.mark.parametrize("width", [1280, 375])
def test_users_text_stays_text_and_inside_every_view(page, serve, width):
    def check(where):
        expect(page.locator(where).first).to_contain_text(scenes.HOSTILE_SHOWN)
        expect(page.locator("main :is(script, img, style)")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.set_viewport_size({"width": width, "height": 800})
    page.goto(serve(*scenes.hostile_pair()).http_url)
    check(".stop")
    page.locator(".stop").first.click()
    check(".fault")
    page.get_by_role("link", name="Compare with previous").click()
    check(".error")
    assert re.fullmatch(r"[\w.~%-]+", download(page, "baseline")[0])
    page.locator(".side a").first.click()
    page.locator("main").get_by_role("link", name="Paths").click()
    check("h1")
