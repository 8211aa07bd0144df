"""What a whole session does with its model calls: which are played back, and which are kept."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Final

import msgspec

from dprov_analyzer.errors import SettingsError
from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.recording.address_files import dotenv_values
from dprov_analyzer.recording.attribution import attribute, marks_of, model_calls
from dprov_analyzer.recording.calls import Call, Take
from dprov_analyzer.recording.execution import Execution, recordable
from dprov_analyzer.recording.files import path_of, read_recordings, write_recording
from dprov_analyzer.recording.library import Library
from dprov_analyzer.recording.matching import Player
from dprov_analyzer.recording.proxy import Incoming, Outgoing, Proxy, refusal
from dprov_analyzer.recording.redaction import redacted_take
from dprov_analyzer.recording.routes import Route, placeholder_keys, routes
from dprov_analyzer.recording.upstream import Upstream
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.playback import MARK
from dprov_analyzer.settings import RecordingSettings
from dprov_otel.credentials import credentials_in_environment
from dprov_otel.privacy import POLICY_URL_VARIABLE, Privacy, from_json, redactor

_HASH_ONLY: Final = "A recording holds prompts and replies, which the hash-only policy forbids."
# Where `set_privacy` in the agent's process reports its policy.
_POLICY_ROUTE: Final = Route(POLICY_URL_VARIABLE, "privacy", "")


class Traffic:
    def __init__(
        self,
        ambient: Mapping[str, str],
        settings: RecordingSettings,
        *,
        playback: Path | None = None,
        record: Path | None = None,
        goes_live: bool = False,
    ) -> None:
        """`goes_live` passes a miss on, where it would otherwise be refused."""
        self._folder, self._goes_live = record and record.absolute(), goes_live
        if record:
            _check_can_record(record)
        self._library = Library(read_recordings(playback), settings.masks) if playback else None
        recorded = self._library.services if self._library else set()
        self._routes = routes(ambient, settings.variables, recorded)
        self._keys = placeholder_keys(ambient, recorded, goes_live)
        in_files = {name: found.value for name, found in dotenv_values().items()}
        self._credentials = credentials_in_environment(in_files)
        self._credentials |= credentials_in_environment({**ambient, **self._keys})
        self._upstream, self._lock = Upstream(ambient), threading.Lock()
        self._is_live = False
        self._is_keeping = record is not None
        self._executions = Counter[str | None]()
        self._takes: dict[str, list[Take]] = {}
        # The contexts in which a call failed. Their old recordings stay.
        self._failed: set[str] = set()
        self._used: set[str] = set()

    def close(self) -> None:
        self._upstream.close()

    @contextmanager
    def live(self, *, keep: bool = False) -> Iterator[None]:
        """Play nothing back within this block. With `keep`, its calls become the new recordings."""
        before = self._is_live, self._is_keeping
        self._is_live, self._is_keeping = True, keep
        if keep:
            self._takes.clear()
            self._failed.clear()
        try:
            yield
        finally:
            self._is_live, self._is_keeping = before

    def serve(self, current: Callable[[], Execution]) -> tuple[Proxy, dict[str, str]]:
        """Start a proxy for whichever execution is current. Returns it, and the variables that lead to it."""
        # A process that the agent started, such as a server, may outlive one test.
        stated: list[Privacy] = []

        def answer(incoming: Incoming) -> Outgoing:
            is_policy = incoming.route is _POLICY_ROUTE
            # The policy of this process is read where it is used.
            if is_policy and incoming.query != str(os.getpid()):
                try:
                    stated.append(from_json(incoming.body))
                except ValueError as error:
                    return refusal(400, str(error))
            execution = current()
            for policy in stated:
                execution.add_policy(policy)
            return Outgoing(204, [], b"") if is_policy else execution.answer(incoming)

        proxy = Proxy([*self._routes, _POLICY_ROUTE], answer)
        return proxy, self._keys | proxy.variables()

    @contextmanager
    def execution(self, context: str | None) -> Iterator[tuple[Execution, dict[str, str]]]:
        """Begin an execution with a proxy of its own, so that no other's calls are taken for its."""
        execution = self.begin(context)
        proxy, variables = self.serve(lambda: execution)
        with closing(proxy):
            yield execution, variables
        if execution.doubt:
            raise SettingsError(execution.doubt)

    def begin(self, context: str | None) -> Execution:
        player = None
        if self._library and not self._is_live:
            with self._lock:
                player = Player(self._library, context, self._executions[context])
                self._executions[context] += 1
        return Execution(context, player, self._upstream, self._goes_live, self._credentials)

    def marked(self, execution: Execution, spans: Sequence[Span], runs: Sequence[Run]) -> list[Span]:
        """Add to each span the mark of its run, which says where its model calls were answered."""
        marks = marks_of(execution, runs)
        execution.answers |= _answers(execution, runs)
        texts = {
            (span.trace_id, span.span_id): mark.text()
            for run, mark in zip(runs, marks, strict=True)
            for span in run.spans
        }
        groups: dict[str, list[Span]] = {}
        for span in spans:
            groups.setdefault(texts.get((span.trace_id, span.span_id), ""), []).append(span)
        with self._lock:
            self._used.update(run.context for run in runs)
            self._used.update(key[0] for key in (execution.player.served if execution.player else ()))
        return [
            span
            for text, group in groups.items()
            for span in (with_names(group, {MARK: text}) if text else group)
        ]

    def keep(self, execution: Execution, runs: Sequence[Run]) -> str:
        """Note its calls for `save`, under its own context or else those of its runs.

        Returns why they cannot be kept, if a call failed: the agent then ran without its model.
        """
        if not self._is_keeping:
            return ""
        exchanges, policy = execution.exchanges(), execution.policy
        if policy.hash_only and exchanges:
            raise SettingsError(_HASH_ONLY)
        by_context = {} if execution.context is None else {execution.context: exchanges}
        if execution.context is None:
            for run, own in zip(runs, attribute(exchanges, runs), strict=True):
                by_context.setdefault(run.context, []).extend(own)
        places = {exchange: place for place, exchange in enumerate(exchanges)}
        # A recording with no calls is right only if the agent made none.
        is_bypassed = not exchanges and any(map(model_calls, runs))
        answers, first_failure = execution.answers | _answers(execution, runs), ""
        for context, own in by_context.items():
            kept, failure = recordable(sorted(own, key=places.__getitem__))
            first_failure = first_failure or failure
            calls = [Call(exchange.request, exchange.reply) for exchange in kept if exchange.reply]
            began = datetime.fromtimestamp(kept[0].time_ns // 10**9 if kept else int(time.time()), UTC)
            credentials = execution.credentials if policy.secrets else ()
            take = Take(calls, places[kept[0]] if kept else 0, began, answers.get(context))
            take = redacted_take(take, policy, credentials)
            with self._lock:
                self._takes.setdefault(context, []).append(take)
                if failure or is_bypassed:
                    self._failed.add(context)
        return first_failure

    def failure(self, execution: Execution) -> str:
        """Say why `keep` would refuse the calls so far, if it would."""
        return recordable(execution.exchanges())[1] if self._is_keeping else ""

    def save(self, contexts: Collection[str] | None = None) -> dict[Path, int]:
        """Write what was kept of these contexts, or of all, and forget the rest. Counts each file's calls."""
        takes, failed, written = self._takes, self._failed, {}
        self._takes, self._failed = {}, set()
        for context, own in takes.items():
            count = sum(len(take.calls) for take in own)
            is_wanted = (contexts is None or context in contexts) and context not in failed
            if self._folder and is_wanted and (count or path_of(self._folder, context).exists()):
                written[write_recording(self._folder, context, own)] = count
        return written

    def unused(self) -> dict[str, Path]:
        """List the recordings whose context has not run, and of which nothing was played."""
        recordings = self._library.recordings if self._library else {}
        used = self._used | self._executions.keys()
        return {context: recording.path for context, recording in recordings.items() if context not in used}


def _answers(execution: Execution, runs: Sequence[Run]) -> dict[str, Any]:
    """Find the answer of each context. One that made several unrelated runs has none."""
    own: dict[str, list[Any]] = {}
    for run in conversations(runs):
        own.setdefault(execution.context or run.context, []).append(run.answer)
    return {
        context: msgspec.to_builtins(found[0], enc_hook=str)
        for context, found in own.items()
        if len(found) == 1
    }


def _check_can_record(folder: Path) -> None:
    if redactor().hash_only:
        raise SettingsError(_HASH_ONLY)
    if not next(path for path in (folder, *folder.absolute().parents) if path.exists()).is_dir():
        raise SettingsError(f"{folder} cannot be a folder of recordings: a file is in the way")
