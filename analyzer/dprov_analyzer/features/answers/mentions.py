"""Split a text into the numbers, identifiers, names and terms that it mentions, each in one spelling."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import Final

from msgspec import Struct

from dprov_analyzer.features.answers.language import likely_languages, stop_words
from dprov_analyzer.features.prose import (
    DATE,
    DAY_OR_DURATION,
    NUMBER_OR_IDENTIFIER,
    ZERO_TO_TWELVE,
    identifier_key,
    is_clock_reading,
    is_long_past,
    number_readings,
)
from dprov_otel.wording import masked

MONEY: Final = "money"
YEAR: Final = "year"
CURRENCY: Final = "currency"
NAME: Final = "name"
IDENTIFIER: Final = "identifier"
NUMBER: Final = "number"

_SMALL_NUMBERS: Final = {
    word: str(number)
    for words in (
        f"{ZERO_TO_TWELVE} thirteen fourteen fifteen sixteen seventeen eighteen nineteen",
        "zeroth first second third fourth fifth sixth seventh eighth ninth tenth",
    )
    for number, word in enumerate(words.split())
}
_TENS_FROM_TWENTY: Final = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_TENS: Final = re.compile(
    rf"\b({'|'.join(_TENS_FROM_TWENTY)})(?:[ -](one|two|three|four|five|six|seven|eight|nine))?\b",
    re.I | re.A,
)
_MINUS: Final = re.compile(r"(?i)\b(?:minus|below|down|negative|less|lower|loss|fell|de(?:creas|clin)|drop)")
_WORDS_FOR_COUNTS: Final = {"no": "0", "none": "0", "single": "1", "once": "1", "both": "2", "twice": "2"}
_MAGNITUDES: Final = {"k": 3, "thousand": 3, "m": 6, "million": 6, "bn": 9, "billion": 9}
# How the months begin in the languages that `DATE` knows. The first match counts.
_MONTHS: Final = "jan|ene|gen fe mar|maa ap|ab|av ma|me jun|juin|giu jul|juil|lug au|ag|ao se o no d"
_CURRENCY: Final = r"[$€£¥₹₩]|(?:USD|EUR|GBP|CHF|JPY)"
_CURRENCY_BEFORE: Final = re.compile(rf"({_CURRENCY})[ -]?$")
_MINUS_BEFORE: Final = re.compile(rf"(?:[ (*=]-(?:{_CURRENCY})?|(?:{_CURRENCY})-)$")
_CURRENCY_SIGNS: Final = {"usd": "$", "dol": "$", "eur": "€", "gbp": "£", "pou": "£"} | dict.fromkeys(
    ("jpy", "元", "円"), "¥"
)
_UNIT_AFTER: Final = re.compile(
    rf"[ *-]{{0,3}}(?:(?P<money>{_CURRENCY}|dollars?|euros?|pounds?|元|円)|(?P<percent>%|per ?cent)"
    r"|(?P<word>°|[A-Za-zÀ-ԯ]+|[^\W\d_]))"
)
_UNSPACED: Final = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3400-\u9fff"
_KATAKANA: Final = "\u30a1-\u30fa\u30fc"
_HIRAGANA: Final = "\u3040-\u309f"
_LETTER: Final = rf"(?:[^\W\d_{_UNSPACED}{_KATAKANA}{_HIRAGANA}\uac00-\ud7af]|[\u0900-\u0963\u0980-\u0dff])"
_TOKEN: Final = re.compile(
    r"(?P<spaced>(?<![\d.,])\d{1,3}(?: \d{3})+(?:[.,]\d+)?(?!\d))"
    rf"|(?a:{NUMBER_OR_IDENTIFIER.pattern})(?:(?:st|nd|rd|th)\b)?"
    rf"|(?P<word>{_LETTER}+(?:'[a-z]{{1,2}}\b)?|[\uac00-\ud7af]+|[{_KATAKANA}]+)"
    rf"|(?P<unspaced>[{_UNSPACED}]+)"
    r"|(?P<end>[.!?](?=[\s*\"')]|$)|[。\n])|(?P<mark>\*\*|[:|,;()\u2014]| - )"
)
_LIST_NUMBER: Final = re.compile(r"^([ \t#*]{0,12})\d\d?[.)] ", re.MULTILINE)
_LINK_TARGET: Final = re.compile(r"\]\(\w+://[^)\s]{0,2000}\)")
_TIME_OF_DAY: Final = re.compile(r"\d\d?:\d\d.*|\d\d? ?[AaPp][Mm]")
# The words of a label or a heading have capitals without being names.
_REST_OF_LABEL: Final = re.compile(r"(?: [\w']+){0,3}\**:")
_HEADING: Final = re.compile(r"^(?:#+ .*|\|.*\n(?=\|[ :]*-))", re.MULTILINE)
_PREAMBLE: Final = re.compile(r"^.{0,200}:\**$", re.MULTILINE)
_AFTER_OPENING_NAME: Final = re.compile(r"\**(?: [A-Z]| (?:is|was|has|had)\b|\.?$)")
_GREETING: Final = re.compile(r"(?i:\b(?:hi|hello|hey|dear|thanks|thank you|sorry|news),? )$")
_STRESSED_WORDS: Final = ("NOT", "YES", "AND", "ALL", "ANY", "THE", "ARE", "YOU", "NOW", "NEW", "ONE", "CAN")
_INFLECTED: Final = re.compile(r"...(?:ed|ing|ly)$")
# These Chinese characters only join words.
_PARTICLES: Final = re.compile("[的是了在和与及为有您你我们已将这那吗呢]")
_VERB_ENDING: Final = re.compile(r"(?<=...)(?:ed|ing)$")
_STEM_CHARS: Final = 5


class Sort(Enum):
    """The type of a mention."""

    NUMBER = auto()
    IDENTIFIER = auto()
    NAME = auto()
    # Any other word that carries meaning.
    TERM = auto()
    # A stop word or a verb, and what differs from day to day. It is never learned as a fact.
    WORDING = auto()


class Mention(Struct, gc=False):
    sort: Sort
    # Its normal form, and all normal forms that it may stand for.
    key: str
    readings: tuple[str, ...]
    text: str
    sentence: int = 0
    clause: int = 0
    # The words of one name share this number.
    phrase: int = 0
    # Mentions with one unit could stand in each other's place: two amounts of money, or two names.
    unit: str = ""
    is_bold: bool = False
    # The word before it.
    follows: str = ""


def stem(key: str) -> str:
    if "\uac00" <= key[:1] <= "\ud7af":
        return key[:2]
    return _VERB_ENDING.sub("", key)[:_STEM_CHARS].rstrip("e")


def word_key(word: str) -> str:
    """Drop the letter case, accents and the ending of a plural, a possessive or a Russian case."""
    key = word.casefold().partition("'")[0]
    if not key.isascii() and key < "\u0900":
        key = "".join(char for char in unicodedata.normalize("NFD", key) if not unicodedata.combining(char))
    return key[:-1] if len(key) > 3 and key[-1] in "sаеиоуыюя" else key  # noqa: RUF001


def mentions_in(text: str, time_ns: int, known_names: Collection[str] = ()) -> list[Mention]:
    """Read a text in plain typography. `known_names`, in lower case, count as names in any script."""
    mentions = _Reader(text, time_ns, known_names).read()
    # No fact is learned from a link's target, but it may hold one that the goldens wrote out.
    targets = NUMBER_OR_IDENTIFIER.finditer(" ".join(_LINK_TARGET.findall(text)))
    linked = tuple(identifier_key(match[0]) for match in targets)
    return [*mentions, Mention(Sort.WORDING, "", linked, "")] if linked else mentions


class _Reader:
    def __init__(self, text: str, time_ns: int, known_names: Collection[str]) -> None:
        self._text = _LIST_NUMBER.sub(r"\1", _LINK_TARGET.sub("]", masked("", text)))
        self._text = _TENS.sub(_in_digits, self._text)
        self._has_word_for_minus = _MINUS.search(text) is not None
        self._time_ns, self._known_names = time_ns, known_names
        language = (*likely_languages(text), "en")[0]
        self._stop_words = stop_words(language)
        # German gives every noun a capital.
        self._capitals_mark_names = language != "de"
        self._headings = _positions(_HEADING, self._text)
        self._labels = self._headings | _positions(_PREAMBLE, self._text)
        self._transient = _positions(DAY_OR_DURATION, self._text)
        self._opens_sentence = True

    def read(self) -> list[Mention]:
        mentions: list[Mention] = []
        sentence = clause = phrase = last_end = 0
        is_bold = False
        for match in self._tokens():
            kind = match.lastgroup
            if match[0] == "**":
                is_bold = not is_bold
            elif kind in ("end", "mark"):
                clause += 1
                is_initial = match[0] == "." and mentions and _is_abbreviation(mentions[-1].text)
                if kind == "end" and not is_initial and mentions and mentions[-1].sentence == sentence:
                    sentence += 1
                self._opens_sentence |= (kind == "end" and not is_initial) or match[0] in ":|"
                is_bold &= match[0] != "\n"
            else:
                for mention in self._mentions(match):
                    is_next_word = self._text[last_end : match.start()] in (" ", "-", "'", ". ")
                    before = mentions[-1] if mentions else mention
                    is_one_name = mention.sort is before.sort is Sort.NAME and before.sentence == sentence
                    phrase += not (is_one_name and is_next_word)
                    clause += mention.text in ("because", "since", "which", "due")
                    mention.sentence, mention.clause, mention.phrase = sentence, clause, phrase
                    mention.is_bold = is_bold
                    mention.follows = before.follows if before.text == "the" else before.text
                    mentions.append(mention)
                self._opens_sentence, last_end = False, match.end()
        return mentions

    def _tokens(self) -> Iterator[re.Match[str]]:
        position = 0
        for date in DATE.finditer(self._text):
            yield from _TOKEN.finditer(self._text, position, date.start())
            yield date
            position = date.end()
        yield from _TOKEN.finditer(self._text, position)

    def _mentions(self, match: re.Match[str]) -> list[Mention]:
        if match.re is DATE:
            return self._date_parts(match[0])
        if match["word"]:
            return [self._word(match)]
        if match["unspaced"]:
            return self._unspaced(match[0])
        mention = _identifier(match["identifier"]) if match["identifier"] else self._number(match)
        if match.start() in self._transient or is_clock_reading(mention.key, self._time_ns):
            mention.sort = Sort.WORDING
        if mention.unit != MONEY:
            return [mention]
        currency = self._currency(match)
        sign = _CURRENCY_SIGNS.get(currency[:3].lower(), currency)
        return [mention, Mention(Sort.NUMBER, sign, (sign,), currency, unit=CURRENCY)]

    def _currency(self, number: re.Match[str]) -> str:
        """Return the currency before or after a number, as it is written, or ""."""
        before = _CURRENCY_BEFORE.search(self._text[max(0, number.start() - 4) : number.start()])
        after = _UNIT_AFTER.match(self._text, number.end())
        return before[1] if before else (after and after["money"]) or ""

    def _date_parts(self, date: str) -> list[Mention]:
        """Split a date into mentions. Only one long past is a fact, as others may count from today."""
        text = _TIME_OF_DAY.sub("", date)
        numbers = re.findall(r"\d+", text)
        year = next((number for number in numbers if len(number) == 4), "")
        small = [str(int(number)) for number in numbers if len(number) < 3]
        parts = {YEAR: year}
        if month_and_day := _month_and_day(text):
            parts |= {"month": f"month {month_and_day[0]}", "day": month_and_day[1]}
        sort = Sort.NUMBER if year and is_long_past(int(year), self._time_ns) else Sort.WORDING
        mentions = [Mention(sort, key, (key,), date, unit=unit) for unit, key in parts.items() if key]
        # What looks like a date may be a name and a count, as in "May 12 times".
        as_words = (*small, *map(word_key, re.findall(r"[^\W\d]{3,}", text)))
        return [*mentions, Mention(Sort.WORDING, "", as_words, "")]

    def _number(self, match: re.Match[str]) -> Mention:
        if written := match["spaced"]:
            readings = number_readings(written, " ")
            readings += [number_readings(part, None)[0] for part in written.split()]
        else:
            written = match["number"]
            readings = number_readings(written, match["group"])
        after = _UNIT_AFTER.match(self._text, match.end())
        zeros = _MAGNITUDES.get(after[0].strip(" *-").lower()) if after else None
        if zeros and len(written) < 10:
            readings.append(f"{float(readings[0]) * 10**zeros:.0f}")
        if _MINUS_BEFORE.search(self._text[max(0, match.start() - 5) : match.start()]):
            readings, written = [f"-{reading}" for reading in readings], f"-{written}"
        elif self._has_word_for_minus:
            readings.append(f"-{readings[0]}")
        return Mention(Sort.NUMBER, readings[0], tuple(readings), written, unit=self._unit(match))

    def _unit(self, number: re.Match[str]) -> str:
        if self._currency(number):
            return MONEY
        after = _UNIT_AFTER.match(self._text, number.end())
        if after and after["percent"]:
            return "percent"
        if self._text.endswith("#", 0, number.start()) or re.fullmatch(r"\d{7,}", number[0]):
            return IDENTIFIER
        if re.fullmatch(r"1[5-9]\d\d|20\d\d", number[0]):
            return YEAR
        word = after["word"].lower() if after else ""
        return f"of {stem(word_key(word))}" if word and word not in self._stop_words else NUMBER

    def _word(self, match: re.Match[str]) -> Mention:
        word = match[0]
        lower, key = word.lower(), word_key(word)
        readings = [key, stem(key)]
        if not word[1:].islower():
            readings += map(word_key, re.findall("[A-Z][a-z]+", word))
        if number := _SMALL_NUMBERS.get(lower):
            readings.append(number)
            unit = self._unit(match)
            is_pronoun = lower == "one" and unit == NUMBER
            if not (is_pronoun or lower.endswith(("st", "nd", "rd", "th"))):
                return Mention(Sort.NUMBER, number, tuple(readings), word, unit=unit)
        elif lower in _WORDS_FOR_COUNTS:
            readings.append(_WORDS_FOR_COUNTS[lower])
        if self._is_name(match):
            return Mention(Sort.NAME, key, tuple(readings), word, unit=NAME)
        is_label = _REST_OF_LABEL.match(self._text, match.end()) or match.start() in self._labels
        is_wording = len(key) < 2 or lower in self._stop_words or is_label or _INFLECTED.search(lower)
        return Mention(Sort.WORDING if is_wording else Sort.TERM, stem(key), tuple(readings), word)

    def _is_name(self, match: re.Match[str]) -> bool:
        word, lower = match[0], match[0].lower()
        if len(word) < 2 or _GREETING.search(self._text, max(0, match.start() - 12), match.start()):
            return False
        # The stop words include some names, such as Bill and UPS.
        stands_out = (word.istitle() and len(word) > 3) or (word.isupper() and lower in self._known_names)
        stands_out |= word.isupper() and len(word) == 3 and word not in _STRESSED_WORDS
        if lower in self._stop_words and (self._opens_sentence or not stands_out):
            return False
        if lower in self._known_names:
            return not (word.islower() and _INFLECTED.search(word))
        if "\u30a1" <= word[0] <= "\u30fc":
            return True
        if not (word[0].isupper() and self._capitals_mark_names) or match.start() in self._headings:
            return False
        if _REST_OF_LABEL.match(self._text, match.end()):
            return False
        return not self._opens_sentence or bool(_AFTER_OPENING_NAME.match(self._text, match.end()))

    def _unspaced(self, run: str) -> list[Mention]:
        """Split text without spaces into pairs of characters, or threes in Thai, which stand for words."""
        size = 2 if run[0] >= "\u3400" else 3
        mentions = [
            Mention(Sort.NAME, name, (name,), name, unit=NAME)
            for name in sorted(name for name in self._known_names if name in run)
        ]
        for piece in filter(None, _PARTICLES.split(run)):
            for start in range(max(1, len(piece) - size + 1)):
                gram = piece[start : start + size]
                is_wording = len(gram) < size or gram in self._stop_words
                readings = (gram, *(piece[start : start + length] for length in range(1, 9)))
                mentions.append(Mention(Sort.WORDING if is_wording else Sort.TERM, gram, readings, gram))
        return mentions


def _month_and_day(date: str) -> tuple[str, str] | None:
    """Read a date that names its month or begins with its year. The day is empty if it has none."""
    small = [str(int(number)) for number in re.findall(r"(?<!\d)\d\d?(?!\d)", date)]
    if (word := re.search(r"[^\W\d]{3,}", date)) and re.search(r"\d", date):
        starts = enumerate(_MONTHS.split(), 1)
        month = next((number for number, start in starts if re.match(start, word_key(word[0]))), 0)
        return str(month), "".join(small[:1])
    return (small[0], small[1]) if re.match(r"\d{4}", date) and len(small) == 2 else None


def moments_in(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield `(unit, normal form, as written)` for each weekday, time of day and day of the year."""
    for match in DATE.finditer(re.sub(r"(?<=\d)T(?=\d\d:)", " ", text)):
        written = match[0]
        if written.endswith("day") or written.isalpha():
            yield "weekday", written[:3], written
        if time := _TIME_OF_DAY.search(written):
            hour, minute, *_ = [*map(int, re.findall(r"\d+", time[0])), 0]
            yield "time", f"{hour % 12}:{minute}", time[0]
        if (day := _month_and_day(_TIME_OF_DAY.sub("", written))) and day[1]:
            yield "date", "-".join(day), written


