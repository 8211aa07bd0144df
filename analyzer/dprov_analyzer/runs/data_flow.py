"""Where an argument holds a value that an earlier step returned.

Values are cut into keys that are looked up, never searched for, so the cost is linear in the run's size.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_analyzer.runs.replay import finish_seqs
from dprov_analyzer.runs.sent import UNSPACED
from dprov_otel.dialects.values import structured
from dprov_otel.dialects.withheld import has_gaps, is_withheld

# In UTF-8, so that two Chinese characters are a value and three Latin ones are not.
_LEAST_BYTES: Final = 4
_MOST_CHARS: Final = 100_000
# This many words in a row are a quotation.
_QUOTE_WORDS: Final = 6
_LEAST_QUOTE_CHARS: Final = 24
# A plain word or phrase that more steps return is vocabulary, such as a status.
_MOST_RETURNS: Final = 3
# How many of a value's latest sources are tried. They may all run beside the step that uses it.
_SOURCES_TRIED: Final = 8
_YEARS: Final = range(1900, 2101)
_COMMON: Final = frozenset(
    """true false null none undefined unknown empty default auto other okay done success successful succeeded
    complete completed finished pending running active inactive enabled disabled open closed valid invalid
    error failed failure pass passed high medium normal text json string user assistant system tool
    human function content message result data type name value status and/or utf-8 application/json""".split()  # noqa: SIM905
)

_LETTERS = rf"[^\W{UNSPACED}]+"
_words_of = re.compile(rf"{_LETTERS}(?:(?:[-./@:]|://){_LETTERS})*|[{UNSPACED}]").findall
_names_in = re.compile(r"\b[A-Z]\w+(?: [A-Z]\w+)*").findall
_is_number = re.compile(r"-?[0-9]+(?:\.[0-9]+)?").fullmatch
_has_digit = re.compile(r"\d").search
_is_code = re.compile(r"[\d_@./]").search


class Flow(Struct, frozen=True):
    source: Step
    target: Step
    # Such as `order.items[0].id`; empty for the arguments as a whole.
    argument: str
    value: str


def flows(run: Run) -> list[Flow]:
    """Find the values that pass from a result to a later argument, at most one for each pair of steps."""
    asked = [_asked(step.arguments) for step in run.steps]
    wanted = {key for keys in asked for key in keys}
    if not wanted:
        return []
    returned = [_returned(step, wanted) for step in run.steps]
    ending = defaultdict(list)
    for step, end in zip(reversed(run.steps), reversed(finish_seqs(run)), strict=True):
        ending[end].append(step)
    origins = _Origins(Counter(key for keys in returned for key in keys))
    origins.give(run.input)
    first_call = next((step for step in run.steps if step.role == "llm"), None)
    found: dict[tuple[int, int], Flow] = {}
    for step in run.steps:
        if step is first_call:
            origins.give(_prompt(run, step))
        for key, argument in asked[step.seq].items():
            if source := origins.use(key, step):
                found.setdefault((source.seq, step.seq), Flow(source, step, argument, key))
        for ended in ending.get(step.seq, ()):
            origins.add(returned[ended.seq], ended)
    return list(found.values())


class _Origins:
    """What has been returned so far, and what the agent had without being told by a step."""

    def __init__(self, returns: Counter[str]) -> None:
        self._returns = returns
        self._sources: dict[str, list[Step]] = {}
        self._own: set[str] = set()
        self._given_words: set[str] = set()

    def give(self, value: Any) -> None:
        """Note the words that the agent was given. Those that a step has returned keep that source."""
        for _, text in _texts(value):
            self._given_words.update(_plain_number(word).casefold() for word in _words_of(text))

    def add(self, keys: set[str], step: Step) -> None:
        for key in keys:
            if key in self._sources:
                self._sources[key].append(step)
            elif not (key in self._own or self._is_given(key) or self._is_vocabulary(key)):
                self._sources[key] = [step]

    def use(self, key: str, step: Step) -> Step | None:
        sources = self._sources.get(key)
        if sources is None:
            self._own.add(key)
            return None
        tried = (*reversed(sources[-_SOURCES_TRIED:]), sources[0])
        return next((source for source in tried if source.precedes(step)), None)

    def _is_given(self, key: str) -> bool:
        return self._given_words.issuperset(_words_of(key.casefold()))

    def _is_vocabulary(self, key: str) -> bool:
        return self._returns[key] > _MOST_RETURNS and len(key) < _LEAST_QUOTE_CHARS and not _is_code(key)


def _prompt(run: Run, call: Step) -> list[Any]:
    """The conversation so far, the instructions, and the choices that the tools offer."""
    exchange = ModelCalls(run.steps, run.spans).exchange(call)
    return [[message.text for message in exchange.sent], exchange.system_prompt, exchange.tools]


def _asked(arguments: Any) -> dict[str, str]:
    """The keys of the arguments, each with where it stands. The most telling come first."""
    found: dict[str, str] = {}
    for path, text in _texts(arguments):
        for key in _keys(text):
            found.setdefault(key, path)
    return dict(sorted(found.items(), key=lambda item: not _has_digit(item[0])))


def _returned(step: Step, wanted: set[str]) -> set[str]:
    """The wanted keys in a step's result, without those that it only echoes from its arguments."""
    found = _held(step.result, wanted)
    return found - _held(step.arguments, found) if found else found


