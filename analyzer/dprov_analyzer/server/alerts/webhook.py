"""`--webhook`: gather anomalies into a digest, and post it at a limited rate.

A message is stored whole before it is sent, so a repeat has the same id and content.
"""

import time
from functools import partial

import msgspec

from dprov_analyzer.server.alerts.delivery import Delivery
from dprov_analyzer.server.alerts.digest import Digest
from dprov_analyzer.server.alerts.messages import anomaly_message
from dprov_analyzer.server.leases import Lease
from dprov_analyzer.store.http_client import HttpClient, refusal_of
from dprov_analyzer.store.outbox import Anomaly

MESSAGES = "webhook"
ANOMALIES = "webhook-anomalies"
_DIGEST = "webhook-digest"
# Anomalies seldom come alone, so the first waits a moment for the rest.
_GATHER_SECONDS = 1.0
# Between the messages of one storm. A quiet spell of twice the current gap ends it.
_GAPS_SECONDS = (5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0)
_ROWS_PER_COMMIT = 2000
_MAX_WAITING = 1000
_TIMEOUT_SECONDS = 10
# Some receivers answer 400 for a fault of their own.
_TRIES_IF_REJECTED = 3


class Webhook:
    def __init__(self, lease: Lease, url: str) -> None:
        self._lease = lease
        self._client = HttpClient(url, {}, _TIMEOUT_SECONDS, secret_name="the webhook")
        self.delivery = Delivery(
            lease,
            MESSAGES,
            build_request=lambda bodies: partial(self._post, *bodies),
            rows_per_request=1,
            max_waiting=_MAX_WAITING,
            tries_if_rejected=_TRIES_IF_REJECTED,
        )
        self._pace = Pace()

    def work(self, site: str, *, hurry: bool = False) -> None:
        """Gather new anomalies, and send at most one message, since Slack takes one a second."""
        digest = self._gather()
        is_due = self._pace.is_due(time.monotonic(), has_news=digest.count > 0)
        # While an earlier message is undelivered, new anomalies stay in the digest.
        if (is_due or (hurry and digest.count)) and not self.delivery.waiting():
            self._lease.commit(add=[(MESSAGES, anomaly_message(digest, site))], state={_DIGEST: None})
            self._pace.note_message(time.monotonic())
        self.delivery.send_next()

    def _gather(self) -> Digest:
        outbox = self._lease.outbox
        digest = msgspec.json.decode(outbox.state(_DIGEST).get(_DIGEST, b"{}"), type=Digest)
        while rows := outbox.waiting(ANOMALIES, _ROWS_PER_COMMIT):
            digest.add(msgspec.json.decode(row.body, type=Anomaly) for row in rows)
            keys = [row.key for row in rows]
            if not self._lease.commit(remove=keys, state={_DIGEST: msgspec.json.encode(digest)}):
                return Digest()
            if len(rows) < _ROWS_PER_COMMIT:
                break
        return digest

    def _post(self, body: bytes) -> None:
        reply = self._client.post("", body, "application/json", retry=False)
        if reply.status >= 300:
            # Its body may repeat the address.
            raise refusal_of(reply, f"the webhook answered with HTTP {reply.status}")


class Pace:
    """Spaces messages further apart while anomalies keep coming."""

    def __init__(self) -> None:
        self._messages = 0
        self._last_message = 0.0
        self._news_since: float | None = None

    def is_due(self, now: float, *, has_news: bool) -> bool:
        gap = _GAPS_SECONDS[min(self._messages, len(_GAPS_SECONDS)) - 1] if self._messages else 0.0
        if not has_news:
            self._news_since = None
            if now >= self._last_message + 2 * gap:
                self._messages = 0
            return False
        if self._news_since is None:
            self._news_since = now
        return now >= max(self._news_since + _GATHER_SECONDS, self._last_message + gap)

    def note_message(self, now: float) -> None:
        self._messages += 1
        self._last_message, self._news_since = now, None
