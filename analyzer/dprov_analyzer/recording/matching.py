"""Find the recorded call that answers a request, and put this run's values into its reply."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Final

from dprov_analyzer.recording.calls import Reply, Request
from dprov_analyzer.recording.library import Library, RecordedCall, Template, TrieNode
from dprov_analyzer.recording.parts import Part, as_text, parts_of
from dprov_analyzer.recording.redaction import Vault
from dprov_analyzer.recording.replies import rewritten
from dprov_analyzer.recording.routes import is_model_call
from dprov_analyzer.recording.templates import Bindings, Hole, Pattern, accepts
from dprov_analyzer.recording.tokens import ANY_TOKEN, REDACTION, lead_word
from dprov_analyzer.recording.volatile import MIN_DISTINCT_CHARS, is_id_word
from dprov_otel.privacy import REDACTED, Privacy
from dprov_otel.sharing import is_payload

# Of many equal requests that wait their turn, this many are looked at for the one on the right branch.
_LOOK_AHEAD: Final = 64
_UUID: Final = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_NUMBER_WITHIN: Final = re.compile(r"([A-Za-z]+[_-]|)(\d+(?:\.\d+)?)([a-z]*)")


class SentPart:
    """A part of a live request. Each is prepared once, however often the history repeats it."""

    def __init__(self, texts: Sequence[str]) -> None:
        # As it was sent, and as each version of the format would redact it.
        self.texts = tuple(dict.fromkeys(texts))
        self._matches: dict[Pattern, list[str] | None] = {}

    def match(self, pattern: Pattern) -> list[str] | None:
        if pattern not in self._matches:
            results = (pattern.match(text) for text in reversed(self.texts))
            self._matches[pattern] = next((values for values in results if values is not None), None)
        return self._matches[pattern]


class Player:
    """Serves one execution. The nth execution of a context gets its nth take, in a cycle."""

    def __init__(self, library: Library, context: str | None, number: int) -> None:
        self.library, self._context, self._number = library, context, number
        self.served: set[tuple[str, int, int]] = set()
        self._bindings: dict[tuple[str, int], Bindings] = {}
        self._parts: dict[tuple[str, int], SentPart] = {}
        self._vaults: list[Vault] = []
        self._candidates: dict[tuple[TrieNode, ...], list[RecordedCall]] = {}

    def use_policy(self, policy: Privacy, known: set[str]) -> None:
        """Redact requests as the recording's were: by this policy, and without these credentials."""
        if not self._vaults or self._vaults[0].policy != policy:
            self._parts.clear()
            self._vaults = [Vault(policy)]
            if self.library.has_version_1:
                self._vaults.append(Vault(policy, by_name=True, numbers=self._vaults[0].numbers))
        for vault in self._vaults:
            vault.known |= known

    def take_of(self, context: str) -> int:
        return self._number % len(self.library.recordings[context].takes)

    def bindings_of(self, recorded: RecordedCall) -> Bindings:
        return self._bindings.setdefault((recorded.context, recorded.take), Bindings())

    def unused(self, context: str) -> int:
        """Count the calls that are left of the take that was followed furthest."""
        takes = enumerate(self.library.recordings[context].takes)
        return min(
            sum((context, number, place) not in self.served for place in range(len(take.calls)))
            for number, take in takes
        )

    def prepared(self, request: Request) -> list[SentPart]:
        """Prepare the request's parts. Equal parts of an execution must be one object, which stays alive."""
        parts, is_protocol = parts_of(request), is_model_call(request)
        for part in parts:
            if (part.field, id(part.value)) not in self._parts:
                values = [part.value, *(vault.conceal_part(part, is_protocol) for vault in self._vaults)]
                texts = [as_text(part.field, self.library.normalised(value)) for value in values]
                self._parts[part.field, id(part.value)] = SentPart(texts)
        return [self._parts[part.field, id(part.value)] for part in parts]

    def conceal(self, part: Part, request: Request) -> Any:
        """Redact the part's value, so that it may be shown."""
        return self._vaults[0].conceal_part(part, is_model_call(request))

    def answer(self, request: Request) -> Reply | None:
        parts, now = self.prepared(request), datetime.now(UTC)
        if not (best := self._best_match(request, parts, now)):
            return None
        recorded, bindings = best
        if self._is_used_up(recorded, parts, now):
            return None
        self.served.add(recorded.key)
        self._bindings[recorded.context, recorded.take] = bindings
        return _Substitution(bindings, recorded.ambiguous, self._vaults[0]).apply(recorded.call.reply)

    def _best_match(
        self, request: Request, parts: Sequence[SentPart], now: datetime
    ) -> tuple[RecordedCall, Bindings] | None:
        """Choose among the unserved calls that match: an identical one, else the one that comes next."""
        best: tuple[RecordedCall, Bindings] | None = None
        least, looked_at = (True, True), 0
        for recorded in self._candidates_for(parts):
            # Another take will do only where the execution's own has no such request.
            if best and self._remoteness(recorded) != self._remoteness(best[0]):
                break
            if recorded.key in self.served or (bindings := self._bind(recorded, parts, now)) is None:
                continue
            previous = recorded.context, recorded.take, recorded.place - 1
            distance = recorded.call.request != request, recorded.place > 0 and previous not in self.served
            if not best or distance < least:
                best, least = (recorded, bindings), distance
            looked_at += 1
            # First requests are served in their order, whatever their volatile values happen to be.
            if best[0].place == 0 or not any(distance) or looked_at == _LOOK_AHEAD:
                break
        return best

    def _remoteness(self, recorded: RecordedCall) -> tuple[bool, bool]:
        """Whether the call is of another context, as after a rename, and whether of another take."""
        is_foreign = self._context is not None and recorded.context != self._context
        return is_foreign, recorded.take != self.take_of(recorded.context)

    def _is_used_up(self, chosen: RecordedCall, parts: Sequence[SentPart], now: datetime) -> bool:
        """Whether a nearer take had this request, and it has been made more often than there."""
        remoteness = self._remoteness(chosen)
        return any(remoteness) and any(
            self._remoteness(recorded) < remoteness and self._bind(recorded, parts, now) is not None
            for recorded in self._candidates_for(parts)
        )

    def _candidates_for(self, parts: Sequence[SentPart]) -> list[RecordedCall]:
        """List the calls whose literal text is that of the request, in the order in which to try them."""
        nodes = [self.library.root]
        for part in parts:
            nodes = [child for node in nodes for child in _children(node, part)]
        key = tuple(nodes)
        if key not in self._candidates:
            own = [call for node in nodes for call in node.calls.get(self._context or "", ())]
            calls = own or [call for node in nodes for listed in node.calls.values() for call in listed]
            self._candidates[key] = sorted(
                calls, key=lambda call: (self._remoteness(call), call.take, call.order, call.place)
            )
        return self._candidates[key]

    def _bind(self, recorded: RecordedCall, parts: Sequence[SentPart], now: datetime) -> Bindings | None:
        """Return the take's bindings with this request's added, or None if the request does not match."""
        bindings = self.bindings_of(recorded).copy()
        pairs = zip(recorded.templates, parts, strict=True)
        is_match = all(fits(template, part, bindings, recorded.time, now) for template, part in pairs)
        return bindings if is_match else None


