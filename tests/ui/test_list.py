"""Finding a run in the list."""

import html
import re

import pytest
from playwright.sync_api import expect

from dprov_analyzer.server.ui import links
from tests.servers import get
from tests.spans import spans_of, tool
from tests.ui.scenes import HOSTILE, HOSTILE_SHOWN, MONDAY_NS, served


def named(run_id, context):
    return spans_of(tool("search", attributes={"dprov.run.id": run_id} if run_id else None), context=context)


def search(page, text):
    page.get_by_label("Query").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_every_id_that_the_list_shows_finds_and_opens_its_run(page, serve):
    twin = "7f3c2a1e-5b64-4c0d-9a57-0e1d2c3b4a59"
    ids = {"hash": None, "older": twin, "newer": twin, "spaced": "night job (3)", "a": "run-1", "b": "run-1"}
    server = serve(*(named(run_id, context) for context, run_id in ids.items()))
    page.goto(server.http_url)
    shown = page.locator("tbody code[title]").all_text_contents()
    for context, short in zip(reversed(ids), shown, strict=True):
        page.goto(server.http_url)
        search(page, short)
        expect(page.locator("#found h2")).to_contain_text("by id")
        page.get_by_role("link", name=context, exact=True).click()
        expect(page.locator("h1")).to_have_text(context)


def test_a_short_id_also_serves_after_id_and_so_does_a_short_path(page, serve):
    server = serve(named(None, "wanted"), spans_of(tool("other"), context="other"))
    (run,) = server.store.find_runs(context="wanted")
    page.goto(server.http_url)
    for text in (f"id = {run.id[:12]}", run.id[:12].upper(), run.fingerprint[:8]):
        search(page, text)
        expect(page.locator(".stop")).to_have_text(["wanted"])
        expect(page.locator(".notice")).to_have_count(0)


def test_any_run_opens_by_its_id_and_trace(page, serve):
    traces = named("same", "older"), named("same", "newer")
    server = serve(*traces)
    for context, (span,) in zip(("older", "newer"), traces, strict=True):
        page.goto(f"{server.http_url}/{links.run(f'same@{span.trace_id}')}")
        expect(page.locator("h1")).to_have_text(context)


@pytest.mark.parametrize("width", [1280, 1000, 375])
def test_long_labels_show_whole(page, serve, width):
    labels = [f"nightly-regression-suite-2026-03-01-{end}.otlp.json" for end in ("golden", "candidate")]
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(serve(*(spans_of(tool("search"), context="refunds", label=each) for each in labels)).http_url)
    for label in labels:
        expect(page.get_by_text(label).locator("visible=true")).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("link", name="Compare").first).to_be_in_viewport(ratio=1)


def test_on_a_phone_a_query_error_wraps_and_marks_its_place(page, serve):
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(serve(named(None, "c")).http_url)
    search(page, "has get_reservation_details and not has update_reservation_flights verify")
    assert page.get_by_role("alert").evaluate("alert => alert.scrollWidth <= alert.clientWidth")
    expect(page.locator("#problem mark")).to_have_text("v^")
    expect(page.locator("#problem mark")).to_be_in_viewport(ratio=1)


def test_the_list_says_when_the_pointer_holds_it_still(page, serve):
    server = serve(named(None, "first"))
    page.goto(server.http_url)
    page.locator(".stop").hover()
    expect(page.get_by_role("status")).to_have_text("Paused")
    server.store.add_spans(named(None, "second"))
    for _ in range(2):
        page.wait_for_event("requestfinished")
    expect(page.locator(".stop")).to_have_text(["first"])
    page.mouse.move(0, 0)
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.locator(".stop")).to_have_text(["second", "first"], timeout=30_000)


def desk():
    def turn(second, user, question, answer, *calls, **options):
        attributes = {"user.id": user, "dprov.run.id": f"turn-{second}"}
        said = {"question": question, "answer": answer}
        return served(MONDAY_NS + second * 10**9, *calls, attributes=attributes, **said, **options)

    return [
        turn(1, "ann@example.com", "Where's my parcel?", "In Oslo.", tokens=(5000, 1)),
        turn(2, "bob", "Search is not working", HOSTILE, tool("refund", result={"error": "502"})),
        turn(3, "ann@example.com", "Refund A-1, please.", "Done.", tokens=(10, 1)),
    ]


def test_a_row_shows_what_was_said_and_by_whom_and_a_head_sorts(page, serve):
    page.goto(serve(*desk()).http_url)
    row = page.locator("tbody tr").nth(1)
    expect(row.locator(".excerpt")).to_have_text(["Input: Search is not working", f"Answer: {HOSTILE_SHOWN}"])
    expect(page.locator("tbody .tag.bad")).to_have_text(["returned an error"])
    page.get_by_role("link", name="ann@example.com").first.click()
    for first in ("Where's my parcel?", "Refund A-1"):
        page.locator("thead").get_by_role("link", name="Tokens").click()
        expect(page.locator(".excerpt").first).to_contain_text(first)
        expect(page.locator("tbody tr")).to_have_count(2)


def test_plain_words_find_what_was_said_and_a_query_stays_a_query(serve):
    server = serve(*desk())
    ann, words = 'user = "ann@example.com"', 'mentions = "refund"'
    # The text, the turns that it finds, and what else it suggests.
    searches = [
        ("OSLO", "1", []),
        ("where's my parcel?", "1", []),
        ("not working", "2", []),
        ("refund", "2", [words]),
        ("has refund", "2", []),
        ("not has verfy", "321", []),
        ("Ann", "", [ann]),
        ("bob", "", ['user = "bob"']),
        ("no such words", "", []),
    ]
    for text, turns, suggested in searches:
        page = get(server, f"/{links.runs(text)}").text
        assert "".join(re.findall(r'href="run\?id=turn-(\d)', page)) == turns, text
        assert [
            html.unescape(query) for query in re.findall(r"<code>([^<]*)</code></a> \(", page)
        ] == suggested
        assert 'id="problem"' not in page
    assert 'id="problem"' in get(server, f"/{links.runs('has refund and')}").text
    assert get(server, "/?sort=size").status_code == 400
