"""Finding what matters in one run, in Chromium."""

import json
import re

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from dprov_analyzer.otlp.span import Event, Link
from dprov_analyzer.server.ui import links
from tests.frameworks import framework_run
from tests.servers import get
from tests.spans import agent, llm, spans_of, tool
from tests.ui import scenes
from tests.ui.test_browsing import download, open_run

STACK = "\n".join(
    [
        "Traceback (most recent call last):",
        *(
            f'  File "/app/layer_{depth}.py", line {depth}, in call\n    return inner()'
            for depth in range(900)
        ),
        "KeyError: 'currency'",
    ]
)


def test_a_failed_run_opens_on_the_step_that_caused_it_and_pages_go_with_the_inspector(page, serve):
    errors = {3: "timed out", 800: "the disk is full"}
    calls = [tool("fetch", {"page": number}, error=errors.get(number)) for number in range(803)]
    open_run(page, serve, spans_of(agent("crawler", *calls, error="the crawl was abandoned")))
    selected = page.locator(".entry[aria-current]")
    expect(selected.locator(".seq")).to_have_text("801")
    expect(selected).to_be_in_viewport()
    expect(page.locator(".fault")).to_have_text("the disk is full")
    page.get_by_role("link", name="Previous").click()
    expect(selected.locator(".seq")).to_have_text("500")
    expect(page.locator("#inspector .facts")).to_contain_text("Step500")
    page.get_by_role("link", name="Failed in step 801, fetch").click()
    expect(selected.locator(".seq")).to_have_text("801")


@pytest.mark.parametrize("in_event", [False, True])
def test_a_long_stack_trace_keeps_its_last_lines(page, serve, in_event):
    error = "no price" if in_event else STACK
    call, root = spans_of(agent("a", tool("pay", error=error), error=error))
    raised = Event("exception", call.end_ns, {"exception.stacktrace": STACK})
    open_run(page, serve, [replace(call, events=(raised,)), root])
    expect(page.locator("#inspector pre:visible", has_text="KeyError: 'currency'")).to_have_count(1)
    expect(page.locator("#inspector pre:visible", has_text="layer_0.py")).to_have_count(1)
    expect(page.locator(".troubles li").first).to_contain_text(error[-20:])
    page.get_by_text("1,786 more lines").click()
    expect(page.locator("#inspector pre:visible", has_text="layer_890.py")).to_have_count(1)


def test_a_loop_marks_all_of_its_calls_and_no_other(page, serve):
    same = tool("search", {"q": "tides"})
    open_run(page, serve, spans_of(agent("a", same, same, tool("search", {"q": "moon"}), same, same, same)))
    marked = page.locator(".entry:has(.tag.warn)")
    expect(marked.locator(".seq")).to_have_text(["1", "2", "4", "5", "6"])
    expect(marked.locator(".tag")).to_have_text([f"loop {place}/5" for place in range(1, 6)])
    page.locator(".troubles").get_by_role("link", name="6", exact=True).click()
    expect(page.locator(".entry[aria-current] .seq")).to_have_text("6")


def test_a_long_prompt_keeps_its_first_and_its_latest_messages(page, serve):
    sent = [{"role": "user", "content": f"message {number}."} for number in range(200)]
    sent.append({"role": "user", "content": "Documents: " + "words " * 5000 + "So what is the answer?"})
    open_run(page, serve, spans_of(llm(attributes={"gen_ai.input.messages": json.dumps(sent)})))
    inspector = page.locator("#inspector")
    expect(inspector.locator(".messages li").last).to_contain_text(re.compile("Documents.*the answer", re.S))
    inspector.get_by_text("198 earlier messages").click()
    for number in (0, 4, 153, 197, 198):
        expect(inspector.get_by_text(f"message {number}.", exact=True)).to_be_visible()
    expect(inspector.get_by_text("Cut: 148 messages")).to_be_visible()


def test_a_requested_call_shows_every_argument(page, serve):
    arguments = {
        "body": "Dear customer " * 40,
        **{f"field_{n}": n for n in range(8)},
        "to": "ann@example.org",
    }
    open_run(page, serve, spans_of(llm(("send_email", arguments))), step=0)
    expect(page.locator(".messages").get_by_text("ann@example.org")).to_be_visible()


def test_inferred_edges_are_numbered_and_marked_and_a_replay_goes_on_along_them(page, serve):
    open_run(page, serve, framework_run("langgraph-openinference", "golden").spans, at=5)
    expect(page.locator(".edges li")).to_have_text(
        [re.compile(r"2 search → 5 fetch_doc\s+inferred doc_id holds doc-2")]
    )
    page.locator(".edges a", has_text="search").click()
    expect(page.locator("#inspector h2")).to_have_text("search")
    expect(page.locator("#position")).to_have_text(re.compile("step 5 of"))
    expect(page.locator(".edges li")).to_contain_text(["4 fetch_doc", "5 fetch_doc"])
    expect(page.locator(".edges li")).to_have_count(2)


def test_a_long_chain_keeps_its_source(page, serve):
    calls = [tool("page", {"after": f"cursor-{n}"}, result=f"cursor-{n + 1}") for n in range(200)]
    open_run(page, serve, spans_of(agent("a", tool("start", result="cursor-0"), *calls)), step=201)
    expect(page.locator(".edges li").first).to_contain_text("200 page → 201 page")
    expect(page.locator(".edges li").last).to_contain_text("1 start → 2 page")
    expect(page.locator(".edges .cut")).to_contain_text("169 edges")


