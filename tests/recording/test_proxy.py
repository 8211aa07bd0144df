import json
import os
import threading
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from dprov_analyzer.errors import InputError, SettingsError
from dprov_analyzer.recording.files import read_recordings
from dprov_analyzer.recording.routes import PLACEHOLDER_KEY
from dprov_analyzer.recording.traffic import Traffic
from dprov_analyzer.settings import load_settings
from tests.recording.client import chat, opened, post
from tests.recording.provider import events

SECRET = "sk-" + "a1" * 16
VERSION_1 = Path(__file__).with_name("version-1")


@pytest.mark.parametrize(
    ("before", "now", "status"),
    [
        ("at 2026-01-02T03:04:05Z", "at 2026-01-02T04:04:05+01:00", 200),
        ("at 2031-03-01T09:00:00Z", "at 1970-01-01T00:00:00Z", 400),
        (str(uuid.UUID(int=1)), str(uuid.UUID(int=2)), 200),
        ("nonce 17", "nonce 4711", 200),
        ("<Cart at 0x7f00aa11bb22>", "<Cart at 0x7f00aa11bb33>", 200),
        ("pay 0x7f00aa11bb22", "pay 0x7f00aa11bb33", 400),
        ("on 2026-01-02", "on 2026-01-03", 400),
        ("hi", "hi ", 400),
    ],
)
def test_only_volatile_values_may_differ(tapes, before, now, status):
    with tapes.record():
        post(chat(before))
    with tapes.play(masks=[r"nonce \d+"]):
        assert post(dict(reversed(chat(now).items())))[0] == status


def test_equal_requests_are_served_in_order_and_no_more_often(tapes):
    with tapes.record():
        live = [post(chat("hi")) for _ in range(3)]
    with tapes.play() as execution:
        assert [post(chat("hi")) for _ in range(3)] == live
        assert post(chat("hi"))[0] == 400
    assert "more often" in execution.first_miss().message


def test_each_case_and_repeat_keeps_to_its_own_branch(tapes):
    def converse(traffic, context):
        with tapes.execution(traffic, context):
            return post(chat("hi")), post(chat("hi", "and then?"))

    with tapes.traffic(record=tapes.folder) as traffic:
        live = {name: [converse(traffic, name) for _ in range(2)] for name in "ab"}
        traffic.save()
    with tapes.traffic(playback=tapes.folder) as traffic:
        assert [converse(traffic, name) for name in "babb"] == [live["b"][0], live["a"][0], *live["b"][::-1]]


def test_a_reply_repeats_todays_uuid(tapes, provider):
    old, new = uuid.UUID(int=1), uuid.UUID(int=2)
    provider.script.append((200, {"close": str(old)}))
    with tapes.record():
        post(chat(f"ticket {old}"))
    with tapes.play():
        assert json.loads(post(chat(f"ticket {new}"))[1]) == {"close": str(new)}


def test_passing_errors_are_not_kept(tapes, provider):
    overloaded = events({"type": "error", "error": {"type": "overloaded_error"}})
    provider.script += [(429, {}), (503, {}), (401, {}), (200, overloaded)]
    with tapes.record():
        live = [post(chat("hi")) for _ in range(5)]
    with tapes.play():
        assert ([each[0] for each in live], post(chat("hi"))) == ([429, 503, 401, 200, 200], live[-1])


def test_a_stream_is_passed_on_before_it_ends_and_keeps_its_chunks(tapes, provider):
    has_arrived = threading.Event()

    def slowly():
        yield "data: one\n\n"
        yield f"data: {has_arrived.wait(30)}\n\n"

    provider.script.append((200, slowly()))
    with tapes.record():
        connection, response = opened(chat("hi"))
        assert response.read1() == b"data: one\n\n"
        has_arrived.set()
        response.read()
        connection.close()
    assert read_recordings(tapes.folder)[0].takes[0].calls[0].reply.chunks == [
        "data: one\n\n",
        "data: True\n\n",
    ]


def test_no_secret_is_written(tapes, provider):
    halves = [{"choices": [{"index": 0, "delta": {"content": each}}]} for each in (SECRET[:9], SECRET[9:])]
    provider.script += [(200, events(*halves), ("Set-Cookie", "c=private")), (200, {"password": "private"})]
    headers = {"Authorization": "private", "Cookie": "private", "X-Other": "private"}
    with tapes.record():
        assert SECRET[9:] in post(chat(SECRET), "/chat/completions?key=private&v=1", headers=headers)[1]
        post(chat("hi", api_key="private"))
    assert "private" not in tapes.text() and SECRET[9:] not in tapes.text()
    assert "Cookie" not in provider.requests[1][1]
    with tapes.play():
        other = SECRET.replace("1", "2")
        assert other in post(chat(other), "/chat/completions?v=1&key=other")[1]


