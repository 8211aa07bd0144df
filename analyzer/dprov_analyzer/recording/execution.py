"""The calls of one execution: each is played back, refused or passed on, and noted."""

import json
import threading
import time
from collections.abc import Collection, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any, Final, Literal
from urllib.parse import parse_qsl

from msgspec import structs

from dprov_analyzer.errors import ServerError
from dprov_analyzer.recording.calls import (
    Reply,
    Request,
    history_of,
    is_key_parameter,
    parse_body,
    request_line,
)
from dprov_analyzer.recording.matching import Player
from dprov_analyzer.recording.misses import describe_miss
from dprov_analyzer.recording.parts import as_text, parts_of
from dprov_analyzer.recording.provider_state import PlayedResponses, Uploads, for_client
from dprov_analyzer.recording.proxy import Incoming, Outgoing, refusal
from dprov_analyzer.recording.replies import is_lasting, is_stream, whole_reply
from dprov_analyzer.recording.routes import PLACEHOLDER_KEY, is_model_call
from dprov_analyzer.recording.upstream import LiveReply, Upstream
from dprov_analyzer.runs.playback import Miss
from dprov_otel.credentials import credentials_in_environment
from dprov_otel.privacy import Privacy, combined, redactor
from dprov_otel.wording import masked

# How long a reply may go on after its client has gone.
_LAST_PIECES_SECONDS: Final = 5.0


@dataclass(eq=False)
class RawExchange:
    """A request as it was sent, and its reply. Neither is redacted."""

    request: Request
    time_ns: int
    is_of_a_model: bool
    outcome: Literal["played", "live", "refused"] = "live"
    is_miss: bool = False
    # None while it is on its way, and for one that is not to be kept.
    reply: Reply | None = None
    # Why a live call has no reply to keep. Empty for a redirect.
    failure: str = "the agent did not wait for the provider's reply"
    # The client left before the reply's end.
    is_abandoned: bool = False


