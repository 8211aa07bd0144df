import base64
import json
import logging
import re
import socket
import subprocess
import threading
import time
from contextlib import closing
from datetime import timedelta
from email.utils import formatdate

import pytest

from dprov_analyzer.compare.findings import Finding, Severity
from dprov_analyzer.errors import ServerError, SettingsError, StoreUnavailableError
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.rules.parse import parse_rule
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.server import Server, ServerOptions
from dprov_analyzer.server.alerts import delivery, webhook
from dprov_analyzer.server.alerts.digest import Digest
from dprov_analyzer.server.alerts.messages import anomaly_message, literal
from dprov_analyzer.server.leases import Lease
from dprov_analyzer.store.http_client import HttpClient
from dprov_analyzer.store.memory import InMemoryTraceStore
from dprov_analyzer.store.opening import open_store
from dprov_analyzer.store.outbox import Anomaly
from tests.server.hooks import KEY, bad_run, metric, receiving, send
from tests.server.test_publish import events_in
from tests.servers import eventually, get, mock_service, running, serve_process

pytestmark = pytest.mark.usefixtures("quick_alerts")


def alerting(hook, store=None, **options):
    return running(store, grpc=None, webhook=hook.url, **options)


def test_an_anomaly_is_posted_once_with_its_fields_and_a_link_that_opens():
    run = bad_run(context="refunds", resource={"service.version": "1.5", "dprov.run.id": "run 1/a"})
    with receiving() as hook, alerting(hook) as server:
        send(server, run)
        message = hook.await_messages()
        assert "verify" in get(server, message["link"].removeprefix(server.http_url)).text
        send(server, run)
        [finding] = server.store.get_anomalies()
    assert hook.taken == [message] and hook.requests[0].headers["content-type"] == "application/json"
    expected = {"kind": finding.kind, "rule": finding.rule, "step": "verify", "run_id": finding.run_id}
    expected |= {"context": "refunds", "service": "service", "version": "1.5", "count": 1}
    for fields in (message, *message["findings"]):
        assert {name: fields[name] for name in expected} == expected
    assert finding.message in message["text"] and f"<{message['link']}|" in message["text"]
    assert not message.keys() & {"type", "channel", "username", "priority", "props", "attachments", "blocks"}


def test_links_go_to_the_public_address_and_the_server_answers_to_it():
    with receiving() as hook, alerting(hook, public_url="https://runs.example.test/dprov/") as server:
        [run_id] = send(server, bad_run())
        assert hook.await_messages()["link"] == f"https://runs.example.test/dprov/run?id={run_id}"
        assert get(server, "/", headers={"host": "runs.example.test"}).status_code == 200


def test_a_storm_makes_few_messages_and_counts_every_anomaly(monkeypatch):
    monkeypatch.setattr(webhook, "_GAPS_SECONDS", (600,))
    with receiving() as hook:
        with alerting(hook) as server:
            sent = send(server, bad_run())
            hook.await_messages()
            for _ in range(10):
                sent += send(server, *(bad_run(step) for step in ["verify"] * 20 + ["refund"] * 10))
        # What waits for the end of the gap goes out when the server stops.
        _, rest = hook.taken
    assert [(each["step"], each["count"]) for each in rest["findings"]] == [("verify", 200), ("refund", 100)]
    assert sorted(hook.runs) == sorted(sent)


def test_the_gaps_grow_in_a_storm_and_a_quiet_spell_ends_it(monkeypatch):
    monkeypatch.undo()
    pace, times = webhook.Pace(), []
    for now in range(5000):
        if pace.is_due(now, has_news=now < 1000 or now in (4900, 4901)):
            pace.note_message(now)
            times.append(now)
    assert times == [1, 6, 16, 36, 66, 126, 246, 546, 846, 4901]


def anomaly(step, severity=Severity.LOW, number=0, text="is wrong"):
    run_id = f"{number:032x}"
    finding = Finding("rule", severity, step, f"{step} {text}", run_id=run_id, rule=step)
    return Anomaly(finding, RunSummary(id=run_id, trace_id=run_id, service=step, version=step))


def test_a_message_stays_small_and_leads_with_the_gravest():
    digest = Digest()
    digest.add(anomaly(f"step{number % 500}", number=number, text="x" * 9000) for number in range(5000))
    digest.add([anomaly("grave", Severity.HIGH)])
    body = anomaly_message(digest, "https://runs.example.test")
    message = json.loads(body)
    assert (message["step"], message["count"], len(message["findings"])) == ("grave", 5001, 100)
    assert len(message["text"]) < 4000 and len(body) < 200_000
    assert message["text"].endswith("and 4,930 more")


