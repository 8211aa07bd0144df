"""A run's page turns it into a test case."""

import json
import shlex

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from dprov_analyzer.cli import dprov
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.server import ServerOptions
from dprov_analyzer.server.launch import Launch
from dprov_analyzer.server.ui import links
from tests.servers import request
from tests.ui.scenes import HOSTILE, MONDAY_NS, looping, served

QUESTION = HOSTILE.replace("\0", "") + " é\x85  two\nlines"


@pytest.fixture
def bad_run():
    return served(MONDAY_NS, *looping(), question=QUESTION)


def open_case(page, root, spans):
    page.goto(f"{str(root).rstrip('/')}/{links.run(spans[0].trace_id)}")
    page.get_by_role("link", name="Make a test case").click()


@pytest.mark.parametrize("mode", ["files", "serve"])
def test_the_row_the_download_and_the_command_agree(page, project, start, bad_run, mode):
    (project / "own.toml").write_text('[[rules]]\ntype = "tool_drop"\nrequired_step = "verify"\n')
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_case(page, start(mode, [bad_run], "--config", "own.toml").base_url, bad_run)
    expect(page.locator(".expected code")).to_have_text(["tool_drop:verify", "looping:search"])
    expect(page.get_by_role("button", name="Add to")).to_have_count(0)
    page.get_by_role("button", name="Copy the row").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    copied = json.loads(page.evaluate("navigator.clipboard.readText()"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the row").click()
    assert copied == json.loads(download.value.path().read_bytes()) and copied["input"] == QUESTION

    assert CliRunner().invoke(dprov, shlex.split(page.locator("#command").text_content())[1:]).exit_code == 0
    written = json.loads((project.parent / "elsewhere" / "cases.jsonl").read_bytes())
    # The viewer labels a file's runs with its name.
    assert written | {"added_from": None} == copied | {"added_from": None}


def test_with_a_cases_file_a_button_adds_the_row_once(page, project, start, bad_run):
    client = start("ui", [bad_run], "--cases", "tests/cases.jsonl")
    file = project / "tests" / "cases.jsonl"
    for says in ("Added the case", "already covers this run"):
        open_case(page, client.base_url, bad_run)
        assert file.exists() == (says != "Added the case")
        page.get_by_role("button", name="Add to cases.jsonl").click()
        expect(page.locator(".notice.done")).to_contain_text(says)
        assert json.loads(file.read_bytes())["input"] == QUESTION
    assert shlex.split(page.locator("#next").text_content())[:4] == ["dprov", "run", "--cases", str(file)]


def test_a_file_without_an_input_column_asks_which_to_use(page, serve, tmp_path):
    spans, file = served(MONDAY_NS, question="Hello"), tmp_path / "cases.jsonl"
    file.write_text('{"id": "a", "ask": "Hi", "tenant": "acme"}\n')
    open_case(page, serve(spans, launch=Launch(cases=file)).http_url, spans)
    page.get_by_role("button", name="Add to").click()
    expect(page.get_by_role("alert")).to_contain_text("Which column takes the input?")
    page.get_by_role("button", name="ask").click()
    expect(page.locator(".notice.done")).to_be_visible()
    assert json.loads(file.read_text().splitlines()[1])["ask"] == "Hello"


def test_a_run_without_an_input_asks_for_one_and_a_good_run_expects_nothing(page, serve, tmp_path):
    spans, file = served(MONDAY_NS), tmp_path / "cases.jsonl"
    open_case(page, serve(spans, launch=Launch(cases=file)).http_url, spans)
    expect(page.get_by_text("It expects nothing yet")).to_be_visible()
    expect(page.locator("#row")).to_have_count(0)
    page.get_by_label("was not captured").fill("--one\ntwo")
    page.get_by_role("button", name="Use this input").click()
    page.get_by_role("button", name="Add to").click()
    expect(page.locator(".notice.done")).to_be_visible()
    assert json.loads(file.read_bytes())["input"] == "--one\ntwo"


def test_it_says_why_a_run_cannot_become_a_case(page, serve):
    spans = served(MONDAY_NS, question="word " * 50_000)
    open_case(page, serve(spans).http_url, spans)
    expect(page.get_by_role("alert")).to_contain_text(
        "This run cannot become a test case. The row for the run"
    )
    expect(page.get_by_role("link", name="Download")).to_have_count(0)


def test_only_our_own_page_adds_and_only_to_the_file_that_was_named(serve, tmp_path, bad_run):
    file, other = tmp_path / "cases.jsonl", tmp_path / "other.jsonl"
    address = f"/{links.case(bad_run[0].trace_id)}&cases={other}&file={other}"

    def post(server, **headers):
        return request(server, "POST", address, headers=headers)

    reader = serve(bad_run, read_token="read")
    assert post(reader, origin=reader.http_url, authorization="Bearer read").status_code == 403
    writer = serve(bad_run, launch=Launch(cases=file))
    for headers in (
        {},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert post(writer, **headers).status_code == 403
    assert request(writer, "GET", address).status_code == 200 and list(tmp_path.iterdir()) == []
    assert post(writer, origin=writer.http_url).status_code == 200 and list(tmp_path.iterdir()) == [file]

    file.write_text("{broken")
    reply = post(writer, origin=writer.http_url)
    assert (reply.status_code, "was not added" in reply.text, file.read_text()) == (400, True, "{broken")


def test_a_server_for_other_readers_takes_no_cases_file(tmp_path):
    with pytest.raises(SettingsError, match="cases file"):
        ServerOptions(read_token="read", launch=Launch(cases=tmp_path / "cases.jsonl"))