def test_it_forwards_only_below_its_upstream_and_follows_no_redirect(tapes, provider):
    provider.script.append((307, {}, ("Location", f"{provider.url}/elsewhere")))
    with tapes.record():
        for path in ("/../admin", "/%2e%2e/admin", "/a/..%2f..%2fadmin", "/..\\admin", "x/admin"):
            assert post(chat("hi"), path)[0] == 404
        for target in (f"{provider.url}/v1/chat/completions", "/v1/chat/completions"):
            assert post(chat("hi"), target=target)[0] == 404
        assert post(chat("hi"))[0] == 307
        assert urlsplit(os.environ["OPENAI_BASE_URL"]).hostname == "127.0.0.1"
    assert [each[0] for each in provider.requests] == ["/v1/chat/completions"]
    assert not tapes.folder.exists()


def test_the_version_in_a_path_does_not_matter(tapes):
    with tapes.record():
        live = (
            post({}, "/v1/messages", "ANTHROPIC_BASE_URL"),
            post({}, "/v1beta/m:generateContent", "GOOGLE_GEMINI_BASE_URL"),
        )
    with tapes.play():
        assert (
            post({}, "/messages", "ANTHROPIC_API_BASE"),
            post({}, "/m:generateContent", "GOOGLE_GEMINI_BASE_URL"),
        ) == live


def test_a_shared_prefix_is_stored_once(tapes):
    turns = [f"turn number {number}." for number in range(12)]
    bodies = [chat(*turns[: end + 1], system="the prompt") for end in range(len(turns))]
    with tapes.record():
        for body in bodies:
            post(body)
    assert {tapes.text().count(each) for each in (*turns, "the prompt")} == {1}
    assert [each.request.body for each in read_recordings(tapes.folder)[0].takes[0].calls] == bodies


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_keeps_playing_however_it_was_saved(tapes, encoding):
    (source,) = VERSION_1.iterdir()
    tapes.folder.mkdir()
    (tapes.folder / source.name).write_text(source.read_text("utf-8"), encoding, newline="\r\n")
    with tapes.play():
        assert post(chat("hi")) == (200, '{"text": "Hello."}')
        assert post(chat("hi", "more", stream=True)) == (200, "data: one\n\ndata: two\n\n")


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ('"takes"', "<<<<<<< HEAD", "damaged"),
        ('"version": 1', '"version": 3', "newer dprov"),
        ('"base": 0', '"base": 7', "refers to"),
        ('"messages": 1', '"messages": 5', "refers to"),
        ('"status": 200', '"status": "ok"', "damaged"),
        ('"json"', '"jsno"', "damaged"),
    ],
)
def test_a_damaged_recording_is_named(tmp_path, old, new, why):
    (source,) = VERSION_1.iterdir()
    (tmp_path / source.name).write_text(source.read_text().replace(old, new))
    with pytest.raises(InputError, match=f"{source.name}.*{why}"):
        read_recordings(tmp_path)


def test_a_miss_that_cannot_go_live_for_want_of_a_key_cuts_the_run_off(tapes, provider):
    with tapes.record():
        post(chat("hi"))
    provider.script.append((401, {}))
    with tapes.play(goes_live=True) as execution:
        post(chat("hello"), headers={"Authorization": f"Bearer {PLACEHOLDER_KEY}"})
    assert execution.first_miss().is_refused


def test_a_tool_that_the_settings_name_is_played_back_where_its_variable_is_unset(tapes, provider, tmp_path):
    (tmp_path / "dprov.toml").write_text('[recording]\nvariables = "SEARCH_URL"')
    settings, ambient = load_settings(tmp_path / "dprov.toml").recording, provider.variables
    provider.script.append((403, {"hits": []}))
    with closing(Traffic(ambient | {"SEARCH_URL": provider.url}, settings, record=tapes.folder)) as traffic:
        with tapes.execution(traffic, "case"):
            live = post({}, "/find?a=1&b=2", "SEARCH_URL")
        traffic.save()
    with (
        closing(Traffic(ambient, settings, playback=tapes.folder)) as traffic,
        tapes.execution(traffic, "case"),
    ):
        assert post({}, "/find?b=2&a=1", "SEARCH_URL") == live == (403, '{"hits": []}')


@pytest.mark.parametrize("line", ["masks = ['(']", "masks = ['x*']", "variables = ['A B']", "masks = [1]"])
def test_a_mistake_in_the_settings_is_named(tmp_path, line):
    (tmp_path / "dprov.toml").write_text(f"[recording]\n{line}")
    with pytest.raises(SettingsError, match=f"recording: {line.split()[0]}"):
        load_settings(tmp_path / "dprov.toml")