@pytest.mark.parametrize(
    "name",
    [
        "<!channel> <@U024BE7LH> <#C024BE7LR> @here @all",
        "<https://other.example.test|click> [click](https://other.example.test) www.example.test",
        "` *bold* ``` _x_ ~y~ :tada:",
        "a\n# heading\r\n> quote\u2028&lt;!here&gt;\\",
    ],
)
def test_names_stay_text(name):
    digest = Digest()
    digest.add([anomaly(name)])
    message = json.loads(anomaly_message(digest, ""))
    assert message["step"] == name and message["link"] is None
    assert re.sub("`[^`\n]+`", "X", message["text"]) == "dprov found an anomaly.\n• X (low, rule X, in X)."
    assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)|@\w|://|\]\(|\w\.[a-z]{2}", message["text"])


def test_plain_names_are_left_alone():
    assert literal("look_up-order 1.5.0 検索") == "`look_up-order 1.5.0 検索`"


@pytest.mark.parametrize("status", [500, 429, 404, 401, 307])
def test_a_message_is_repeated_unchanged_until_it_is_taken_and_the_url_is_not_logged(status, caplog):
    caplog.set_level(logging.DEBUG)
    with receiving(status) as hook, mock_service() as elsewhere, alerting(hook) as server:
        hook.headers = {"location": f"{elsewhere.url}/{KEY}"}
        sent = send(server, bad_run())
        eventually(lambda: len(hook.requests) > 4)
        sent += send(server, bad_run(), bad_run())
        eventually(lambda: metric(server, 'dprov_anomalies_found_total{rule="ignored_error"}') == 3)
        assert metric(server, 'dprov_alerts_waiting{receiver="webhook"}') == 1
        hook.status = 200
        hook.await_messages(2)
        assert KEY not in get(server, "/metrics").text + repr(server.options)
    assert hook.runs == sent and len(hook.taken) == 2 and not elsewhere.requests
    assert len({request.body for request in hook.requests}) == 2
    assert caplog.text.count("will be tried again") == 1 and KEY not in caplog.text


def test_a_message_that_is_rejected_does_not_hold_up_the_next(caplog):
    with receiving(400) as hook, alerting(hook) as server:
        send(server, bad_run())
        eventually(lambda: metric(server, 'dprov_alerts_dropped_total{receiver="webhook"}'))
        hook.status = 200
        later = send(server, bad_run())
        hook.await_messages()
    assert (hook.runs, len(hook.requests)) == (later, 4)
    assert "Dropped 1 alert: the webhook answered with HTTP 400" in caplog.text


def queued(url, *bodies):
    lease = Lease(InMemoryTraceStore().outbox, "webhook")
    lease.renew()
    lease.commit(add=[(webhook.MESSAGES, body) for body in bodies])
    return lease, webhook.Webhook(lease, url).delivery


@pytest.mark.parametrize(("asked", "seconds"), [("40", 40), ("86400", 55), (None, 40), ("soon", 0)])
def test_retry_after_is_kept_for_less_than_a_minute(asked, seconds, monkeypatch):
    with receiving(429) as hook:
        _, sender = queued(hook.url, b"{}")
        hook.headers = {"retry-after": asked or formatdate(time.time() + 40, usegmt=True)}
        for now, requests in ((0, 1), (max(seconds - 20, 0), 1), (seconds + 1, 2)):
            monkeypatch.setattr(delivery, "monotonic", lambda now=now: now)
            sender.send_next()
            assert len(hook.requests) == requests


def test_a_receiver_that_hangs_is_left_and_tried_again(monkeypatch):
    monkeypatch.setattr(delivery, "_DEADLINE_SECONDS", 0.05)
    let_go = threading.Event()
    with mock_service(lambda _: (let_go.wait(60) and 200, {}, b"")) as service:
        _, sender = queued(service.url, b"{}")
        assert not sender.send_next() and sender.waiting() == 1
        monkeypatch.setattr(delivery, "_DEADLINE_SECONDS", 60)
        let_go.set()
        eventually(sender.send_next)
    assert sender.waiting() == 0


def test_the_oldest_messages_give_way(monkeypatch):
    monkeypatch.setattr(webhook, "_MAX_WAITING", 3)
    with receiving() as hook:
        _, sender = queued(hook.url, *(b"%d" % number for number in range(5)))
        while sender.send_next():
            pass
    assert (hook.taken, sender.counts["dropped"]) == ([2, 3, 4], 2)


def test_a_full_disk_does_not_repeat_what_was_delivered(monkeypatch):
    def full(*_, **__):
        raise StoreUnavailableError("the disk is full")

    with receiving() as hook:
        lease, sender = queued(hook.url, b"1")
        monkeypatch.setattr(lease.outbox, "commit", full)
        for _ in range(3):
            with pytest.raises(StoreUnavailableError):
                sender.send_next()
    assert hook.taken == [1]


