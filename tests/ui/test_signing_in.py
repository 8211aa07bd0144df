from contextlib import contextmanager

from playwright.sync_api import expect

from tests.spans import agent, spans_of, tool

TOKENS = {"read_token": "for-reading", "write_token": "for-agents"}


def run_in(context):
    return spans_of(agent("a", tool("search")), context=context)


@contextmanager
def page_of(browser, typed=None):
    """`typed` goes into the browser's dialog, which is dismissed when it comes up again."""
    credentials = typed and {"username": "anyone", "password": typed}
    with browser.new_context(http_credentials=credentials) as context:
        context.set_default_timeout(15_000)
        yield context.new_page()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def assert_it_follows_the_store(page, server):
    expect(page.locator("#connection")).to_have_text("Live", timeout=15_000)
    server.store.add_spans(run_in("arrived-later"))
    expect(page.get_by_text("arrived-later")).to_be_visible(timeout=60_000)


def test_the_form_leads_to_the_page_that_was_asked_for(browser, serve):
    server = serve(run_in("first"), **TOKENS)
    address = f"{server.http_url}/?q=has+search"
    with page_of(browser, typed="wrong") as page:
        assert page.goto(address).status == 401
        for token, problem in (("wrong", "not a token"), ("for-agents", "only sends spans")):
            sign_in(page, token)
            expect(page.get_by_role("alert")).to_contain_text(problem)
        sign_in(page, " for-reading ")
        expect(page).to_have_url(address)
        assert_it_follows_the_store(page, server)


def test_a_token_in_the_address_leaves_it_and_the_list_stays_live(browser, serve):
    server = serve(run_in("first"), **TOKENS)
    with page_of(browser) as page:
        page.goto(server.http_url.replace("//", "//anyone:for-reading@"), wait_until="commit")
        assert_it_follows_the_store(page, server)
        assert "for-reading" not in page.evaluate("document.baseURI")


def test_the_browsers_own_dialog_signs_in(browser, serve):
    server = serve(run_in("first"), **TOKENS)
    with page_of(browser, typed="for-reading") as page:
        page.goto(server.http_url)
        assert_it_follows_the_store(page, server)


def test_the_empty_page_names_the_token_that_sends(page, serve):
    server = serve(**TOKENS)
    page.goto(f"{server.http_url}/sign-in")
    sign_in(page, "for-reading")
    expect(page.get_by_text("Bearer%20$DPROV_WRITE_TOKEN")).to_be_visible()


def test_signing_out_ends_the_browsers_access(page, serve):
    server = serve(run_in("first"), **TOKENS)
    page.goto(f"{server.http_url}/sign-in")
    sign_in(page, "for-reading")
    page.goto(f"{server.http_url}/paths")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.request.get(server.http_url).status == 401
