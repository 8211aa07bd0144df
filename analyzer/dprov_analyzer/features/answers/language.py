"""Tell a text's language by its script and its stop words."""

import re
import unicodedata
from collections import Counter
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Final

import msgspec

_NAMES: Final = """af Afrikaans, ar Arabic, bg Bulgarian, ca Catalan, cs Czech, da Danish, de German,
    el Greek, en English, es Spanish, fa Persian, fi Finnish, fr French, he Hebrew, hi Hindi, hr Croatian,
    hu Hungarian, id Indonesian, it Italian, ja Japanese, ko Korean, lt Lithuanian, lv Latvian, mr Marathi,
    nl Dutch, no Norwegian, pl Polish, pt Portuguese, ro Romanian, ru Russian, sk Slovak, sl Slovene,
    sv Swedish, sw Swahili, th Thai, tl Tagalog, tr Turkish, uk Ukrainian, ur Urdu, vi Vietnamese,
    zh Chinese"""
# By the first word of a letter's name in Unicode.
_LANGUAGES_OF_SCRIPT: Final = {
    "LATIN": "en de fr es pt it nl sv da no fi pl cs sk sl hr hu ro tr ca id vi tl sw lt lv af",
    "CYRILLIC": "ru uk bg",
    "ARABIC": "ar fa ur",
    "DEVANAGARI": "hi mr",
    "CJK": "zh ja",
    "HIRAGANA": "ja",
    "HANGUL": "ko",
    "GREEK": "el",
    "HEBREW": "he",
    "THAI": "th",
}
# The library's English list also has every letter and country code, which are words in other languages.
_SHORT_ENGLISH_WORDS: Final = "a i am an as at be by do go he if in is it me my no of on or so to up us we"
_NOT_PROSE: Final = re.compile(r"```.*?```|`[^`\n]*`|(?<!\S)\S*[/@_=\\]\S*", re.DOTALL | re.ASCII)
_PARTICLES_OF_NAMES: Final = re.compile(r"(?<=\w )(?:(?:d[aeiu]|del|l[ae]|l[ao]s|el|v[ao]n) )+(?=[A-Z])")
_WORD: Final = re.compile(r"[\w'\u0900-\u0963]+")
_SAMPLE_CHARS: Final = 2000
_LEAST_LETTERS: Final = 8
# A letter of these scripts says as much as several Latin ones.
_LETTER_WEIGHTS: Final = {"CJK": 3, "HIRAGANA": 3, "KATAKANA": 3, "HANGUL": 3}
_LEAST_STOP_WORDS: Final = 2
_LEAST_SHARE_OF_STOP_WORDS: Final = 0.3


def language_name(code: str) -> str:
    return dict(map(str.split, _NAMES.split(","))).get(code, code.capitalize())


@cache
def _stop_word_lists() -> dict[str, list[str]]:
    """Read the data file of `stopwordsiso`. Importing the package would load some 50 more modules."""
    package = find_spec("stopwordsiso")
    assert package and package.origin
    data = Path(package.origin).with_name("stopwords-iso.json").read_bytes()
    return msgspec.json.decode(data, type=dict[str, list[str]])


@cache
def stop_words(language: str) -> frozenset[str]:
    words = set(_stop_word_lists().get(language, ()))
    if language == "en":
        words = {word for word in words if len(word) > 2} | set(_SHORT_ENGLISH_WORDS.split())
    return frozenset(words)


@lru_cache(maxsize=256)
def likely_languages(text: str) -> tuple[str, ...]:
    """List the languages that a text may be in, the likeliest first. It is empty if too little shows."""
    sample = _PARTICLES_OF_NAMES.sub("", _NOT_PROSE.sub(" ", text[:_SAMPLE_CHARS]))
    script = _main_script(sample)
    languages = _LANGUAGES_OF_SCRIPT.get(script, script.lower()).split()
    if len(languages) < 2 or script == "CJK":
        return tuple(languages)
    words = {word.lower() for word in _WORD.findall(sample) if _may_be_stop_word(word)}
    hits = {language: len(words & stop_words(language)) for language in languages}
    most = max(hits.values())
    # Two short words are easily those of another language too.
    is_slight = most == _LEAST_STOP_WORDS and hits.get("en") not in (None, 0, most)
    if is_slight or most < max(_LEAST_STOP_WORDS, _LEAST_SHARE_OF_STOP_WORDS * len(words)):
        return () if script == "LATIN" else tuple(languages)
    return tuple(sorted((code for code in hits if 2 * hits[code] >= most), key=lambda code: -hits[code]))


def _may_be_stop_word(word: str) -> bool:
    """Whether a word may show a language, which numbers, units and abbreviations do not."""
    return word == "I" or not (word.isupper() or any(map(str.isdigit, word)))


def _main_script(text: str) -> str:
    letters: Counter[str] = Counter()
    for letter, count in Counter(filter(str.isalpha, text)).items():
        script = unicodedata.name(letter, "").partition(" ")[0]
        letters[script] += count * _LETTER_WEIGHTS.get(script, 1)
    if letters.total() < _LEAST_LETTERS:
        return ""
    # Japanese mixes three scripts, and only it has hiragana.
    if letters["HIRAGANA"]:
        letters["HIRAGANA"] += letters.pop("CJK", 0) + letters.pop("KATAKANA", 0)
    script, count = letters.most_common(1)[0]
    return script if 3 * count >= 2 * letters.total() else ""
