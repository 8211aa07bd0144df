"""Whether the model was given the earlier turns of a conversation."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Final, Literal

from msgspec import Struct

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.model import WHOLE_RUN, Cell, Difference, Feature, Kind
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.figures import shorten
from dprov_analyzer.runs.conversations import runs_in
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.sent import Sent, SentRequests, words_in
from dprov_otel.dialects.withheld import texts_in

LOST_HISTORY: Final = Kind(
    "request", Severity.HIGH, Affects.ROUTE, "the model is not given the earlier turns", "history lost"
)

# The subjects. A conversation has the first two, or the third where its messages were not captured.
_QUESTIONS: Final = "questions"
_REPLIES: Final = "replies"
_TOKENS: Final = "token counts"
# Several turns that are traced as one run.
_WITHIN_RUN: Final = "turns in one run"
# The history that a run starts with, which its case or a checkpoint supplies.
_OPENING: Final = "opening"

# A message is looked for by its first words, which trimming keeps.
_PHRASE_WORDS: Final = 12
# Of a long conversation, the first turn and this many of the latest are looked for.
_TURNS_SOUGHT: Final = 8
# A turn's first requests may be a router's or a guardrail's, which get no history.
_REQUESTS_TRIED: Final = 4
_QUOTE_CHARS: Final = 63


class History(Struct, frozen=True, omit_defaults=True):
    """How many of the earlier turns the later ones were given."""

    # `quoted` means that some of their words are there, perhaps by chance, as in a summary.
    given: Literal["all", "some", "quoted", "none"]
    # How many turns there were. A longer conversation may be trimmed where this one was not.
    turns: int = 0
    # Of an opening history: the first words of its last question, and how many they are.
    phrase: Hidden | None = None
    words: int = 0


class _Turn:
    def __init__(self, run: Run) -> None:
        self.run, self.requests = run, SentRequests(run)

    def said(self, subject: str) -> str:
        """Return the question or the reply. Of a JSON value, take the longest text."""
        value = self.run.input if subject == _QUESTIONS else self.run.answer
        return max(texts_in(value), key=len, default="")

    def sent(self) -> list[Sent] | None:
        """Read the first few requests and the last. Return None if one of them was not captured."""
        models = self.requests.models
        tried = [*models[:_REQUESTS_TRIED], *models[_REQUESTS_TRIED:][-1:]]
        known = [sent for model in tried if (sent := self.requests.of(model))]
        return known if len(known) == len(tried) else None

    def openers(self) -> Iterator[Sent | None]:
        """Yield the requests that follow no tool call, since any of them may open a turn."""
        previous: Step | None = None
        for step in self.run.steps:
            if step.role == "llm" and (previous is None or previous.role == "llm"):
                yield self.requests.of(step)
            if step.role in ("llm", "tool"):
                previous = step


def _phrase(text: str) -> list[str]:
    return words_in(text)[:_PHRASE_WORDS]


def _read(reading: Reading) -> dict[str, History]:
    turns = [_Turn(run) for run in runs_in(reading.run)]
    found = {_OPENING: _opening(turns[0])}
    if len(turns) == 1:
        found[_WITHIN_RUN] = _within_run(turns[0])
    elif any(turn.sent() is None for turn in turns[1:]):
        found[_TOKENS] = _by_tokens(turns)
    else:
        found[_QUESTIONS] = questions = _by_content(turns, _QUESTIONS)
        # One finding is enough for a history that is gone altogether.
        if not (questions and questions.given == "none"):
            found[_REPLIES] = _by_content(turns, _REPLIES)
    return {subject: history for subject, history in found.items() if history}


def _earlier_turns_given(turns: Sequence[_Turn], subject: str) -> Iterator[tuple[int, int, bool]]:
    """Yield `(a turn's index, an earlier turn's index, whether the model was given the earlier one)`."""
    phrases = [_phrase(turn.said(subject)) for turn in turns]
    for index, turn in enumerate(turns):
        if not (index and (requests := turn.sent())):
            continue
        asked = _phrase(turn.said(_QUESTIONS))
        for earlier in sorted({0, *range(index)[-_TURNS_SOUGHT:]}):
            if (phrase := phrases[earlier]) and phrase != asked:
                yield index, earlier, any(sent.holds(phrase) or sent.is_chained for sent in requests)


def _by_content(turns: Sequence[_Turn], subject: str) -> History | None:
    held = [is_held for _, _, is_held in _earlier_turns_given(turns, subject)]
    if not held:
        return None
    if all(held):
        return History("all", len(turns))
    if not any(held):
        return History("none")
    # A summary quotes a turn only by chance, whereas trimming keeps whole messages.
    is_trimmed = any(_earlier_question(sent) for turn in turns[1:] for sent in turn.sent() or ())
    return History("some" if is_trimmed else "quoted", len(turns))


def _by_tokens(turns: Sequence[_Turn]) -> History | None:
    """Infer the history from tokens: a request that holds it is as long as the last one and its reply."""
    held = []
    for previous, turn in pairwise(turn.requests for turn in turns if turn.requests.models):
        sent, replied = previous.calls.tokens(previous.models[-1])
        asked = turn.calls.tokens(turn.models[0])[0]
        if not (sent and replied and asked) or sent + replied / 2 <= asked < sent + replied:
            return None
        held.append(asked >= sent + replied)
    return History("all" if all(held) else "quoted" if any(held) else "none", len(turns)) if held else None


def _earlier_question(sent: Sent) -> str:
    """Find the last of the user's messages that is followed by a reply and another question, or ""."""
    roles = ["user", "assistant", "user"]
    for message in reversed(sent.messages):
        if message.role == roles[-1] and message.text:
            roles.pop()
            if not roles:
                return message.text
    return ""


