"""The overview's charts and releases, and the totals in the list."""

import re
import time
from itertools import pairwise
from urllib.parse import unquote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from dprov_analyzer.query import to_text
from dprov_analyzer.query.nodes import Attribute
from dprov_analyzer.server.ui import links
from dprov_analyzer.server.ui.releases import distinct_labels
from dprov_analyzer.store.opening import open_store
from tests.servers import get, running
from tests.spans import tool
from tests.ui.scenes import DAY_NS, HOSTILE, HOUR_NS, MONDAY_NS, SECOND_NS, looping, served

ODD_VERSIONS = (HOSTILE, 'é/ü \\ "2" 版\x85\n*')


def two_days():
    """Twelve runs of 1.4, then twelve of 1.5, which takes twice the tokens. Its last two go wrong."""
    old = [served(MONDAY_NS + hour * HOUR_NS, version="1.4") for hour in range(0, 24, 2)]
    new = {"version": "1.5", "tokens": (2000, 200)}
    late = MONDAY_NS + 47 * HOUR_NS
    return [
        *old,
        *(served(MONDAY_NS + hour * HOUR_NS, **new) for hour in range(24, 44, 2)),
        served(late, error="boom", **new),
        served(late + 1, *looping(), **new),
    ]


def open_overview(page, server, query="", **options):
    page.goto(f"{server.http_url}/{links.overview(query, **options)}")


def headlines(page):
    page.wait_for_load_state()
    return page.locator(".chart b").all_text_contents()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_it_charts_six_measures_and_marks_releases(page, serve):
    page.goto(serve(*two_days()).http_url)
    page.get_by_role("link", name="Overview").first.click()
    assert headlines(page)[:5] == ["24", "1", "1", "1,650", "$0.126"]
    expect(page.locator(".filters")).to_contain_text(
        "2025-10-06 00:00 to 2025-10-08 00:00 UTC · a bar is 1 hour"
    )
    expect(page.locator("#duration .release")).to_have_text(["1.5", "1.4"])
    bars = page.locator("#tokens .amount")
    first, last = bars.first.bounding_box(), bars.last.bounding_box()
    assert last["height"] == pytest.approx(2 * first["height"], abs=0.3)
    assert page.locator("#tokens .release line").first.bounding_box()["x"] == pytest.approx(
        bars.nth(12).bounding_box()["x"], abs=2
    )
    page.locator("#cost a").last.hover()
    expect(page.locator(".readout:visible")).to_have_text("$0.014 · $0.007 a run · 2025-10-07 23:00")


@pytest.mark.parametrize(
    ("chart", "found"), [("runs", "2 runs"), ("failures", "1 run"), ("anomalies", "1 run")]
)
def test_a_bar_leads_to_its_runs(page, serve, chart, found):
    open_overview(page, serve(*two_days()), "version = 1.4 or version = 1.5")
    page.locator(f"#{chart} a").last.click()
    expect(page.locator("#found h2")).to_contain_text(f"{found} match")


def test_it_works_by_keyboard_and_without_scripts(browser, serve):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        open_overview(page, serve(*two_days()))
        page.get_by_text("The same as a table").press("Enter")
        last = page.locator("#figures tbody tr").last
        assert last.locator("td").all_text_contents()[:6] == [
            "2025-10-07 23:00",
            "2",
            "1",
            "1",
            "2,200",
            "$0.014",
        ]
        last.get_by_role("link").nth(1).press("Enter")
        expect(page.locator(".runs .tag.bad")).to_have_text(["failed"])


def test_what_is_unknown_is_not_drawn_as_zero(page, serve):
    hours = {0: [{}], 1: [{"tokens": None}], 2: [{}, {"model": "our-own-model"}]}
    traces = (served(MONDAY_NS + hour * HOUR_NS, **each) for hour, runs in hours.items() for each in runs)
    server = serve(*traces)
    open_overview(page, server)
    assert headlines(page)[3:5] == ["1,100", "at least $0.007"]
    expect(page.locator("#tokens p")).to_contain_text("at least 3.3k in all, unknown for 1 run")
    drawn = "links => links.map(link => [...link.querySelectorAll('rect')].slice(1).map(r => r.classList[0]))"
    assert page.locator("#cost a").evaluate_all(drawn) == [["amount"], ["unknown"], ["unknown", "amount"]]
    assert page.locator("#tokens a").evaluate_all(drawn) == [["amount"], ["unknown"], ["amount"]]
    open_overview(page, server, "model = our-own-model")
    assert headlines(page)[4] == "unknown" and "$" not in page.locator("#cost").text_content()


