"""Keep credentials and private values out of a recording, in a way that playback can undo.

A redacted value leaves no digest. If a reply repeats it, it leaves a number, as in `[REDACTED 1]`. Playback
then puts in whatever this run's request had in that place.
"""

import json
from collections.abc import Collection, Sequence
from typing import Any, Final
from urllib.parse import parse_qsl, quote_plus

from msgspec.structs import replace

from dprov_analyzer.recording.calls import RAW_BODY, Call, Reply, Request, Take, history_of
from dprov_analyzer.recording.parts import Part
from dprov_analyzer.recording.replies import rewritten
from dprov_analyzer.recording.routes import is_model_call
from dprov_analyzer.recording.templates import is_secret_word
from dprov_analyzer.recording.tokens import REDACTION
from dprov_otel.privacy import REDACTED, Privacy, Redactor
from dprov_otel.sharing import DataRedactor

# A policy with the key `name` means people's names. Without those of tools, a reply could not be played.
_PROTOCOL_FIELDS: Final = frozenset(
    {
        *(
            "id",
            "name",
            "type",
            "role",
            "model",
            "index",
            "status",
            "object",
            "created",
            "description",
            "url",
        ),
        *("content", "text", "message", "messages", "input", "output", "arguments", "function", "data"),
    }
)


class Vault:
    """Replaces the values that a policy hides by numbered redactions, and remembers them.

    Args:
        by_name: Also redact harmless values under names such as `token`, as version 1 did.
        numbers: The numbers given so far, to share with another vault.
    """

    def __init__(
        self, policy: Privacy, *, by_name: bool = False, numbers: dict[str, int] | None = None
    ) -> None:
        self.policy = policy
        # Once a field has shown that a value is secret, it is redacted in prose too.
        self.known: set[str] = set()
        self.numbers = {} if numbers is None else numbers
        # The values whose redactions show their number. None for all.
        self.numbered: Collection[str] | None = None
        # The values that have been redacted since this was last cleared.
        self.hidden: set[str] = set()
        self._plain = Redactor(policy, precise=not by_name)
        self._redactor = Redactor(policy, precise=not by_name, known=self.known)

    def _stand_in(self, value: str) -> str:
        if REDACTION.fullmatch(value):
            return value
        self.hidden.add(value)
        if value not in self.numbers:
            self.numbers[value] = len(self.numbers) + 1
            if is_secret_word(value) and self._plain.redact(value) == value:
                self.known.add(value)
        is_numbered = self.numbered is None or value in self.numbered
        return f"[REDACTED {self.numbers[value]}]" if is_numbered else REDACTED

    def reveal(self, redaction: str, in_json: bool) -> str:
        """Return the value that a redaction of this vault stands for. Other text is returned as it is."""
        values = (value for value, number in self.numbers.items() if redaction == f"[REDACTED {number}]")
        value = next(values, redaction)
        # A value that was found inside JSON text still has its escapes.
        return json.dumps(value)[1:-1] if in_json and "\\" not in value else value

    def conceal_text(self, text: str) -> str:
        return self._redactor.redact(text, self._stand_in)

    def conceal_data(self, value: Any, is_protocol: bool = True) -> Any:
        kept_fields = _PROTOCOL_FIELDS if is_protocol else ()
        return DataRedactor(self._redactor, self._stand_in, kept_fields).redact(value)

    def conceal_part(self, part: Part, is_protocol: bool = True) -> Any:
        if not part.field:
            return self._conceal_line(part.value)
        if part.place is not None or part.field == RAW_BODY:
            return self.conceal_data(part.value, is_protocol)
        (value,) = self.conceal_data({part.field: part.value}, is_protocol).values()
        return value

    def _conceal_line(self, line: str) -> str:
        start, _, query = line.partition("?")
        pairs = [
            (name, self.conceal_text(value))
            for name, value in parse_qsl(query, keep_blank_values=True)
            if not self._redactor.hides(name)
        ]
        encoded = "&".join(f"{quote_plus(name, ':')}={_encoded(value)}" for name, value in pairs)
        return f"{self.conceal_text(start)}?{encoded}" if pairs else self.conceal_text(start)


def _encoded(value: str) -> str:
    return value if REDACTION.search(value) else quote_plus(value, ":")


def redacted_take(take: Take, policy: Privacy, known: Collection[str]) -> Take:
    """Redact a take. A secret that a later call shows is redacted in earlier ones too."""
    calls, vault = take.calls, Vault(policy)
    vault.known.update(known)
    requests = _redacted_requests(calls, vault)
    asked, vault.hidden = vault.hidden, set()
    replies = _redacted_replies(calls, vault)
    if vault.numbers:
        # Only now are all the secrets known, and which of them need a number.
        vault.numbered = [value for value in vault.numbers if value in asked and value in vault.hidden]
        vault.numbers.update({value: number for number, value in enumerate(vault.numbered, 1)})
        requests = _redacted_requests(calls, vault)
        replies = _redacted_replies(calls, vault)
    vault.numbered = ()
    answer = vault.conceal_data(take.answer, is_protocol=False)
    return replace(take, calls=list(map(Call, requests, replies)), answer=answer)


def _redacted_requests(calls: Sequence[Call], vault: Vault) -> list[Request]:
    done: dict[tuple[str, int], Any] = {}

    def concealed(part: Part, request: Request) -> Any:
        key = part.field, id(part.value)
        if key not in done:
            done[key] = vault.conceal_part(part, is_model_call(request))
        return done[key]

    def redacted(request: Request) -> Request:
        body = {
            field: [concealed(Part(field, *item), request) for item in enumerate(history)]
            if (history := history_of(field, value))
            else concealed(Part(field, None, value), request)
            for field, value in request.body.items()
        }
        return Request(concealed(Part("", None, request.line), request), body)

    return [redacted(call.request) for call in calls]


def _redacted_replies(calls: Sequence[Call], vault: Vault) -> list[Reply]:
    def redacted(call: Call) -> Reply:
        protocol = is_model_call(call.request)
        return rewritten(call.reply, vault.conceal_text, lambda value: vault.conceal_data(value, protocol))

    return list(map(redacted, calls))