class Execution:
    """The model calls of one execution. `context` is None for a command that runs several cases."""

    def __init__(
        self,
        context: str | None,
        player: Player | None,
        upstream: Upstream,
        goes_live: bool,
        credentials: Collection[str] = (),
    ) -> None:
        self.context, self.player = context, player
        # The keys of the environment, and those that requests have shown.
        self.credentials = set(credentials)
        # Why a call could not be forwarded, if the user has to settle that.
        self.doubt = ""
        # The final answer of each context's last run.
        self.answers: dict[str, Any] = {}
        self._upstream, self._goes_live = upstream, goes_live
        self._policies: list[Privacy] = []
        self._exchanges: list[RawExchange] = []
        self._values: dict[str, Any] = {}
        self._last_body: dict[str, Any] = {}
        self._responses, self._uploads = PlayedResponses(), Uploads()
        self._has_gone_live = False
        self._in_flight = 0
        self._changed = threading.Condition()

    @property
    def was_refused(self) -> bool:
        return any(exchange.outcome == "refused" for exchange in self._exchanges)

    @property
    def policy(self) -> Privacy:
        """Everything that this process, or one of the agent's, has asked to hide."""
        return combined(*self._policies, redactor().policy)

    def add_policy(self, policy: Privacy) -> None:
        if policy not in self._policies:
            self._policies.append(policy)

    def exchanges(self) -> list[RawExchange]:
        with self._changed:
            self._changed.wait_for(lambda: not self._in_flight, _LAST_PIECES_SECONDS)
            return self._exchanges[:]

    def first_miss(self, exchanges: Sequence[RawExchange] | None = None, context: str = "") -> Miss | None:
        """Describe the first refused miss, else the first miss, among these exchanges or among all."""
        exchanges = self.exchanges() if exchanges is None else exchanges
        misses = [exchange for exchange in exchanges if exchange.is_miss]
        if not (misses and self.player):
            return None
        first = next((exchange for exchange in misses if exchange.outcome == "refused"), misses[0])
        self.player.use_policy(self.policy, self.credentials)
        miss = describe_miss(first.request, self.player, self.context or context)
        if self.policy.hash_only:
            miss = structs.replace(miss, diff=(), change="")
        return structs.replace(miss, time_ns=first.time_ns, is_refused=first.outcome == "refused")

    def answer(self, incoming: Incoming) -> Outgoing:
        now, route = time.time_ns(), incoming.route
        line = request_line(
            route.service, incoming.method, route.recorded_path(incoming.path), incoming.query
        )
        try:
            body = parse_body(incoming.body, incoming.header("content-type"))
            with self._changed:
                request = Request(line, self._shared(body))
                exchange = RawExchange(request, now, is_model_call(request))
                # Under pytest, a fixture may take its policy back before the recording is written.
                self.add_policy(redactor().policy)
                self.credentials |= _credentials_of(incoming)
                playing = None if self._has_gone_live else self.player
                if playing:
                    playing.use_policy(self.policy, self.credentials)
                    exchange.reply = playing.answer(request)
                self._exchanges.append(exchange)
        except RecursionError:
            return refusal(400, "the request is nested too deeply")
        if exchange.reply:
            exchange.outcome = "played"
            self._responses.note(request.body, exchange.reply)
            self._uploads.note_played(incoming, exchange.reply)
            return _played(exchange.reply, incoming)
        exchange.is_miss = playing is not None
        if why := self._why_not_live(incoming, exchange):
            exchange.outcome = "refused"
            return refusal(400, why)
        # Where the calls of several test cases mingle, those of the others are still to be played.
        self._has_gone_live = self.context is not None
        return self._live(incoming, exchange)

    def _shared(self, body: dict[str, Any]) -> dict[str, Any]:
        """Reuse the values of earlier requests, so that a growing history is kept and redacted only once."""

        def shared(value: Any, earlier: Any) -> Any:
            # Comparing is many times quicker than encoding.
            return earlier if value == earlier else self._values.setdefault(json.dumps(value), value)

        def shared_field(field: str, value: Any) -> Any:
            if not (history := history_of(field, value)):
                return self._values.setdefault(json.dumps(value), value)
            earlier = history_of(field, self._last_body.get(field)) or ()
            return list(map(shared, history, chain(earlier, repeat(None))))

        self._last_body = {field: shared_field(field, value) for field, value in body.items()}
        return self._last_body

    def _why_not_live(self, incoming: Incoming, exchange: RawExchange) -> str:
        route = incoming.route
        missed = f"no recording has this request ({route.service} {incoming.method})"
        if exchange.is_miss and not self._goes_live:
            return missed
        if doubt := route.doubt or _azure_doubt(incoming):
            self.doubt = doubt
            return doubt
        # A provider wants a real key. A server of the user's own may not.
        if exchange.is_miss and (not route.upstream or (route.is_default and _has_placeholder(incoming))):
            return f"{missed}, and there is no key or address with which to go live"
        return "" if route.upstream else f"{route.variable} is not set, so this call cannot be made live"

    def _live(self, incoming: Incoming, exchange: RawExchange) -> Outgoing:
        try:
            reply = self._send(incoming, exchange.request.body)
        except ServerError as error:
            exchange.failure = str(error)
            return refusal(502, str(error))
        if exchange.is_miss and reply.status in (401, 403) and _has_placeholder(incoming):
            exchange.outcome = "refused"
        if not is_lasting(reply.status, exchange.is_of_a_model):
            exchange.failure = f"the provider answered {reply.status}" if reply.status >= 400 else ""
            return Outgoing(*reply)
        content_type = next((value for name, value in reply.headers if name.lower() == "content-type"), "")
        with self._changed:
            kept_headers = self._uploads.to_record(incoming, reply.headers)
        is_too_late = incoming.has_hung_up()

        def noted(pieces: Iterable[bytes]) -> Generator[bytes, None, None]:
            seen = []
            self._count(1)
            try:
                for piece in pieces:
                    exchange.is_abandoned |= bool(piece.strip()) and incoming.has_hung_up()
                    seen.append(piece)
                    yield piece
                if not is_too_late:
                    exchange.failure = "the provider's reply broke off"
                    whole = whole_reply(reply.status, content_type, seen)
                    exchange.reply = whole and structs.replace(whole, headers=kept_headers)
            except ConnectionError:
                exchange.failure = "the provider's reply broke off"
                raise
            except RecursionError:
                exchange.failure = "the provider's reply is nested too deeply"
            finally:
                self._count(-1)

        passed_on = [(name, value) for name, value in reply.headers if name.lower() not in kept_headers]
        return Outgoing(reply.status, passed_on + for_client(kept_headers, incoming), noted(reply.pieces))

    def _send(self, incoming: Incoming, body: dict[str, Any]) -> LiveReply:
        """Send a request upstream, with whatever it needs that was only played back."""
        if start := self._uploads.played_start(incoming):
            begun = self._upstream.send(start, {})
            self._uploads.to_record(start, begun.headers, incoming.path)
            for _ in begun.pieces:
                pass
        if (whole := self._responses.spelled_out(body)) is not body:
            incoming = replace(incoming, body=json.dumps(whole).encode())
        return self._upstream.send(incoming, whole, self._uploads.url_of(incoming))

    def _count(self, change: int) -> None:
        with self._changed:
            self._in_flight += change
            self._changed.notify_all()