def series_of(mention: Mention) -> str:
    """Return the letters that identifiers of one series share, as "inv" for INV-7, or else nothing."""
    match = re.fullmatch(r"([a-z]+)\d+", mention.key) if mention.sort is Sort.IDENTIFIER else None
    return match[1] if match else ""


def _identifier(text: str) -> Mention:
    key = identifier_key(text)
    parts = [
        part.lstrip("0") if part.isdigit() else word_key(part) for part in re.findall(r"\d+|[A-Za-z]+", text)
    ]
    # "gate B12" may be written "gate B 12", and a footnote's number may stick to a word.
    readings = (key, *parts, *map(stem, filter(str.isalpha, parts))) if len(parts) < 4 else (key,)
    return Mention(Sort.IDENTIFIER, key, readings, text, unit=IDENTIFIER)


def _in_digits(tens: re.Match[str]) -> str:
    return f"{_TENS_FROM_TWENTY.index(tens[1].lower()) + 2}{_SMALL_NUMBERS[(tens[2] or 'zero').lower()]}"


def _is_abbreviation(word: str) -> bool:
    return word in ("Mr", "Mrs", "Ms", "Dr", "St", "Jr", "vs") or (len(word) == 1 and word.isalpha())


def _positions(pattern: re.Pattern[str], text: str) -> set[int]:
    return {position for match in pattern.finditer(text) for position in range(*match.span())}