def test_a_source_in_another_stored_run_has_a_link(page, serve):
    earlier = spans_of(agent("indexer", tool("embed")), context="indexing")
    (call,) = spans_of(tool("retrieve"))
    sources = [(earlier[0].trace_id, earlier[0].span_id), ("1" * 32, "2" * 16)]
    edges = tuple(Link(*source, {"dprov.edge.type": "derivedFrom"}) for source in sources)
    server = serve(earlier, [replace(call, links=edges)])
    page.goto(f"{server.http_url}/{links.run(call.trace_id)}")
    expect(page.locator(".edges li", has_text="2" * 16)).to_contain_text("in no stored run")
    page.get_by_role("link", name="1 embed").click()
    expect(page.locator("h1")).to_have_text("indexing")
    expect(page.locator("#inspector h2")).to_have_text("embed")


def test_on_a_phone_a_tapped_step_comes_into_view_and_there_is_a_way_back(page, serve):
    page.set_viewport_size({"width": 375, "height": 667})
    open_run(page, serve, scenes.refund_pair()[0])
    page.locator(".entry", has_text="get_customer").click()
    expect(page.locator("#inspector h2", has_text="get_customer")).to_be_in_viewport()
    expect(page.locator("#inspector .part .payload").last).to_be_in_viewport()
    page.get_by_role("link", name="Back to the steps").click()
    expect(page.locator(".entry[aria-current]")).to_be_in_viewport()


def test_a_replay_shows_a_running_steps_result_nowhere(page, serve):
    open_run(page, serve, spans_of(agent("a", tool("outer", {}, tool("inner"), result="hidden gem"))), at=1)
    page.get_by_text("Raw attributes").click()
    expect(page.locator("#inspector")).not_to_contain_text("hidden gem")
    page.get_by_label("Replay").fill("2")
    page.locator(".entry", has_text="outer").click()
    expect(page.locator("#raw-0")).to_contain_text("hidden gem")


def test_a_run_says_where_it_ran_what_it_scored_and_what_each_call_cost(page, serve):
    calls = llm(model="gpt-4o-mini", tokens=(1_000_000, 0)), llm(model="home-made")
    where = {"service.version": "1.4 beta", "deployment.environment.name": "staging"}
    *inner, root = spans_of(
        agent("a", *calls, attributes={"session.id": "s1", "user.id": "u1"}), resource=where
    )
    score = {"gen_ai.evaluation.name": "helpful", "gen_ai.evaluation.score.value": 0.75}
    root = replace(root, events=(Event("gen_ai.evaluation.result", root.end_ns, score),))
    open_run(page, serve, [*inner, root], step=1)
    facts = page.locator("main > .facts")
    expect(facts.get_by_role("link")).to_have_text(
        ["service", "1.4 beta", "staging", "s1", "u1", "gpt-4o-mini", "home-made"]
    )
    expect(facts).to_contain_text("unknown, at least $0.15")
    expect(page.locator(".scores li")).to_have_text(["helpful 0.75"])
    expect(page.locator("#inspector .facts")).to_contain_text("Cost$0.15")
    page.locator(".entry", has_text="home-made").click()
    expect(page.locator("#inspector .facts")).to_contain_text("Costunknown")
    facts.get_by_role("link", name="1.4 beta").click()
    expect(page.get_by_label("Query")).to_have_value('version = "1.4 beta"')


def test_a_download_keeps_the_steps_name(page, serve):
    open_run(page, serve, spans_of(tool("検索")))
    assert download(page, "Download in full")[0] == "検索.json"


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ('../a"\r\nb', '"a-b.json"'),
        ("खोज", "\"___.json\"; filename*=UTF-8''%E0%A4%96%E0%A5%8B%E0%A4%9C.json"),
        ("\u202e?", '"unnamed.json"'),
    ],
)
def test_a_name_stays_a_name_in_the_header(serve, name, ending):
    (call,) = spans_of(tool(name))
    reply = get(serve([call]), f"/{links.payload(call.trace_id, step=0)}")
    assert reply.headers["content-disposition"] == f"attachment; filename={ending}"


def test_a_replay_holds_the_answer_back_until_the_end(page, serve):
    spans = scenes.served(scenes.MONDAY_NS, question="Where?", answer="In Oslo.")
    page.goto(f"{serve(spans).http_url}/{links.run(spans[0].trace_id, at=0)}")
    assert "Where?" in page.content() and "Oslo" not in page.content()
    page.get_by_label("Replay").press("End")
    expect(page.locator("#answer")).to_contain_text("In Oslo.")


def test_a_payload_folds_and_is_copied_whole(page, serve):
    result = {"error": "gateway 502", "rows": list(range(20_000)), "id": 2**62 + 1}
    spans = scenes.served(scenes.MONDAY_NS, tool("refund", result=result), question="Refund it.")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{serve(spans).http_url}/{links.run(spans[0].trace_id)}")
    expect(page.locator(".troubles")).to_contain_text("refund returned an error in step 1: gateway 502")
    page.get_by_role("link", name="refund returned an error", exact=True).first.click()
    for name, read, expected in (("result", json.loads, result), ("input", str, "Refund it.")):
        button = page.get_by_title(f"Copy the {name}").locator("visible=true").last
        button.click()
        expect(button).to_have_text("Copied")
        assert read(page.evaluate("navigator.clipboard.readText()")) == expected
    expect(page.locator(".part .payload details pre")).to_be_hidden()
    page.get_by_role("heading", name="Result").click()
    expect(page.locator(".part .payload")).to_be_hidden()
