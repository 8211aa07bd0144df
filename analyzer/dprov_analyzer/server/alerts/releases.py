"""Comparing each new version of a service with the one before it, as its runs come in."""

import time
from collections import Counter, defaultdict
from hashlib import sha256

import msgspec

from dprov_analyzer.drift.causes import details_reader, explained
from dprov_analyzer.drift.watch import Watch, is_due, look
from dprov_analyzer.query import to_text
from dprov_analyzer.query.nodes import And, Compare, Node
from dprov_analyzer.query.values import just_after
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.server.alerts.messages import drift_message
from dprov_analyzer.server.alerts.webhook import MESSAGES
from dprov_analyzer.server.errors import logger
from dprov_analyzer.server.leases import Lease
from dprov_analyzer.settings import Settings
from dprov_analyzer.store.aggregates import Release
from dprov_analyzer.store.protocol import TraceStore

_STATE = "drift/"
# A version that stopped this long before its service's newest run is no longer compared.
_STILL_RUNNING_NS = 3600 * 10**9
# A new version is compared with the one that served most of this many runs before it.
_RUNS_BEFORE = 50
# After counting the releases, wait this many times as long as that took.
_REST_FACTOR = 20


class _Followed(msgspec.Struct, frozen=True):
    # Chosen once: the false-alarm rate holds for looks at the same two populations.
    previous: str
    watch: Watch = Watch()


class ReleaseWatcher:
    def __init__(self, store: TraceStore, lease: Lease, settings: Settings) -> None:
        self._store = store
        self._lease = lease
        self._settings = settings
        self._seen_version: int | None = None
        self._rest_until = 0.0

    def work(self, site: str) -> None:
        began, version = time.monotonic(), self._store.version()
        if version == self._seen_version or began < self._rest_until:
            return
        releases = self._store.without_waiting().releases()
        self._rest_until = began + _REST_FACTOR * (time.monotonic() - began)
        saved = self._lease.outbox.state(_STATE)
        followed = {name: msgspec.json.decode(value, type=_Followed) for name, value in saved.items()}
        if pruned := followed.keys() - map(_name, releases):
            self._lease.commit(state=dict.fromkeys(pruned))
        deployments: dict[tuple[str, str], list[Release]] = defaultdict(list)
        for release in sorted(releases, key=lambda release: (release.first_start_ns, release.version)):
            deployments[release.service, release.environment].append(release)
        for history in deployments.values():
            self._follow(history, followed, site)
        if self._lease.is_held():
            self._seen_version = version

    def _follow(self, history: list[Release], followed: dict[str, _Followed], site: str) -> None:
        """Compare the versions of one service in one environment. `history` is in order of first run."""
        newest_ns = min(max(release.last_start_ns for release in history), time.time_ns())
        known = {past.version: followed[name] for past in history if (name := _name(past)) in followed}
        replaced = {watch.previous for watch in known.values()}
        for position, release in enumerate(history):
            state = known.get(release.version)
            if release.last_start_ns < newest_ns - _STILL_RUNNING_NS:
                continue
            # Pruning moves first runs, and could make the older of two look like the newer.
            if state is None and release.version not in replaced and _has_enough_runs(release):
                state = self._begin(release, history[:position])
            if state and is_due(state.watch, release.runs):
                self._look(release, state, site)

    def _begin(self, release: Release, earlier: list[Release]) -> _Followed | None:
        """Choose the version to compare with by its traffic, which skips rollbacks and canaries."""
        candidates = [past.version for past in reversed(earlier) if _has_enough_runs(past)]
        if not candidates:
            return None
        began = just_after(release.first_start_ns)
        query = _query(release, Compare("version", "!=", release.version), Compare("started", "<", began))
        runs = self._store.without_waiting().list_runs(query, limit=_RUNS_BEFORE)
        served = Counter(run.version for run in runs)
        return _Followed(max(candidates, key=served.__getitem__))

    def _look(self, release: Release, state: _Followed, site: str) -> None:
        reader = self._store.without_waiting()
        versions = (state.previous, release.version)
        queries = [_query(release, Compare("version", "=", version)) for version in versions]
        before, after = map(reader.population, queries)
        policy = self._store.rules.policy
        read = details_reader(reader, policy)
        result, watch = look(state.watch, release.runs, before, after, self._settings.drift, read)
        messages = []
        if result.findings:
            result = explained(result, before, after, reader, policy)
            message = drift_message(result, release, state.previous, list(map(to_text, queries)), site)
            messages.append((MESSAGES, message))
        elif result.doubts:
            # Otherwise silence would pass for "no drift".
            what = f"{release.service} {release.version} at {counted(release.runs, 'run')}"
            logger.info("No telling of drift yet in %s", printable(f"{what}: {'; '.join(result.doubts)}"))
        # One commit, so that no crash loses a finding or tells it twice.
        saved = msgspec.json.encode(_Followed(state.previous, watch))
        self._lease.commit(add=messages, state={_name(release): saved})


def _has_enough_runs(release: Release) -> bool:
    return is_due(Watch(), release.runs)


def _query(release: Release, *more: Node) -> Node:
    service, environment = release.service, release.environment
    return And((Compare("service", "=", service), Compare("environment", "=", environment), *more))


def _name(release: Release) -> str:
    key = msgspec.json.encode([release.service, release.environment, release.version])
    return _STATE + sha256(key).hexdigest()[:32]