def _opening(turn: _Turn) -> History | None:
    """Read the history that a run's first request already holds."""
    first = next(turn.openers(), None)
    if first is None or first.is_chained:
        return None
    phrase = _phrase(_earlier_question(first))
    return History("some", phrase=Hidden.of(phrase, ""), words=len(phrase)) if phrase else History("none")


def _within_run(turn: _Turn) -> History | None:
    """Read the history of several turns that are traced as one run."""
    before: Sent | None = None
    has_turns = is_unsure = False
    for sent in turn.openers():
        is_unsure = is_unsure or sent is None
        if not (sent and sent.questions):
            continue
        if before and (asked := before.questions[-1]) != sent.questions[-1]:
            if asked == _earlier_question(sent):
                return History("some")
            has_turns, is_unsure = True, is_unsure or sent.is_chained or sent.holds(_phrase(asked))
        before = sent
    return History("none") if has_turns and not is_unsure else None


def _least_given(goldens: Sequence[History]) -> History | None:
    """Give the least history that all the goldens were given, or None if it is too little to check."""
    if any(golden.given in ("none", "quoted") for golden in goldens):
        return None
    if all(golden.given == "all" for golden in goldens):
        return max(goldens, key=lambda golden: golden.turns)
    return goldens[0] if goldens[0].phrase and len(set(goldens)) == 1 else History("some")


def _compare(cell: Cell[History]) -> Iterator[Difference]:
    expected, now = _least_given(cell.goldens), cell.value
    if expected is None or now.given == "all":
        return
    if now.given != "none" and not (expected.given == "all" and now.turns <= expected.turns):
        return
    turns = [_Turn(run) for run in runs_in(cell.reading.run)] if cell.reading else []
    if not (turns and expected.phrase and _is_given_otherwise(turns[0], expected)):
        yield Difference(LOST_HISTORY, WHOLE_RUN, _what_is_lost(turns, cell.subject), cell.subject)


def _is_given_otherwise(turn: _Turn, opening: History) -> bool:
    """Whether the goldens' opening history is now in a later request, or inside a prompt."""
    return any(
        Hidden.of(sent.words[start : start + opening.words]) == opening.phrase
        for sent in turn.sent() or ()
        for start in range(len(sent.words))
    )


def _what_is_lost(turns: Sequence[_Turn], subject: str) -> str:
    if subject == _TOKENS:
        return "the model is no longer given the earlier turns, to judge by its input tokens"
    sought = _earlier_turns_given(turns, subject) if subject in (_QUESTIONS, _REPLIES) else ()
    for index, earlier, is_held in sought:
        if not is_held:
            what = "its reply in turn" if subject == _REPLIES else "the earlier turn"
            said = shorten(" ".join(turns[earlier].said(subject).split()), _QUOTE_CHARS)
            return f'in turn {index + 1} the model is no longer given {what} {earlier + 1}: "{said}"'
    return "the model is no longer given the earlier turns of the conversation"


HISTORY: Final = Feature(
    "history",
    _read,
    _compare,
    stored_as=History,
    condense=lambda goldens: [_least_given(goldens)] * len(goldens),
)
