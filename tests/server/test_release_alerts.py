import json
from datetime import timedelta
from itertools import count, repeat
from time import time
from urllib.parse import parse_qs, urlsplit

import pytest

from dprov_analyzer.server.alerts import releases
from dprov_analyzer.server.alerts.releases import ReleaseWatcher
from dprov_analyzer.server.alerts.webhook import MESSAGES
from dprov_analyzer.server.leases import Lease
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.opening import open_store
from tests.server.hooks import receiving, send
from tests.servers import get, serve_process
from tests.spans import START_NS, agent, spans_of, tool

USUAL, CHANGED = "search verify", "search"


class Production:
    """Runs arrive a second apart. Each look is by a new watcher, as after a restart."""

    def __init__(self, store=None):
        self.store, self.seconds = store, count()

    def runs(self, version, steps=USUAL, number=60, environment="prod", service="support"):
        about = {
            "service.name": service,
            "service.version": version,
            "deployment.environment.name": environment,
        }
        root = agent("a", *map(tool, steps.split()))
        starts = [START_NS + next(self.seconds) * 10**9 for _ in range(number)]
        return [spans_of(root, context="refunds", resource=about, start_ns=start) for start in starts]

    def serve(self, *arguments, **options):
        self.store.add_spans([span for run in self.runs(*arguments, **options) for span in run])

    def wait(self, seconds):
        self.seconds = count(next(self.seconds) + seconds)

    def look(self):
        """The new messages, as `(previous, version)`."""
        self.store.settle(0)
        lease = Lease(self.store.outbox, "drift")
        assert lease.is_held()
        ReleaseWatcher(self.store, lease, Settings()).work("")
        rows = self.store.outbox.waiting(MESSAGES, 100)
        lease.commit(remove=[row.key for row in rows])
        lease.release()
        self.messages = [json.loads(row.body) for row in rows]
        return [(each["previous_version"], each["version"]) for each in self.messages]


@pytest.fixture
def production(tmp_path):
    with open_store(tmp_path / "runs.db") as store:
        yield Production(store)


def test_drift_is_told_once_when_the_new_version_has_enough_runs(production):
    production.serve("1.9")
    production.serve("1.10", CHANGED, 10)
    assert production.look() == []
    production.serve("1.10", CHANGED, 50)
    assert production.look() == [("1.9", "1.10")]
    assert ("removed", "verify") in [
        (each["kind"], each["step"]) for each in production.messages[0]["findings"]
    ]
    production.serve("1.10", CHANGED)
    assert production.look() == []


def test_a_version_that_behaves_alike_is_not_told_until_it_differs(production):
    production.serve("1")
    production.serve("2")
    assert production.look() == []
    production.serve("2", CHANGED)
    assert production.look() == [("1", "2")]


def test_a_version_whose_runs_die_is_told(production):
    production.serve("1")
    production.store.add_spans([span for run in production.runs("2") for span in run if span.parent_id])
    assert production.look() == [("1", "2")]
    assert production.messages[0]["detail"] == "incomplete"


def test_a_look_that_cannot_tell_says_so_in_the_log(production, caplog):
    caplog.set_level("INFO")
    production.serve("1")
    # They all start at once, and may still be under way.
    production.seconds = repeat(next(production.seconds))
    production.store.add_spans([span for run in production.runs("2") for span in run if span.parent_id])
    assert production.look() == []
    assert "No telling of drift yet in support 2 at 60 runs" in caplog.text


def test_a_rollback_is_no_news_and_the_next_version_is_compared_with_what_ran(production):
    production.serve("1")
    production.serve("2", CHANGED)
    assert production.look() == [("1", "2")]
    production.serve("1")
    assert production.look() == []
    production.serve("3", "search verify refund")
    assert production.look() == [("1", "3")]


def test_canaries_are_each_compared_with_the_stable_version(production):
    production.serve("stable")
    for canaries in (["a"], ["a", "b"]):
        for _ in range(8):
            production.serve("stable", number=10)
            for canary in canaries:
                production.serve(canary, CHANGED, 4)
    assert production.look() == [("stable", "a"), ("stable", "b")]


def test_a_version_with_few_runs_is_passed_over(production):
    production.serve("1")
    production.serve("2", number=29)
    production.serve("3", CHANGED)
    assert production.look() == [("1", "3")]


def test_services_and_environments_are_not_compared_with_each_other(production):
    production.serve("1")
    production.serve("2", CHANGED, environment="staging")
    production.serve("3", CHANGED, service="billing")
    assert production.look() == []
    production.serve("2", CHANGED)
    assert production.look() == [("1", "2")]
    assert production.messages[0]["after"] == 0


def test_of_imported_history_only_the_last_change_is_told(production):
    for version, steps in enumerate([USUAL, CHANGED, USUAL, CHANGED]):
        production.serve(str(version), steps)
        production.wait(24 * 3600)
    assert production.look() == [("2", "3")]


def test_pruning_neither_turns_a_comparison_around_nor_leaves_state_behind(production):
    production.serve("1")
    production.wait(3000)
    production.serve("2", CHANGED)
    production.serve("1")
    assert production.look() == [("1", "2")]
    production.store.prune(older_than=timedelta(seconds=time() - START_NS / 1e9 - 1500))
    assert (production.store.count_runs(), production.look()) == (120, [])
    production.store.prune(older_than=timedelta(seconds=1))
    production.look()
    assert production.store.outbox.state(releases._STATE) == {}


def test_a_server_posts_drift_with_a_link_to_both_populations(tmp_path):
    production, version = Production(), 'v"2 <!here>'
    with (
        receiving() as hook,
        serve_process(tmp_path / "runs.db", "--grpc", "off", "--webhook", hook.url) as server,
    ):
        send(server, *production.runs("1"))
        send(server, *production.runs(version, CHANGED, 70))
        message = hook.await_messages(seconds=90)
        link = urlsplit(message["link"])
        queries = parse_qs(link.query)
        replies = [
            get(server, "/api/v1/runs", params={"query": queries[side]}) for side in ("before", "after")
        ]
    assert (link.path, [reply.json()["total"] for reply in replies]) == ("/drift", [60, 70])
    assert (message["event"], message["version"], message["service"]) == ("drift", version, "support")
    assert "verify" in message["text"] and "<!here>" not in message["text"]


def test_a_changed_argument_is_told(production):
    for version, amount in (("1", 25), ("2", 2500)):
        root, about = agent("a", tool("refund", {"amount": amount})), {"service.version": version}
        starts = [START_NS + next(production.seconds) * 10**9 for _ in range(40)]
        production.store.add_spans(
            [span for at in starts for span in spans_of(root, resource=about, start_ns=at)]
        )
    assert production.look() == [("1", "2")]
    assert (production.messages[0]["kind"], production.messages[0]["detail"]) == ("changed", "amount")