def test_the_url_is_used_as_given():
    with mock_service() as service:
        url = service.url.replace("//", "//bot:p%40ss@") + "/a@b/?key=1&sig=%2F"
        queued(url, b"{}")[1].send_next()
    [request] = service.requests
    assert request.path == "/a@b/?key=1&sig=%2F"
    assert request.headers["authorization"] == f"Basic {base64.b64encode(b'bot:p@ss').decode()}"


@pytest.mark.parametrize(
    "start",
    ["hooks.example.test/", "ftp://a.test/", "http://a.test:x/", "http://a.test/ ", "http://a..test/"],
)
def test_a_wrong_url_is_refused_without_showing_it(start):
    with pytest.raises(SettingsError, match="the webhook is not a URL") as raised:
        Server(InMemoryTraceStore(), ServerOptions(webhook=start + KEY))
    assert KEY not in str(raised.value)


def test_an_unreachable_url_is_not_shown():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = HttpClient(
            f"http://127.0.0.1:{unheard.getsockname()[1]}/{KEY}", {}, 5, secret_name="the hook"
        )
        with pytest.raises(ServerError, match=r"^cannot reach the hook: [\w ]+$"):
            client.post("", b"", "application/json")


def test_several_analyzers_send_each_alert_once_and_one_prunes(tmp_path, monkeypatch):
    pruners = set()
    with (
        receiving() as hook,
        mock_service() as backend,
        open_store(tmp_path / "runs.db") as one,
        open_store(tmp_path / "runs.db") as other,
    ):
        for store in (one, other):
            prune = store.prune
            monkeypatch.setattr(store, "prune", lambda prune=prune, **how: pruners.add(prune) or prune(**how))
        options = {"publish": backend.url, "retain_bytes": 10**9, "ui": False}
        with alerting(hook, one, **options) as first, alerting(hook, other, **options) as second:
            sent = [run for server in (first, second) * 10 for run in send(server, bad_run())]
            eventually(lambda: len(hook.runs) >= len(sent) <= len(events_in(backend.requests)))
    assert sorted(hook.runs) == sorted(sent) == sorted(event[0] for event in events_in(backend.requests))
    assert len(pruners) == 1


def test_an_alert_outlasts_its_run():
    statuses = [500]
    with (
        mock_service(lambda _: (statuses[-1], {}, b"")) as backend,
        running(grpc=None, ui=False, publish=backend.url) as server,
    ):
        [trace_id] = send(server, bad_run())
        eventually(lambda: backend.requests)
        server.store.prune(older_than=timedelta(seconds=1))
        eventually(lambda: events_in(backend.requests)[-1][:2] == (trace_id, ""))
        statuses.append(200)
        eventually(lambda: metric(server, 'dprov_alerts_sent_total{receiver="publish"}'))


def test_counters_name_their_rule_and_outlast_pruning():
    rule = parse_rule({"type": "tool_drop", "required_step": "pay", "name": 'a "b"\\\nc'}, "rule")
    series = r'dprov_anomalies_found_total{rule="a \"b\"\\\nc"}'
    with closing(InMemoryTraceStore(rules=RuleSet((rule,)))) as store, running(store, grpc=None) as server:
        assert metric(server, series) == 0
        send(server, bad_run(), bad_run())
        eventually(lambda: metric(server, series) == 2)
        store.prune(older_than=timedelta(seconds=1))
        assert (metric(server, "dprov_anomalies"), metric(server, series)) == (0, 2)


def test_alerts_survive_an_outage_and_kill_9(tmp_path):
    statuses = [503]
    with receiving(503) as hook, mock_service(lambda _: (statuses[-1], {}, b"")) as backend:
        arguments = (tmp_path / "runs.db", "--grpc", "off", "--publish", backend.url)
        options = {"env": {"DPROV_WEBHOOK": hook.url}, "stderr": subprocess.PIPE}
        with serve_process(*arguments, **options) as server:
            sent = send(server, bad_run())
            eventually(lambda: hook.requests and backend.requests, 60)
            # One is in a message that was refused, and one has only been acknowledged.
            sent += send(server, bad_run())
            server.process.kill()
            said = "".join(server.process.communicate())
        hook.status, refused = 200, len(backend.requests)
        statuses.append(200)
        with serve_process(*arguments, **options):
            eventually(lambda: len(hook.runs) == len(events_in(backend.requests[refused:])) == 2, 90)
    assert hook.runs == sent == [event[0] for event in events_in(backend.requests[refused:])]
    assert hook.taken[0] == json.loads(hook.requests[0].body)
    assert KEY not in said and not any(
        KEY.encode() in file.read_bytes() for file in tmp_path.glob("runs.db*")
    )