def _children(node: TrieNode, part: SentPart) -> Iterator[TrieNode]:
    yield from (node.by_text[text] for text in part.texts if text in node.by_text)
    alike = dict(pair for text in part.texts for pair in node.patterns_like(text))
    yield from (child for pattern, child in alike.items() if part.match(pattern) is not None)


def fits(
    template: Template, part: SentPart, bindings: Bindings, then: datetime | None, now: datetime
) -> bool:
    """Whether the part equals the recorded one but for what may differ. Adds what differs to `bindings`."""
    values = part.match(template.pattern)
    if values is None:
        return False
    pairs = sorted(zip(template.holes, values, strict=True), key=lambda pair: pair[0].kind == "echo")
    for hole, value in pairs:
        if not accepts(hole, value, bindings, then, now):
            return False
        for old, new in _corresponding(hole, value):
            bindings.add(hole._replace(old=old), new)
    return True


def _corresponding(hole: Hole, value: str) -> Iterator[tuple[str, str]]:
    """Yield the pairs of old and new value that a reply may repeat: the whole, or a piece of it."""
    if hole.kind == "secret":
        if hole.old != REDACTED:
            yield hole.old, value
        return
    if hole.kind == "mask":
        old, new = ([match[0] for match in ANY_TOKEN.finditer(text[1:-1])] for text in (hole.old, value))
        if len(old) == len(new):
            yield from zip(old, new, strict=True)
        return
    yield hole.old, value
    if hole.old != value and hole.kind in ("fresh", "opaque"):
        yield from zip(_UUID.findall(hole.old), _UUID.findall(value), strict=False)
        # A model writes `132 ms` for `132ms`, and `ticket 4711` for `T-4711`.
        before, after = _NUMBER_WITHIN.fullmatch(hole.old), _NUMBER_WITHIN.fullmatch(value)
        if before and after and before.group(1, 3) == after.group(1, 3):
            yield before[2], after[2]


class _Substitution:
    """Puts this run's values into a reply that repeats the recorded ones, or a tool would get a stale id."""

    def __init__(self, bindings: Bindings, ambiguous: frozenset[str], vault: Vault) -> None:
        self._new = {old: new[-1] for old, new in bindings.values.items() if old not in ambiguous}
        self._leads, self._vault = bindings.leads, vault

    def apply(self, reply: Reply) -> Reply:
        return rewritten(reply, self._text, self._data)

    def _data(self, value: Any, name: str = "", in_payload: bool = False) -> Any:
        if isinstance(value, dict):
            return {
                key: self._data(item, key, in_payload or is_payload(name, value))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._data(item, name, in_payload) for item in value]
        if isinstance(value, str):
            return self._text(value, name)
        if in_payload and type(value) in (int, float) and (new := self._replacement(str(value), name)):
            return json.loads(new) if new.replace(".", "", 1).isdigit() and new[0] != "0" else new
        return value

    def _text(self, text: str, name: str = "") -> str:
        if "[REDACTED " not in text and not any(old in text for old in self._new):
            return text
        is_json = text.lstrip()[:1] in ("{", "[") and not REDACTION.match(text)

        def replaced(match: re.Match[str]) -> str:
            if match.lastgroup == "secret":
                return self._vault.reveal(self._new.get(match[0], REDACTED), is_json)
            new = self._replacement(match[0], lead_word(text, match.start()) or name)
            return new or _UUID.sub(lambda uuid: self._new.get(uuid[0], uuid[0]), match[0])

        return ANY_TOKEN.sub(replaced, text)

    def _replacement(self, old: str, lead: str) -> str | None:
        if old not in self._new or len(old) >= MIN_DISTINCT_CHARS:
            return self._new.get(old)
        own_lead = self._leads[old]
        return self._new[old] if lead == own_lead or (is_id_word(lead) and is_id_word(own_lead)) else None
