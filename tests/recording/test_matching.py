"""What may differ from a recording, what may not, and how a difference is told."""

import itertools
import json
import random
import re
import string
from datetime import UTC, datetime, timedelta

import pytest

from tests.recording.client import chat, post
from tests.recording.provider import events

RANDOM = random.Random(1)
NUMBERS = itertools.count(1)


def letters(alphabet, count):
    return "".join(RANDOM.choices(alphabet, k=count))


def asking(tool, arguments):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": f"call_{next(NUMBERS)}", "function": function}]}


def converse(provider, result, arguments=None, repeats=lambda result: {}):
    """The model asks for a tool, and then passes something of its result to another, which echoes it.

    Returns what that was, or None after a miss. The script is for recording, and unused in playback.
    """
    provider.script[:] = [
        (200, asking("open", arguments or {})),
        (200, asking("close", repeats(result))),
        (200, {}),
    ]
    body, passed = chat("Help"), None
    for turn in range(3):
        status, text = post(body)
        if status != 200:
            return None
        if calls := (reply := json.loads(text)).get("tool_calls"):
            passed = json.loads(calls[0]["function"]["arguments"])
            content = (
                result if isinstance(result, str) and not turn else json.dumps(passed if turn else result)
            )
            body["messages"] += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": content}]
    return passed


def record(tapes, take, count=3, context="case"):
    with tapes.traffic(record=tapes.folder) as traffic:
        for number in range(count):
            with tapes.execution(traffic, context):
                take(number)
        traffic.save()


def miss_of(execution):
    return execution.first_miss()


@pytest.mark.parametrize(
    "fresh",
    [
        lambda: "txn_" + letters("0123456789abcdef", 16),
        lambda: f"TCK-{RANDOM.randrange(100, 99999)}",
        lambda: letters(string.ascii_letters + string.digits + "-_", 11),
        lambda: letters(string.ascii_uppercase, 6),
        lambda: letters("0123456789abcdef", 64),
        lambda: "+/" + letters(string.ascii_lowercase + "+/", 20) + "==",
        lambda: "/tmp/tmp" + letters("abcdefghijklmnop" if next(NUMBERS) % 3 else "0123456789xyz", 8),
        lambda: next(NUMBERS),
    ],
)
def test_a_fresh_id_plays_back_and_the_reply_repeats_this_runs(tapes, provider, fresh):
    def take(_):
        result = {"ticket_id": fresh(), "elapsed_ms": RANDOM.randrange(5, 900), "status": "open"}
        arguments = {"summary": letters("ab ", 20)}
        return result["ticket_id"], converse(
            provider, result, arguments, lambda result: {"id": result["ticket_id"]}
        )

    record(tapes, take)
    with tapes.traffic(playback=tapes.folder) as traffic:
        for number in range(6):
            with tapes.execution(traffic, "case"):
                ticket, passed = take(number)
            assert passed == {"id": ticket}


@pytest.mark.parametrize(
    ("change", "diff"),
    [
        ({"status": "Forbidden"}, ["-status: open", "+status: Forbidden"]),
        ({"total": 12550}, ["-total: 125", "+total: 12550"]),
        ({"authorization": "declined"}, ["-authorization: approved", "+authorization: declined"]),
        ({"receipt": "unavailable"}, ["-receipt: txn_0a1b2c3d", "+receipt: unavailable"]),
        ({"api_key": "missing"}, ["-api_key: [REDACTED]", "+api_key: missing"]),
    ],
)
def test_a_change_beside_volatile_values_is_a_miss_that_names_its_field(tapes, provider, change, diff):
    def result(number):
        steady = {
            "status": "open",
            "total": 125,
            "authorization": "approved",
            "api_key": f"Zq81xW000{number}",
        }
        return steady | {"receipt": f"txn_{number}a1b2c3d", "took": f"{number + 10}ms"}

    record(tapes, lambda number: converse(provider, result(number)))
    with tapes.play():
        assert converse(provider, result(7)) == {}
    with tapes.play() as execution:
        assert converse(provider, result(7) | change) is None
    miss = miss_of(execution)
    assert (miss.message, list(miss.diff)) == (
        f"result of open: not as recorded, at {next(iter(change))}",
        diff,
    )


