"""What a question mentions, and what sort of answer it asks for."""

import re
from functools import lru_cache
from typing import Final, NamedTuple

from dprov_analyzer.features.answers.mentions import mentions_in

_ASKING: Final = r"(?:^|[.?!,:]\s|\b(?:me|and|know|report|say|out|in|to|by|from) )"
# What a question asks for, by its question word.
_QUESTION_WORDS: Final = {
    "number": r"\bhow (?:many|much|long|old|far|often)\b"
    r"|\b(?:wie ?viele?|combien|cu[aá]nt[oa]s?|quant[oaie]s?)\b|多少|いくつ|いくら",
    "date": rf"{_ASKING}(?:when(?: (?:did|do|does|is|was|were|will|are)\b)|wh(?:at|ich) year|wann|cuándo)",
    "person": rf"{_ASKING}(?:who|whom|whose|wer|quién)\b",
    "place": rf"{_ASKING}(?:where|wo|où|dónde)\b",
}
_QUESTION: Final = re.compile(
    r"[?؟]|^\W*(?:what|which|why|how|name)\b|[哪谁吗何]|什么|すか|อะไร|ไหน|ใคร|ไหม", re.IGNORECASE
)
_WORK: Final = re.compile(
    r"\W*(?:please )?(?:fix|implement|add|update|refactor|change|remove|rename|make|migrate|edit|resolve)\b"
    r"(?!.*\b(?:tell|report|list|show)\b)",
    re.IGNORECASE | re.DOTALL,
)
_LIST: Final = re.compile(r"\b(?:list|which|all|what are)\b", re.IGNORECASE)
_READ_CHARS: Final = 20_000


class Question(NamedTuple):
    # The normal forms of all that it mentions, but for the choices in "Oslo or Bergen?".
    given: frozenset[str]
    # Some of `number`, `date`, `person` and `place`, or `anything` for another question.
    asks_for: frozenset[str]
    # It tells the agent to change something, and asks nothing.
    is_work_order: bool
    asks_for_list: bool


@lru_cache(maxsize=64)
def read_question(text: str) -> Question:
    mentions = mentions_in(text[:_READ_CHARS], 0)
    choices = {
        side.phrase
        for before, word, after in zip(mentions, mentions[1:], mentions[2:], strict=False)
        if word.text == "or" and before.unit == after.unit != "" and "?" in text
        for side in (before, after)
    }
    given = (reading for mention in mentions if mention.phrase not in choices for reading in mention.readings)
    end = text[-_READ_CHARS:]
    sorts = [sort for sort, words in _QUESTION_WORDS.items() if re.search(words, end, re.I | re.M)]
    asks_for = frozenset(sorts or (["anything"] if _QUESTION.search(end) else []))
    is_work_order = not asks_for and _WORK.match(text) is not None
    return Question(frozenset(given), asks_for, is_work_order, _LIST.search(end) is not None)
