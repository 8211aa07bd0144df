"""What an answer decides: yes or no, a label, or whether it affirms or denies a word."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Final, NamedTuple

from dprov_analyzer.features.answers.mentions import Mention, stem, word_key

AFFIRMS: Final = "affirms"
DENIES: Final = "denies"
# The topic of a yes or no to the question as a whole.
VERDICT: Final = "verdict "

_YES: Final = "yes|yeah|yep|ja|oui|sí|sì|sim|tak|да|evet|はい|是的|是|对|可以|네|예|نعم|हाँ|ใช่"
_NO: Final = (
    "no|nope|nein|nee|nej|nei|non|não|nie|нет|hayır|いいえ|不是|不|否|不可以|不能|아니요|لا|नहीं|ไม่ใช่|ไม่"  # noqa: RUF001
)
# At the start of the answer, or after a label such as "Merged:". "No problem" is not a no.
_YES_OR_NO: Final = re.compile(
    rf"(?:\A(?:sorry|unfortunately|I'm afraid|actually|well)?"
    rf"|\b(?P<label>[^\W\d]{{1,40}}+)[*?]{{0,4}}:|\b(?:answer|verdict) is)[^\w\n]{{0,8}}"
    rf"(?:(?P<yes>yes(?: \w+)*+|{_YES})|not|{_NO})(?=[*_]{{0,3}}(?:[,.!;:、。\n]| ?[-\u2014(] ?|$))(?!-\w)",
    re.IGNORECASE,
)
# Each line is a small set of labels, which exclude each other. Words between commas mean the same.
_LABEL_SETS: Final = """
    approved accepted granted allowed permitted, denied rejected declined refused forbidden prohibited
    passed passing succeeded successful successfully, failed failing unsuccessful
    shipped dispatched transit, delivered, pending processing, cancelled canceled
    confirmed booked, cancelled canceled
    open, closed
    high, medium, low
    positive, negative, neutral
    true, false
    correct, incorrect
    eligible, ineligible
    valid, invalid
    available, unavailable
    safe, unsafe
    enabled, disabled
    active, inactive
    increased rose, decreased fell
