"""What a run was told, and whether that supports the numbers, identifiers and addresses in its answer."""

import re
from collections.abc import Iterator, Sequence
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from functools import cached_property
from typing import Any, Final

from dprov_analyzer.features.answers.form import user_text
from dprov_analyzer.features.answers.mentions import MONEY, Mention, Sort, moments_in
from dprov_analyzer.features.prose import (
    EMAIL,
    NUMBER_OR_IDENTIFIER,
    identifier_key,
    number_readings,
    plain_text,
    plain_typography,
)
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_otel.dialects.values import as_text, structured
from dprov_otel.dialects.withheld import has_gaps, is_withheld, texts_in

_ADDRESS: Final = re.compile(rf"https?://[^\s<>\"'`*()\[\]]*[\w/]|{EMAIL}", re.ASCII)
_SOURCE_ROLES: Final = ("tool", "retrieval", "rerank")
# Up to this, a number may be the model's own count of something.
_LARGEST_COUNT: Final = 12
_NAME_CHARS: Final = range(2, 40)
_MAX_DIGITS: Final = 20


class Sources:
    """What a run was told. That is the question and what tools returned, in plain typography."""

    def __init__(self, run: Run) -> None:
        self._run, self.question = run, user_text(run)
        self._steps = [step for step in run.steps if step.role in _SOURCE_ROLES]

    @cached_property
    def results(self) -> str:
        return "\n".join(
            plain_text(value) for step in self._steps for value in (step.result, step.error) if value
        )

    @property
    def quotable(self) -> str:
        """The texts in which a report can look up a fact of which a baseline has only the digest."""
        arguments = (plain_text(step.arguments) for step in self._steps if step.arguments)
        return "\n".join([self.question, *arguments, self.results])

    def names_in(self, answer: str) -> set[str]:
        """Find the words that a tool returned as a whole value, such as a city, and the answer repeats."""
        values = {
            plain_typography(text).lower()
            for step in self._steps
            for text in texts_in(structured(step.result))
            if len(text) in _NAME_CHARS
        }
        lower = answer.lower()
        return {value for value in values if value.isalpha() and value in lower}

    def unsupported(self, answer: str, mentions: Sequence[Mention]) -> list[str] | None:
        """List what the answer states without a source. Return None if a source is missing, hashed or cut."""
        claims = [mention for mention in mentions if _needs_source(mention)]
        addresses = _ADDRESS.findall(answer)
        moments = {(unit, key): written for unit, key, written in moments_in(answer)}
        known_units = set()
        for text in self._texts() if claims or addresses or moments else ():
            if text is None:
                return None
            source = _Source(text)
            addresses = [address for address in addresses if not source.has_address(address)]
            claims = [mention for mention in claims if not source.supports(mention)]
            for unit, key, _ in moments_in(text) if moments else ():
                known_units.add(unit)
                moments.pop((unit, key), None)
            if not (claims or addresses or moments):
                break
        outside = [mention.text for mention in claims if not any(mention.text in url for url in addresses)]
        # A weekday may be worked out from a date, so it counts only where the sources name another.
        outside += [written for (unit, _), written in moments.items() if unit in known_units]
        return list(dict.fromkeys([*addresses, *outside]))

    def _texts(self) -> Iterator[str | None]:
        """Yield the sources, the quickest to read first, and None for one that is not all there."""
        yield f"{self.question}\n{self.results}"
        models = [step for step in self._run.steps if step.role == "llm"]
        results = (step.result for step in self._steps if not (step.failed or step.pending))
        if not (models and self._run.complete) or any(map(_is_partial, (self._run.input, *results))):
            yield None
        calls = ModelCalls(self._run.steps, self._run.spans)
        seen: set[str] = set()
        for model in models:
            exchange = calls.exchange(model)
            # What the model said before its first call here is a history that it was given.
            told = [message for message in exchange.sent if message.role != "assistant" or model is models[0]]
            parts = [message.text for message in told] + [as_text(exchange.tools or "")]
            parts += [as_text(result) for message in told for result in message.results]
            yield plain_typography("\n".join(part for part in parts if part not in seen))
            seen.update(parts)
            if not (exchange.has_request and all(message.is_legible for message in told)) or has_gaps(parts):
                yield None


class _Source:
    def __init__(self, text: str) -> None:
        self._text = text.lower()
        # Its numbers, by how many digits they are rounded to.
        self._rounded: dict[int, set[Decimal]] = {}

    def has_address(self, address: str) -> bool:
        return address.lower().split("://")[-1].removeprefix("www.").rstrip("/") in self._text

    def supports(self, mention: Mention) -> bool:
        if mention.text.lower() in self._tokens:
            return True
        if mention.sort is Sort.IDENTIFIER:
            return mention.key in self._joined
        numbers = (abs(Decimal(reading)) for reading in mention.readings if reading[-1:].isdigit())
        return any(map(self._has_number, numbers))

    @cached_property
    def _tokens(self) -> set[str]:
        return set(re.findall(r"[a-z\d]+", self._text))

    @cached_property
    def _joined(self) -> str:
        return identifier_key(self._text).replace(" ", "")

    @cached_property
    def _numbers(self) -> set[Decimal]:
        written = {(match["number"], match["group"]) for match in NUMBER_OR_IDENTIFIER.finditer(self._text)}
        texts = {reading for number, group in written if number for reading in number_readings(number, group)}
        texts.update(re.findall(r"\d+(?:\.\d+)?", self._text))
        return {Decimal(text) for text in texts if len(text) <= _MAX_DIGITS}

    def _has_number(self, number: Decimal) -> bool:
        """Whether the sources have the number, also rounded or in cents, percent, thousands or millions."""
        digits = len(number.normalize().as_tuple().digits)
        if digits not in self._rounded:
            contexts = [Context(max(2, digits), rounding) for rounding in (ROUND_HALF_UP, ROUND_DOWN)]
            self._rounded[digits] = {context.plus(known) for context in contexts for known in self._numbers}
        return any(number.scaleb(shift) in self._rounded[digits] for shift in (0, 2, -2, 3, -3, 6))


def _needs_source(mention: Mention) -> bool:
    if mention.sort is not Sort.NUMBER:
        return mention.sort is Sort.IDENTIFIER
    if mention.unit in ("month", "day") or not mention.text[-1].isdigit() or len(mention.key) > _MAX_DIGITS:
        return False
    is_count = mention.key.isdigit() and int(mention.key) <= _LARGEST_COUNT
    return not is_count or (mention.unit in (MONEY, "percent") and mention.key != "0")


def _is_partial(value: Any) -> bool:
    return value is None or is_withheld(value) or has_gaps(value)
