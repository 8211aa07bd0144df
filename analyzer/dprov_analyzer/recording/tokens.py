"""Split text into the values that may differ between runs."""

import re
from typing import Final, Literal, NamedTuple

from dprov_analyzer.features.arguments.date_formats import is_time_key, read_epoch

# These enclose what one of the user's masks matched.
MASK_START, MASK_END = "\ue000", "\ue001"
# A redacted value. It has a number if a reply repeats it.
REDACTION: Final = re.compile(r"\[REDACTED(?: \d+)?\]")

_ISO_DAY: Final = r"\d{4}-\d\d-\d\d"
_COMPACT_TIME: Final = r"\d{8}[Tt]\d{6}"
_MONTH: Final = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CLOCK: Final = (
    r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm]\b)?(?:[Zz]\b|[+-]\d\d:?\d\d| (?:UTC|GMT)\b)?"
)
# Only where a date is. The gate's reader says what it means.
_TIME: Final = (
    r"(?=[\dA-FJM-OSTW])(?<!\d)(?:(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
    rf"(?:{_ISO_DAY}|\d{{4}}/\d\d/\d\d|\d\d?[/.]\d\d?[/.]\d{{4}}|\d\d? {_MONTH},? \d{{4}}"
    rf"|{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}})(?:(?:[Tt_]|,? (?:at )?){_CLOCK})?"
    rf"|{_COMPACT_TIME}[Zz]?|{_CLOCK})(?!\d)"
)
_LETTER: Final = rf"(?:(?!{_ISO_DAY}|(?<!\d){_COMPACT_TIME}(?!\d))[\w-])"
_BASE64: Final = r"[A-Za-z0-9+/]{14,128}==?(?![\w=])"
_WORD: Final = rf"{_BASE64}|{_LETTER}+(?:(?<=\d)\.\d{_LETTER}*)*"
# Not within a word, nor at the letter of an escape such as \n.
_WORD_START: Final = r"(?:(?<![\w\\-])|(?<=\\[nrt])|(?<=\\)(?![nrtu]))"
# A word with a digit or with two capitals, one that is a whole JSON string, a long file name, or base64.
_NOTABLE: Final = (
    r"(?=[\w-]*?\d|[\w-]*?[A-Z][a-z_-]*+[A-Z]"
    rf"""|(?<=["'])[\w-]{{6,}}+\\*+["'](?!:)|(?<=/)[\w-]{{8}}|{_BASE64})"""
)


def _tokenizer(word_start: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?P<mask>{MASK_START}[^{MASK_START}{MASK_END}]*{MASK_END})|(?P<secret>{REDACTION.pattern})|(?P<time>{_TIME})"
        rf"|{word_start}(?:(?P<blob>[A-Za-z0-9+/]{{200,}}=*)|(?P<word>{_WORD}))",
        re.ASCII,
    )


# The token at a given place.
VALUE: Final = _tokenizer("")
ANY_TOKEN: Final = _tokenizer(_WORD_START)
NOTABLE_TOKEN: Final = _tokenizer(_WORD_START + _NOTABLE)

_LOOK_BACK_CHARS: Final = 64
_REVERSED_PLAIN_WORD: Final = re.compile(r"(?<![\w-])[A-Za-z_-]*[A-Za-z](?![\w-])", re.ASCII)
_ESCAPE: Final = re.compile(r"\\+[nrt]")


class Token(NamedTuple):
    start: int
    end: int
    text: str
    kind: Literal["mask", "secret", "time", "word"]
    # The last plain word before it: a field's name, or a word such as `ticket` or `took`.
    lead: str


def tokens_in(text: str, all_words: bool = False) -> list[Token]:
    """List the notable tokens of a text, or with `all_words` the plain words too."""
    tokens = []
    for match in (ANY_TOKEN if all_words else NOTABLE_TOKEN).finditer(text):
        if match.lastgroup != "blob":
            lead = lead_word(text, match.start())
            is_epoch = read_epoch(match[0]) and is_time_key(lead)
            kind = "time" if is_epoch else match.lastgroup
            tokens.append(Token(*match.span(), match[0], kind, lead))  # type: ignore[arg-type]
    return tokens


def lead_word(text: str, position: int) -> str:
    before = _ESCAPE.sub(" ", text[max(0, position - _LOOK_BACK_CHARS) : position])
    match = _REVERSED_PLAIN_WORD.search(before[::-1])
    return match[0][::-1] if match else ""