def test_a_number_that_follows_from_the_models_choice_is_not_volatile(tapes, provider):
    record(tapes, lambda number: converse(provider, {"total": 125 * number}, {"count": number}))
    with tapes.play():
        assert converse(provider, {"total": 1}) is None


def test_a_status_code_that_was_flaky_is_not_volatile(tapes, provider):
    record(tapes, lambda number: converse(provider, {"status": 500 if number else 200}), 2)
    with tapes.play():
        assert converse(provider, {"status": 403}) is None


def test_a_timing_in_plain_text_is_learned_even_from_another_case(tapes, provider):
    record(tapes, lambda number: converse(provider, f"3 passed in 0.{number + 1}1 s"))
    record(tapes, lambda _: converse(provider, "5 passed in 0.20 s"), context="steady")
    with tapes.play("steady"):
        assert converse(provider, "5 passed in 1.07 s") == {}
    with tapes.play("steady"):
        assert converse(provider, "4 passed in 0.20 s") is None


@pytest.mark.parametrize("count", [1, 3])
def test_dates_play_back_a_week_later_at_the_same_instant_or_distance(tapes, provider, count):
    def result(now, days=3):
        due = (now + timedelta(days)).date().isoformat()
        written = {"today": f"{now:%A, %B %d, %Y}", "now": now.isoformat(), "ts": now.timestamp()}
        return written | {"due": due, "departs": "2031-03-01T09:00:00Z"}

    def take(now, days=3):
        return converse(provider, result(now, days), repeats=lambda result: {"on": result["due"]})

    now, week = datetime.now(UTC), timedelta(7)
    record(tapes, lambda number: take(now - week + timedelta(seconds=number)), count)
    (path,) = tapes.folder.iterdir()
    path.write_text(re.sub(r'"time": "[^"]*"', f'"time": "{(now - week).isoformat()}"', path.read_text()))
    with tapes.play():
        assert take(now) == {"on": result(now)["due"]}
    with tapes.play() as execution:
        assert take(now, days=30) is None
    assert miss_of(execution).message.endswith("at due")


def test_a_masked_value_is_put_into_a_stream_that_splits_it(tapes, provider):
    halves = [{"choices": [{"index": 0, "delta": {"content": half}}]} for half in ("See req_a", "bc.")]
    provider.script.append((200, events(*halves)))
    with tapes.record():
        post(chat("about req_abc"))
    with tapes.play(masks=[r"req_\w+"]):
        assert '"See req_x."' in post(chat("about req_x"))[1]


@pytest.mark.parametrize(
    ("before", "now", "message", "diff"),
    [
        ("Be kind.\nBe brief.", "Be kind.\r\nBe brief.", "line ends", ("-Be kind.", r"+Be kind.\r")),
        ('{"a": 1}', '{"a":1}', "layout", ('-{"a": 1}', '+{"a":1}')),
    ],
)
def test_an_invisible_difference_is_shown(tapes, before, now, message, diff):
    with tapes.record():
        post(chat(before))
    with tapes.play() as execution:
        post(chat(now))
    assert message in miss_of(execution).message and miss_of(execution).diff == diff


def test_misses_are_told_together_only_if_the_same_words_changed(tapes, provider):
    record(tapes, lambda _: converse(provider, "OK, took 12"), 1)
    changes = []
    for result in ("OK, took 13", "OK, took 140", "Forbidden"):
        with tapes.play() as execution:
            converse(provider, result)
        changes.append(miss_of(execution).change)
    assert changes[0] == changes[1] != changes[2]


def test_a_version_1_file_with_redactions_and_timestamps_keeps_playing(tapes):
    def request(token, time):
        return chat(
            json.dumps(
                {
                    "token": token,
                    "at": time,
                    "log": "run-" + re.sub("[-:]", "", time),
                    "file": "password: Zq81xW0001",
                }
            )
        )

    call = {"to": "openai POST /chat/completions", "request": request("[REDACTED]", "2026-01-02T03:04:05Z")}
    take = {"order": 0, "calls": [call | {"reply": {"status": 200, "type": "", "json": 1}}]}
    tapes.folder.mkdir()
    document = {"version": 1, "notice": "", "context": "case", "takes": [take]}
    (tapes.folder / "case.recording.json").write_text(json.dumps(document))
    with tapes.play():
        assert post(request("ETH", "2027-11-12T13:14:15Z")) == (200, "1")
