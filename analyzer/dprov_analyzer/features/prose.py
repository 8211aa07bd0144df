"""Normal forms for text that varies: its typography, dates, numbers and identifiers."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from time import gmtime, strftime
from typing import Any, Final

from dprov_analyzer.features.digests import Hidden
from dprov_otel.credentials import find_credentials
from dprov_otel.dialects.values import as_text, structured
from dprov_otel.wording import masked

# The fact that an answer is JSON, and the prefix of the fact that it has a key.
IS_JSON: Final = "JSON"
KEY: Final = "the key "

# In English, German, French, Spanish, Portuguese, Italian and Dutch. "may" is a month only with a capital.
_MONTHS: Final = """january february march april june july august september october november december
    jan feb mar apr jun jul aug sep sept oct nov dec januar februar märz mai juni juli oktober dezember
    janvier février mars avril juin juillet août septembre octobre novembre décembre enero febrero marzo
    abril mayo junio julio agosto septiembre octubre noviembre diciembre janeiro fevereiro março maio junho
    julho setembro outubro novembro dezembro gennaio febbraio aprile maggio giugno luglio settembre ottobre
    dicembre januari februari maart mei augustus"""
_MONTH: Final = rf"(?:May|MAY|(?i:{'|'.join(_MONTHS.split())}))\b\.?"
_DAY: Final = r"\d\d?(?:st|nd|rd|th|er)?\b"
_TIME: Final = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\ ?[AaPp][Mm]\b)?(?:\ [+-]\d{4}\b)?"
_YEAR: Final = r"(?:(?:,?\ |\ de\ |-)\d{4})?"
DATE: Final = re.compile(
    rf"""\b(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{{4}}\b|\d\d?/\d\d?/\d\d\b
    |\d\d\.\d\d\.\d\d\b|{_DAY}(?:\.?\ |\ of\ |\ de\ |-){_MONTH}{_YEAR}|{_TIME}|\d\d?\ ?[AaPp][Mm]\b
    |(?=\w{{3,9}}\.?\ \ ?\d){_MONTH}\ \ ?(?:{_TIME}|{_DAY}(?:-{_DAY})?(?:\ {_TIME})?{_YEAR}|\d{{4}})
    |(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b|(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?=,?\ (?:\d|{_MONTH})))
    |(?:\d{{4}}[年년]\ ?)?\d\d?[月월]\ ?\d\d?[日일]""",
    re.VERBOSE,
)
# What may be a day or a measured duration. An answer may state a fact so, but none is learned from it.
DAY_OR_DURATION: Final = re.compile(
    r"\b(?:\d\d?/\d\d?|the \d\d?(?:st|nd|rd|th)|20\d\d-[01]\d|\d+ ?ms|\d+\.\d+ ?(?:m?s|secs?|seconds))\b"
)
_PROPER_NAME: Final = r"""["']?(?![a-z])\w[\w'-]*(?: [A-Z][\w'-]*){0,2}"""
_PERSON: Final = (
    r"(?:user|customer|client|caller)(?: is| named| called)?|helping|assisting|serving|hello|hi|dear"
)
_WITH_PERSON: Final = (
    r"(?:talking|speaking|chatting|working) (?:to|with)|on behalf of|(?:logged|signed) in as"
)
_NAME: Final = re.compile(
    rf"""(?i:\b(?:user|customer_?|first_?|full_?)?name(?: is | ?[:=] ?))(?:{_PROPER_NAME}|["']?[\w'-]+)"""
    rf"|(?i:\b(?:{_PERSON}|{_WITH_PERSON})[:,]? ){_PROPER_NAME}"
    r"|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
)
EMAIL: Final = r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}"
_SENTENCE_END: Final = re.compile(r"(?<=[.!?])\s+|\n")
_LIST_NUMBER: Final = re.compile(r"^[ \t]*\d\d?[.)] ", re.MULTILINE)
_FENCE: Final = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
# An identifier has a letter ahead of a digit. Anything else with a digit is a number, perhaps with a unit.
NUMBER_OR_IDENTIFIER: Final = re.compile(
    r"(?P<identifier>\b(?!(?:USD|EUR|GBP)\d)(?:\d*[A-Za-z]+[-_]?){1,4}+\d[A-Za-z\d]*(?:[-_]\d[A-Za-z\d]*)*)"
    r"|(?<!\d)(?P<number>\d{1,3}(?:(?P<group>[,.'\u00a0\u202f])\d{3})(?:(?P=group)\d{3})*(?:[.,]\d+)?(?!\d)"
    r"|\d+(?:[.,]\d+)?)",
    re.ASCII,
)
_DAY_SECONDS: Final = 86_400
_HOLDER_CHARS: Final = 40
ZERO_TO_TWELVE: Final = "zero one two three four five six seven eight nine ten eleven twelve"
_PLAIN_CHARACTERS: Final = {
    **dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2212"), "-"),
    **dict.fromkeys(map(ord, "\u2018\u2019\u201a\u201b\u02bc"), "'"),
    **dict.fromkeys(map(ord, "\u201c\u201d\u201e\u201f\u00ab\u00bb"), '"'),
    # A soft hyphen, spaces and joiners of no width, marks of direction, and the selector of emoji.
    **dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff\ufe0f")),
}


def plain_typography(text: str) -> str:
    """Put a text in one Unicode form, with ordinary spaces, hyphens and quotes."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_PLAIN_CHARACTERS)


def plain_text(value: Any) -> str:
    """Write a value in plain typography. JSON text is decoded first, since its escapes would hide letters."""
    return plain_typography(as_text(structured(value))).replace("\\n", "\n")


def without_credentials(text: str) -> str:
    """Put an ellipsis in the place of each credential."""
    credentials = find_credentials(text)
    starts = [0, *(credential.end for credential in credentials)]
    ends = [*(credential.start for credential in credentials), len(text)]
    return "…".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def without_dates(text: str) -> str:
    """Replace dates, times and UUIDs with marks, since they differ from one day or run to the next."""
    return DATE.sub("<time>", masked("", text))


def sentences_of(prompt: str) -> list[str]:
    """Split a prompt into sentences, with marks in the place of dates and of the user's name."""
    template = _NAME.sub("<name>", without_dates(prompt))
    return [words for sentence in _SENTENCE_END.split(template) if (words := " ".join(sentence.split()))]


def json_in(answer: Any) -> Any:
    """Return the object or list that an answer holds, also inside a code fence, or else None."""
    if isinstance(answer, str):
        fenced = _FENCE.fullmatch(answer.strip())
        answer = structured(fenced[1].strip() if fenced else answer)
    return answer if isinstance(answer, dict | list) else None


def key_facts(value: Any) -> dict[str, str]:
    """Map the normal form of every key in a JSON value to how reports name it."""
    return {KEY + without_dates(key): KEY + key for key in dict.fromkeys(_keys(value))}


def facts_of(answer: Any, *, generously: bool = False) -> dict[str, str]:
    """Map the normal forms of a text's numbers, identifiers and JSON keys to how they are written.

    With `generously`, small numbers in words count too, and both readings of a number such as 1.200.
    Released baselines hold digests of these normal forms, so they must not change.
    """
    value = json_in(answer)
    facts = {} if value is None else {IS_JSON: IS_JSON} | key_facts(value)
    text = _LIST_NUMBER.sub("", without_dates(text_of_values(answer if value is None else value)))
    text = text if generously else DAY_OR_DURATION.sub("", text)
    for match in NUMBER_OR_IDENTIFIER.finditer(text):
        if match["identifier"]:
            facts[identifier_key(match[0])] = match[0]
        else:
            readings = number_readings(match[0], match["group"])
            facts |= dict.fromkeys(readings if generously else readings[:1], match[0])
    if generously:
        words = set(re.findall("[a-z]+", text.lower()))
        facts |= {str(number): word for number, word in enumerate(ZERO_TO_TWELVE.split()) if word in words}
    return facts


def lasting_facts(text: str, run_start_ns: int) -> frozenset[Hidden]:
    """Find a text's numbers and identifiers, except dates, UUIDs and others that differ from run to run."""
    facts = facts_of(plain_typography(text)).items()
    return frozenset(
        Hidden.of(key, written) for key, written in facts if not is_clock_reading(key, run_start_ns)
    )


def identifier_key(identifier: str) -> str:
    return re.sub("[-_]", "", identifier).lower()


def is_clock_reading(fact: str, time_ns: int) -> bool:
    """Whether a clock read this at that time, in any zone: the year, 20261226, or seconds since 1970."""
    if len(fact) < 4:
        return False
    now, digits = time_ns // 10**9, fact.partition(".")[0]
    if len(digits) in (10, 13, 16, 19) and digits.isdecimal() and abs(int(digits[:10]) - now) < _DAY_SECONDS:
        return True
    return any(day in fact or fact == day[:4] for day in _days_around(now))


def is_long_past(year: int, time_ns: int) -> bool:
    """Whether a date in this year is too long ago to have been counted from that day."""
    return year < gmtime(time_ns // 10**9).tm_year - 1


@lru_cache(maxsize=16)
def _days_around(seconds: int) -> list[str]:
    return [strftime("%Y%m%d", gmtime(max(0, seconds + shift))) for shift in (-_DAY_SECONDS, 0, _DAY_SECONDS)]


def _keys(value: Any, holder: str = "") -> Iterator[str]:
    """Yield the keys at any depth, with the key of the enclosing object ahead."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield holder + key
            yield from _keys(item, f"{key[:_HOLDER_CHARS]}.")
    elif isinstance(value, list):
        for item in value:
            yield from _keys(item, holder)


def text_of_values(value: Any) -> str:
    """Join the values in a JSON value. As JSON, the list [1,200] would read as one number."""
    if isinstance(value, dict | list):
        return " ; ".join(map(text_of_values, value.values() if isinstance(value, dict) else value))
    return as_text(value)


def number_readings(number: str, group: str | None) -> list[str]:
    """List what a number may mean, the likeliest first: 1,200 is twelve hundred, and 1.200 is 1.2."""
    texts = [number.replace(group, "") if group else number]
    if group in (".", ",") and len(number) - len(texts[0]) == 1 and texts[0].isdigit():
        texts.insert(group == ",", number)
    return [_plain(*text.replace(",", ".").split(".", 1)) for text in texts]


def _plain(whole: str, fraction: str = "") -> str:
    return f"{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip(".")
