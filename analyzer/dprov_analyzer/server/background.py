"""The work between requests: analysing what arrived, retention, and alerts."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from dprov_analyzer.errors import DprovError
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.server import leases
from dprov_analyzer.server.alerts import publishing, webhook
from dprov_analyzer.server.alerts.delivery import Delivery
from dprov_analyzer.server.errors import logger
from dprov_analyzer.server.leases import Lease
from dprov_analyzer.server.options import ServerOptions
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.protocol import TraceStore

_SETTLE_EVERY_SECONDS = 1.0
# A job that is woken still waits this long after its last start, so that its work comes in batches.
_MIN_PAUSE_SECONDS = 0.25
_PRUNE_EVERY_SECONDS = 30.0
_SEND_EVERY_SECONDS = 1.0
_LOOK_EVERY_SECONDS = 3.0


@dataclass
class _Job:
    purpose: str
    work: Callable[[], None]
    every_seconds: float
    # For a job that only one of a store's analyzers should do.
    lease: Lease | None = None
    # Whether it is done once more when the server stops, so that the last alerts go out.
    runs_at_stop: bool = False
    # Setting it brings the next start forward.
    wake: threading.Event | None = None
    last_error: str | None = None

    def attempt(self) -> None:
        """Do the work once, if this analyzer holds the lease. An error that repeats is logged once."""
        try:
            if self.lease is None or self.lease.is_held():
                self.work()
            self.last_error = None
        except Exception as error:
            if self.last_error != str(error):
                unforeseen = not isinstance(error, DprovError)
                logger.warning("Could not %s: %s", self.purpose, printable(str(error)), exc_info=unforeseen)
            self.last_error = str(error)


class BackgroundTasks:
    """Repeats the server's jobs, each in its own thread so that a slow one holds up no other."""

    def __init__(self, store: TraceStore, options: ServerOptions, settings: Settings) -> None:
        self._store = store
        self._options = options
        self._stopping = threading.Event()
        self.spans_arrived = threading.Event()
        self._threads: list[threading.Thread] = []
        self._site = ""
        # The queues of the outbox that new anomalies go to.
        self._queues: list[str] = []
        analyse = _Job("analyse new spans", self._settle, _SETTLE_EVERY_SECONDS, wake=self.spans_arrived)
        self._jobs = [analyse]
        # Since this analyzer started. Each anomaly is counted by one of a store's analyzers.
        self.anomalies_by_rule: Counter[str] = Counter()
        self.deliveries: list[Delivery] = []
        if options.retain_age is not None or options.retain_bytes is not None:
            lease = Lease(store.outbox, "prune")
            self._jobs.append(_Job("prune the store", self._prune, _PRUNE_EVERY_SECONDS, lease))
        if options.publish:
            self._add_publishing(options.publish)
        if options.webhook is not None:
            self._add_webhook(options.webhook, settings)
        analyse.runs_at_stop = bool(self._queues)
        self._leases = [job.lease for job in self._jobs if job.lease]
        if self._leases:
            self._jobs.append(_Job("renew leases", self._renew, leases.RENEW_EVERY_SECONDS))

    def _add_publishing(self, endpoint: str) -> None:
        lease = Lease(self._store.outbox, "publish")
        delivery = publishing.event_delivery(lease, self._store, endpoint)

        def send() -> None:
            while delivery.send_next() and not self._stopping.is_set():
                pass

        self._queues.append(publishing.QUEUE)
        self.deliveries.append(delivery)
        self._jobs.append(_Job("publish anomalies", send, _SEND_EVERY_SECONDS, lease, runs_at_stop=True))

    def _add_webhook(self, url: str, settings: Settings) -> None:
        # It loads the statistics, which other servers do without.
        from dprov_analyzer.server.alerts.releases import ReleaseWatcher

        sending, looking = Lease(self._store.outbox, "webhook"), Lease(self._store.outbox, "drift")
        hook, watcher = webhook.Webhook(sending, url), ReleaseWatcher(self._store, looking, settings)

        def send() -> None:
            hook.work(self._site, hurry=self._stopping.is_set())

        self._queues.append(webhook.ANOMALIES)
        self.deliveries.append(hook.delivery)
        self._jobs.append(_Job("send alerts", send, _SEND_EVERY_SECONDS, sending, runs_at_stop=True))
        self._jobs.append(
            _Job("look for drift", lambda: watcher.work(self._site), _LOOK_EVERY_SECONDS, looking)
        )

    def start(self, site: str) -> None:
        """Start the jobs. `site` is the address of the UI, which alerts link to."""
        self._site = site
        for job in self._jobs:
            thread = threading.Thread(target=self._repeat, args=[job], daemon=True)
            thread.start()
            self._threads.append(thread)

    def stop(self) -> None:
        if not self._threads:
            return
        self._stopping.set()
        self.spans_arrived.set()
        for thread in self._threads:
            thread.join()
        for job in self._jobs:
            if job.runs_at_stop:
                job.attempt()
        for lease in self._leases:
            lease.release()

    def _repeat(self, job: _Job) -> None:
        while True:
            began = time.monotonic()
            job.attempt()
            if job.wake is None:
                self._stopping.wait(job.every_seconds)
            elif not self._stopping.wait(began + _MIN_PAUSE_SECONDS - time.monotonic()):
                job.wake.wait(began + job.every_seconds - time.monotonic())
                job.wake.clear()
            if self._stopping.is_set():
                return

    def _renew(self) -> None:
        for lease in self._leases:
            lease.renew()

    def _settle(self) -> None:
        # For the last alerts, no trace is left waiting for more spans.
        quiet_seconds = 0.0 if self._queues and self._stopping.is_set() else 1.0
        anomalies = self._store.settle(quiet_seconds, queues=self._queues)
        self.anomalies_by_rule.update(finding.rule or finding.kind for finding in anomalies)

    def _prune(self) -> None:
        pruned = self._store.prune(older_than=self._options.retain_age, max_bytes=self._options.retain_bytes)
        if pruned.runs:
            logger.info("Pruned %s", counted(pruned.runs, "run"))