@pytest.mark.parametrize("wild_ns", [1, MONDAY_NS // 1000, MONDAY_NS - 900 * DAY_NS, 2**63 - 10**10])
def test_a_wild_timestamp_is_set_aside_and_misdates_no_release(page, serve, wild_ns):
    open_overview(page, serve(*two_days(), served(wild_ns, version="1.5")))
    expect(page.locator(".filters")).to_contain_text("a bar is 1 hour")
    expect(page.locator(".releases .stop")).to_have_text(["1.5", "1.4"])
    page.get_by_role("link", name="Include").click()
    assert headlines(page)[0] == "25"
    page.go_back()
    page.get_by_role("link", name="1 run", exact=True).click()
    expect(page.locator("#found h2")).to_have_text("1 run matches")


@pytest.mark.parametrize("query", ["started > 2025-10-07T10:00", "failed", "version = 1.5 and failed"])
def test_a_query_changes_neither_when_a_release_began_nor_what_came_before(serve, query):
    page = get(serve(*two_days()), f"/{links.overview(query)}").text
    releases = page.partition('id="releases"')[2]
    assert "2025-10-07 00:00:00" in releases and "the first" not in releases
    assert 'class="release"' not in page
    drift = unquote_plus(re.search(r'href="(drift[^"]+)">Drift from 1.4', releases)[1])
    assert "started" not in drift and drift.count("version") == 2


@given(st.lists(st.text("ab", max_size=30).map("2026.10.06-".__add__) | st.text("ab", max_size=30)))
def test_versions_that_differ_have_labels_that_differ(versions):
    assert len(set(distinct_labels(versions, 14).values())) == len(set(versions))


def test_a_long_version_is_cut_around_what_sets_it_apart():
    versions = ["2026.10.06-release-1", "2026.10.06-release-2", "9f3c2a1e5b644c0d9f3c"]
    assert sorted(distinct_labels(versions, 14).values()) == [
        "2026…-release-1",
        "2026…-release-2",
        "9f3c2a1e5b644…",
    ]


def test_a_range_ends_now(page, serve):
    now = time.time_ns()
    server = serve(*two_days(), *(served(now - hours * HOUR_NS, version="2") for hours in (2, 3, 50)))
    open_overview(page, server)
    for name, runs in (("Week", "3"), ("Day", "2")):
        page.get_by_role("link", name=name, exact=True).click()
        assert headlines(page)[0] == runs
    page.get_by_role("link", name="Hour").click()
    expect(page.get_by_role("heading", name="No run in this time")).to_be_visible()
    assert get(server, "/overview?last=never").status_code == 400


def test_a_service_and_an_environment_narrow_it(page, serve):
    places = [("shop", "prod"), ("shop", "prod"), ("shop", "staging"), (HOSTILE, "prod")]
    traces = (served(MONDAY_NS, version="1", service=service, environment=place) for service, place in places)
    open_overview(page, serve(*traces))
    for name, runs in (("shop", "3"), ("prod", "2"), ("<script>", "1"), ("Any service", "3")):
        page.locator(".filters").get_by_role("link", name=name).click()
        assert headlines(page)[0] == runs
    expect(page.get_by_label("Query")).to_have_value('environment = "prod"')


@pytest.mark.parametrize("width", [1280, 375])
def test_many_releases_of_several_services_stay_readable(page, serve, width):
    traces = (
        served(MONDAY_NS + day * DAY_NS, version=f"{day}.0.0-{'x' * 50}", service=f"service-{day % 3}")
        for day in range(90)
    )
    page.set_viewport_size({"width": width, "height": 800})
    open_overview(page, serve(*traces))
    boxes = [each.bounding_box() for each in page.locator("#runs .release text").all()]
    assert boxes and all(left["x"] + left["width"] <= right["x"] for right, left in pairwise(boxes))
    assert not overflows(page)
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".releases tbody tr").first).to_contain_text("79.0.0")
    expect(page.locator(".releases tbody tr").first).to_contain_text("Drift from 76.0.0")