"""
_NEGATION: Final = re.compile(
    r"not|no|never|cannot|\w+n't|unable|nicht|kein\w{0,2}|pas|jamais|não|niet|geen|не|нет", re.IGNORECASE
)
# A sentence with one of these may deny something without a negation.
_REGRET: Final = re.compile(
    r"sorry|unfortunately|afraid|regret|only|without|none|nothing|neither|out|outside|expired|lack\w*|missing"
    r"|denied|rejected|declined|refused|fail\w*|error|zero|0|(?:un|in|im|non)\w+(?:ble|ed|id|ful)|leider",
    re.IGNORECASE,
)
_GIVES_UP: Final = re.compile(
    r"\b(?:I|we)(?: can't| cannot| couldn't| could not| wasn't able"
    r"|(?:'m|'re| am| are| was| were) (?:not able|unable)"
    r"| (?:do not|don't) (?:know|have (?:access|enough)))\b",
    re.IGNORECASE,
)
_ASSENT: Final = re.compile(r"\W*(?:sure|of course|absolutely|certainly|definitely)[,.!]", re.IGNORECASE)
_FILLER: Final = re.compile(
    r"be|been|a|an|the|any|to|yet|currently|longer|able|have|you|your|it", re.IGNORECASE
)
_BARE_LABEL: Final = re.compile(
    r"\W*(?:[^\W\d][\w ]{0,24}\**: *\W*)?"
    r"(?:(?P<word>[^\W\d][\w/-]{0,39})\W*|(?P<words>[^\W\d]+(?: [^\W\d]+){1,2})[*`\"']*)"
)
_ACKNOWLEDGEMENT: Final = re.compile(
    r"ok|okay|done|sure|thanks|hello|hi|bye|goodbye|finished|completed?|noted|ready|\w+ed|all set|got it"
)
_MAX_UNSPACED_LABEL_CHARS: Final = 4
_OPENING_SENTENCES: Final = 2


class Stance(NamedTuple):
    """What an answer says on one topic. Two answers that differ on a topic contradict each other."""

    topic: str
    says: str
    # The other things that could be said on the topic.
    opposites: tuple[str, ...]
    # The label of a yes or no, or the word that is affirmed or denied, as the answer writes it.
    about: str = ""


@cache
def _labels() -> dict[str, list[tuple[str, list[str]]]]:
    """Map a word to the label that it means in each of its sets, with all labels of that set."""
    meanings: dict[str, list[tuple[str, list[str]]]] = {}
    for line in _LABEL_SETS.strip().splitlines():
        synonyms = [label.split() for label in line.split(",")]
        for words in synonyms:
            for word in words:
                meanings.setdefault(word, []).append((words[0], [label[0] for label in synonyms]))
    return meanings


def is_negative(text: str) -> bool:
    return any(_NEGATION.fullmatch(word) or _REGRET.fullmatch(word) for word in re.findall(r"[\w']+", text))


def gives_up(text: str) -> bool:
    """Whether the speaker says that it cannot do something, and does not go on with "but"."""
    ends = [match.end() for match in _GIVES_UP.finditer(text)]
    return bool(ends) and not re.search(r"(?i)\b(?:but|however)\b", text[ends[-1] : ends[-1] + 200])


def assents(text: str) -> bool:
    """Whether it opens with a word such as "Sure", which is a yes only if the question asks for one."""
    return _ASSENT.match(text) is not None


def bare_label(text: str) -> str:
    """Return the answer in lower case if it is only a label, such as `billing` or `Category: spam`."""
    match = _BARE_LABEL.fullmatch(text.strip()) if len(text) < 80 else None
    label = (match["word"] or match["words"]).casefold() if match else ""
    is_sentence = label >= "\u0e00" and len(label) > _MAX_UNSPACED_LABEL_CHARS
    if is_sentence or _ACKNOWLEDGEMENT.fullmatch(label) or _YES_OR_NO.match(label):
        return ""
    return " ".join(re.split("[ _-]+", label))


def stances_in(text: str, mentions: Sequence[Mention]) -> list[Stance]:
    """Find what an answer decides. A topic on which it says two things is left out."""
    opening = [mention for mention in mentions if mention.sentence < _OPENING_SENTENCES]
    by_topic: dict[str, dict[str, Stance]] = {}
    for stance in (*_verdicts(text), *_opening_stances(opening)):
        by_topic.setdefault(stance.topic, {})[stance.says] = stance
    return [stance for stance, *others in map(dict.values, by_topic.values()) if stance.says and not others]


def _verdicts(text: str) -> Iterator[Stance]:
    for match in _YES_OR_NO.finditer(text.strip()):
        label = (match["label"] or "").casefold()
        label = "" if label in ("answer", "verdict") else label
        says, opposite = ("yes", "no") if match["yes"] else ("no", "yes")
        yield Stance(VERDICT + label, says, (opposite,), label)


def _opening_stances(opening: Sequence[Mention]) -> Iterator[Stance]:
    """Read the stances in an answer's opening.

    A stance that says nothing keeps its topic from counting.
    """
    affirms = "" if is_negative(" ".join(mention.text for mention in opening)) else AFFIRMS
    negated_clause = None
    for mention in opening:
        word, is_negated = mention.text.lower(), mention.clause == negated_clause
        if _NEGATION.fullmatch(word):
            negated_clause = mention.clause
        elif not _FILLER.fullmatch(word):
            negated_clause = None
            # What "will be delivered" is not so yet.
            for label, labels in _labels().get(word, ()) if mention.follows != "be" else ():
                others = tuple(other for other in labels if other != label)
                yield Stance(f"label {labels[0]}", "" if is_negated else label, others)
            if len(word) > 3 and word.isalpha():
                says, opposite = (DENIES, AFFIRMS) if is_negated else (affirms, DENIES)
                yield Stance(f"word {stem(word_key(word))}", says, (opposite,), word)
