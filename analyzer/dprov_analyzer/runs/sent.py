"""What a run's model calls were sent, as words in which a question or a result can be looked for."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, Final

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_otel.dialects import SOURCES, anthropic
from dprov_otel.dialects.messages import Message
from dprov_otel.dialects.parts import ToolResult
from dprov_otel.dialects.values import structured

# Together a run's requests are many times its size, so only the last few that were read are kept.
_REQUESTS_KEPT: Final = 16
# Scripts that put no space between words count a character as a word.
UNSPACED: Final = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# It is slow to compile, so that waits for its first use.
_WORD: Final = rf"[^\W{UNSPACED}]+|[{UNSPACED}]"
_ESCAPE: Final = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")
# With these a request refers to a history that the provider keeps.
_CHAIN_KEY: Final = re.compile(r"previous[_.](?:response|interaction)[_.]id")
_CHAIN_FIELD: Final = re.compile(
    r'"(?:previous_?(?:[rR]esponse|interaction)_?[iI]d": ?"|conversation": ?(?:"|\{"id"))'
)


def words_in(value: Any) -> list[str]:
    """The words of a text, or of a JSON value without its keys, however it was printed or escaped."""
    return re.findall(_WORD, _ESCAPE.sub(_unescaped, " ".join(_leaves(value))).casefold())


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else " "


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


class Sent:
    """One request to a model."""

    def __init__(self, messages: Sequence[Message], spans: Sequence[Span]) -> None:
        self.messages, self._spans = messages, spans

    @cached_property
    def results(self) -> list[ToolResult]:
        return [result for message in self.messages for result in message.results]

    @cached_property
    def results_by_id(self) -> dict[str, list[Any]]:
        """The tool results by call id. Scripted models reuse ids, so one may have several."""
        values: dict[str, list[Any]] = {}
        for result in self.results:
            values.setdefault(result.call_id, []).append(result.value)
        return values

    @property
    def may_omit_results(self) -> bool:
        """Whether its instrumentation is known to leave out the results that a request holds."""
        scopes = SOURCES.scopes_without_results
        return not self.results and all(span.scope.name.endswith(scopes) for span in self._spans)

    @cached_property
    def questions(self) -> list[str]:
        """The user's messages, in order."""
        return [message.text for message in self.messages if message.role == "user" and message.text]

    @cached_property
    def words(self) -> list[str]:
        texts = [structured(message.text) for message in self.messages]
        arguments = [call.arguments for message in self.messages for call in message.calls]
        return words_in([texts, arguments, [result.value for result in self.results]])

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words)

    @cached_property
    def _text(self) -> str:
        return f" {' '.join(self.words)} "

    def holds(self, phrase: Sequence[str]) -> bool:
        return f" {' '.join(phrase)} " in self._text

    @cached_property
    def is_chained(self) -> bool:
        """Whether it continues a conversation that the provider keeps, and so need not repeat it."""
        return any(
            (_CHAIN_KEY.search(key) and value not in ("", "None", "null")) or _CHAIN_FIELD.search(value)
            for span in self._spans
            for key, value in span.attributes.items()
            if isinstance(value, str)
        )


class SentRequests:
    """Reads the request of a run's model call when it is asked for."""

    def __init__(self, run: Run) -> None:
        self.calls = ModelCalls(run.steps, run.spans)
        self.models = [step for step in run.steps if step.role == "llm"]
        self._read = lru_cache(_REQUESTS_KEPT)(partial(_read, self.calls))

    def of(self, model: Step) -> Sent | None:
        """Read a model call's request, or give None unless it was captured whole."""
        return self._read(model.seq)


def _read(calls: ModelCalls, seq: int) -> Sent | None:
    model = calls.steps[seq]
    exchange, spans = calls.exchange(model), calls.spans_of(model)
    is_whole = exchange.has_request and all(message.is_legible for message in exchange.sent)
    is_cut = any(span.attributes.get(anthropic.TRUNCATED) for span in spans)
    return Sent(exchange.sent, spans) if is_whole and not is_cut else None