def _held(value: Any, wanted: set[str]) -> set[str]:
    found: set[str] = set()
    for _, text in _texts(value):
        found.update(wanted.intersection(_keys(text)), wanted.intersection(_names_in(text)))
    return found


def _keys(text: str) -> Iterator[str]:
    """The whole value, the identifiers and numbers in it, and its runs of words."""
    if _is_telling(whole := _plain_number(text)) and not has_gaps(text):
        yield whole
    words = _words_of(text)
    for word in filter(_is_code, words):
        # Four characters with a letter among them, such as "10am" or "25kg", are usually prose.
        if (len(word) > _LEAST_BYTES or _is_number(word)) and _is_telling(word := _plain_number(word)):
            yield word
    yield from _quotations(words)


def _quotations(words: Sequence[str]) -> Iterator[str]:
    runs = zip(*(words[start:] for start in range(_QUOTE_WORDS)), strict=False)
    return (quote for quote in map(" ".join, runs) if len(quote) >= _LEAST_QUOTE_CHARS)


def _is_telling(key: str) -> bool:
    """Whether two steps are unlikely to share it by chance."""
    if len(key.encode(errors="replace")) < _LEAST_BYTES or key.casefold() in _COMMON:
        return False
    if not _is_number(key):
        return True
    is_round = len(key.replace(".", "").strip("-0")) < 3
    return not (is_round or (len(key) == 4 and key.isdigit() and int(key) in _YEARS))


def _plain_number(text: str) -> str:
    """Drop trailing zeros: 42.50 is 42.5, and 7731.0 is 7731."""
    return text.rstrip("0").rstrip(".") if "." in text and _is_number(text) else text


def _texts(value: Any) -> Iterator[tuple[str, str]]:
    """The strings and numbers in a value with their paths, also in JSON that was sent as text."""
    pending = [("", value)]
    while pending:
        path, item = pending.pop()
        item = structured(item) if isinstance(item, str) else item
        if isinstance(item, dict):
            named = [(f"{path[-200:]}.{key}" if path else str(key), key) for key in item]
            pending += [(inner, item[key]) for inner, key in reversed(named)]
            # Records are often filed under their ids.
            yield from ((path, key) for _, key in named if isinstance(key, str) and _is_id(key))
        elif isinstance(item, list | tuple):
            pending += [(f"{path[-200:]}[{at}]", item[at]) for at in reversed(range(len(item)))]
        elif isinstance(item, str):
            # Digests and marks of redaction are equal for values that may be booleans, or not equal at all.
            if not is_withheld(item):
                yield path, item[:_MOST_CHARS].strip()
        elif isinstance(item, int | float) and not isinstance(item, bool):
            yield path, repr(item)


def _is_id(key: str) -> bool:
    """Whether a key is a record's id, such as `card_7731`, and no field's name, such as `line1`."""
    return sum(map(str.isdigit, key)) > 2