def recordable(exchanges: Sequence[RawExchange]) -> tuple[list[RawExchange], str]:
    """Return the exchanges to record, and the first failure that no retry made good.

    An attempt that failed, or that the client gave up on, is left out if the same request then succeeded.
    """
    if all(exchange.reply and not exchange.is_abandoned for exchange in exchanges):
        return list(exchanges), ""
    kept, failure, answered = [], "", set()
    texts: dict[int, str] = {}
    for exchange in reversed(exchanges):
        parts = parts_of(exchange.request)
        for part in parts:
            if id(part.value) not in texts:
                texts[id(part.value)] = masked("", as_text("", part.value))
        request = tuple(texts[id(part.value)] for part in parts)
        if exchange.reply and not exchange.is_abandoned:
            answered.add(request)
        elif request in answered:
            continue
        if exchange.reply:
            kept.append(exchange)
        elif exchange.outcome == "live":
            failure = exchange.failure or failure
    return kept[::-1], failure


def _played(reply: Reply, incoming: Incoming) -> Outgoing:
    pieces = reply.pieces()
    body = (piece for piece in pieces) if is_stream(reply.type) else b"".join(pieces)
    headers = [("Content-Type", reply.type)] if reply.type else []
    return Outgoing(reply.status, headers + for_client(reply.headers, incoming), body)


def _credentials_of(incoming: Incoming) -> set[str]:
    """Find the keys that a request is sent with. The agent may have read them from a file."""
    headers = {name: value.removeprefix("Bearer ") for name, value in incoming.headers}
    parameters = {
        f"{name}_api_key": value for name, value in parse_qsl(incoming.query) if is_key_parameter(name, value)
    }
    return credentials_in_environment(headers | parameters)


def _azure_doubt(incoming: Incoming) -> str:
    """Explain a call of an Azure client to OpenAI's route. JavaScript's client prefers OPENAI_BASE_URL."""
    is_azure = incoming.header("api-key") or "api-version=" in incoming.query
    if is_azure and incoming.route.is_default and incoming.route.service == "openai":
        return "an Azure client called the address meant for OpenAI. Export AZURE_OPENAI_ENDPOINT"
    return ""


def _has_placeholder(incoming: Incoming) -> bool:
    """Whether the request has the placeholder key, whose refusal is no fault of the agent."""
    return any(
        PLACEHOLDER_KEY in text for text in (incoming.query, *(value for _, value in incoming.headers))
    )