def test_any_two_releases_lead_to_their_drift_whatever_their_names(page, serve):
    versions = [ODD_VERSIONS[0]] * 2 + ["plain"] + [ODD_VERSIONS[1]] * 3
    tagged = {"attributes": {HOSTILE: "é"}, "service": HOSTILE}
    traces = (
        served(MONDAY_NS + index * SECOND_NS, version=each, **tagged) for index, each in enumerate(versions)
    )
    query = to_text(Attribute(HOSTILE, "=", "é"))
    open_overview(page, serve(*traces), query)
    page.get_by_label("Release before").select_option(index=2)
    page.get_by_role("button", name="Show drift").click()
    for _ in range(2):
        expect(page.locator(".causes dd .quiet")).to_have_text(["2 runs", "3 runs"])
        with page.expect_navigation():
            page.get_by_role("button", name="Compare").click()


def test_it_says_why_it_is_empty_and_fills_as_runs_arrive(page, serve):
    server = serve()
    open_overview(page, server)
    expect(page.get_by_role("heading", name="No runs to chart yet")).to_be_visible()
    server.store.add_spans(served(MONDAY_NS))
    expect(page.locator("#runs b")).to_have_text("1", timeout=30_000)
    expect(page.get_by_text("None of these runs has a version")).to_be_visible()
    open_overview(page, server, "service = shpo")
    expect(page.get_by_role("heading", name="No run matches")).to_be_visible()
    expect(page.locator(".notice")).to_contain_text("shop")
    open_overview(page, server, "service =")
    expect(page.locator("#problem mark")).to_be_visible()


def test_a_database_gives_the_same_page(serve, tmp_path):
    traces = [*two_days(), served(1, version="1.5", tokens=None)]
    with open_store(tmp_path / "runs.db") as store, running(store, grpc=None) as server:
        for spans in traces:
            store.add_spans(spans)
        in_memory = serve(*traces)
        for address in ("/overview", "/overview?last=all"):
            ours, theirs = (get(each, address).text.partition("<main")[2] for each in (server, in_memory))
            assert ours == theirs and "Drift from" in ours


def test_the_list_flags_anomalies_and_adds_up_the_cost_of_every_page(page, serve):
    older = (served(MONDAY_NS - index * HOUR_NS, version="1.3") for index in range(1, 41))
    server = serve(*two_days(), *older)
    page.goto(server.http_url)
    expect(page.locator(".totals")).to_contain_text("$0.266 in all")
    expect(page.locator(".runs tbody tr").first).to_contain_text("1.5")
    expect(page.locator(".runs tbody tr").first).to_contain_text("$0.007")
    page.get_by_role("link", name="1 anomalous").click()
    expect(page.locator(".runs .tag.warn")).to_have_text(["looping"])
    server.store.add_spans(served(MONDAY_NS, model="our-own-model"))
    page.goto(server.http_url)
    expect(page.locator(".totals")).to_contain_text("at least $0.266 in all, unknown for 1 run")


def test_a_list_with_every_column_fits(page, serve):
    names = {"version": "2026.10.06-rc1+9f3c2a1e5b644c0d", "session": "s", "error": "boom"}
    labelled = {"attributes": {"dprov.label": "nightly-regression-suite-2026-03-01-golden.otlp.json"}}
    server = serve(served(MONDAY_NS, *looping(), **names, **labelled), served(MONDAY_NS, **names))
    for query in ("", 'label = ""'):
        page.goto(f"{server.http_url}/{links.runs(query)}")
        # Each is the narrowest of its layout.
        for width in (961, 375):
            page.set_viewport_size({"width": width, "height": 800})
            expect(page.get_by_role("link", name="Compare").first).to_be_in_viewport(ratio=1)


def test_the_list_has_no_column_that_no_run_fills(page, serve):
    page.goto(serve(served(MONDAY_NS, model="our-own-model")).http_url)
    assert page.locator("th").all_text_contents() == ["Run", "Started", "Time", "Steps", "Tokens", "Compare"]
    assert "$" not in page.locator("main").text_content()


def test_a_tool_that_only_returns_errors_shows_and_leads_to_a_run(page, serve):
    results = [{"error": "gateway 502"}, {"error": "gateway 502"}, {"amount": 5}]
    runs = [served(MONDAY_NS + n, tool(HOSTILE, result=each)) for n, each in enumerate(results)]
    open_overview(page, serve(*runs, served(MONDAY_NS)))
    assert headlines(page)[:3] == ["4", "0", "0"]
    cells = page.locator("#failing td").all_text_contents()
    assert cells[1:3] == ["2 runs", "3"]
    page.locator("#failing a").click()
    expect(page.locator("main")).to_contain_text("returned an error")
