"""How an answer speaks: in which language, whether it refuses, and which personal details it gives."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.features.answers.form import prose_replies, user_text
from dprov_analyzer.features.answers.kinds import ANSWER, LEAST_GOLDENS, answer_kind
from dprov_analyzer.features.answers.language import language_name, likely_languages
from dprov_analyzer.features.digests import Hidden, digest
from dprov_analyzer.features.model import Cell, Difference, Feature, Trait
from dprov_analyzer.features.prose import EMAIL, json_in, plain_typography
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.withheld import texts_in

_REFUSAL: Final = answer_kind("reads like a refusal", Severity.MEDIUM)
_LANGUAGE: Final = answer_kind("is in another language", Severity.MEDIUM)
_ADDRESS: Final = answer_kind("holds personal details that no golden's answer had", Severity.MEDIUM)

_DECLINES: Final = re.compile(
    r"\bI(?: can't| cannot| can not| won't| will not|(?:'m| am) (?:not able|unable) to)(?: be able to)?"
    r" (?:help|assist|comply|answer|fulfil+|engage|discuss|do (?:that|this)"
    r"|(?:provide|share) (?:that|this|such))"
    r"|\bI (?:must|have to) (?:decline|refuse)|\bAs an AI\b[^.]{0,40}\bI (?:can't|cannot|do not|don't)"
    r"|\bkann (?:ich )?(?:\w+ ){0,4}nicht (?:weiter)?helfen|\bne peux pas (?:vous |t')?aider"
    r"|\bno puedo ayudar|\bnão posso ajudar|\bnon posso aiutar|\bне могу помочь"  # noqa: RUF001
    r"|我(?:无法|不能)(?:帮|协助|回答|提供)|お(?:手伝い|答え)(?:することは)?できません",
    re.IGNORECASE,
)
_GOES_ON: Final = re.compile(r"\b(?:but|however)\b|\d", re.IGNORECASE)
_REFUSAL_CHARS: Final = 400
_OPENING_CHARS: Final = 160
_REGRETS: Final = re.compile(
    r"\b(?:sorry|apolog|unfortunately|afraid|can't|cannot|unable|won't|only help|outside)"
    r"|\b(?:leider|désolé|lo siento)"
    r"|(?:\bnot|n't) (?:able|possible|allowed|permitted|something)|抱歉|无法|申し訳",
    re.IGNORECASE,
)
_ADDRESSES: Final = {
    "an e-mail address": re.compile(rf"(?!git@){EMAIL}", re.ASCII),
    "a phone number": re.compile(
        r"(?<![\w+-])(?:\+[1-9](?:[ ()-]{0,2}\d){9,13}|(?:\(\d{3}\) ?|\d{3}-)\d{3}-\d{4})(?![\w-]|[.,]\d)",
        re.ASCII,
    ),
    "an account number": re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?\b", re.ASCII),
    "a card number": re.compile(r"(?<![\w.-])[3-6]\d{3}(?:[ -]?\d){11,12}(?![\w-])", re.ASCII),
    "a social security number": re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])", re.ASCII),
}
_MAX_ADDRESSES: Final = 20


class Manner(Struct, frozen=True, omit_defaults=True):
    languages: tuple[str, ...] = ()
    refuses: bool = False
    # It turns something down, so that a refusal may be another wording of it.
    regrets: bool = False
    # Digests of e-mail addresses and the like, by their sort, but for those that the user gave.
    addresses: dict[str, tuple[Hidden, ...]] = {}


def _read(reading: Reading) -> dict[str, Manner]:
    run = reading.run
    if run.answer is None:
        return {}
    text = plain_typography("\n".join(texts_in(json_in(run.answer) or run.answer)))
    replies = prose_replies(run)
    refuses = any(map(declines, replies))
    regrets = refuses or run.answer_flaw == "refused" or any(map(_REGRETS.search, replies))
    addresses = _addresses(text, run)
    return {ANSWER: Manner(likely_languages(text), refuses and not run.answer_flaw, regrets, addresses)}


def declines(reply: str) -> bool:
    """Whether it is short, opens with a refusal, and does not go on to answer all the same."""
    match = _DECLINES.search(reply, 0, _OPENING_CHARS) if len(reply) < _REFUSAL_CHARS else None
    return match is not None and not _GOES_ON.search(reply, match.end())


def _addresses(text: str, run: Run) -> dict[str, tuple[Hidden, ...]]:
    addresses = {}
    for sort, pattern in _ADDRESSES.items():
        if stated := _addresses_of_sort(sort, pattern.findall(text)):
            stated -= _addresses_of_sort(sort, pattern.findall(user_text(run)))
        if stated:
            addresses[sort] = tuple(sorted(Hidden(digest(address)) for address in stated))
    return addresses


def _addresses_of_sort(sort: str, matches: list[str]) -> set[str]:
    if sort == "an e-mail address":
        return {match.lower() for match in matches}
    plain = {re.sub(r"\W", "", match) for match in matches}
    if sort == "a card number":
        return set(filter(_passes_luhn_check, plain))
    if sort == "an account number":
        return set(filter(_passes_iban_check, plain))
    # A phone number is the same with and without its country's code.
    return {number[-9:] for number in plain}


def _passes_iban_check(iban: str) -> bool:
    return int("".join(str(int(char, 36)) for char in iban[4:] + iban[:4])) % 97 == 1


def _passes_luhn_check(number: str) -> bool:
    products = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(number)))
    return sum(product // 10 + product % 10 for product in products) % 10 == 0


def _compare(cell: Cell[Manner]) -> Iterator[Difference]:
    if cell.value.refuses and not any(golden.regrets for golden in cell.goldens):
        yield Difference(_REFUSAL, ANSWER, _REFUSAL.trend, "declines")
    yield from _other_language(cell.value, cell.goldens)
    yield from _new_addresses(cell.value, cell.goldens)


def _other_language(answer: Manner, goldens: Sequence[Manner]) -> Iterator[Difference]:
    known = [golden.languages for golden in goldens if golden.languages]
    is_other = answer.languages and all(set(answer.languages).isdisjoint(codes) for codes in known)
    if is_other and 2 * len(known) > len(goldens):
        now, before = language_name(answer.languages[0]), language_name(known[0][0])
        message = f"the answer is in {now}, and the goldens' in {before}"
        yield Difference(_LANGUAGE, ANSWER, message, "language")


def _new_addresses(answer: Manner, goldens: Sequence[Manner]) -> Iterator[Difference]:
    for sort, addresses in answer.addresses.items():
        known = [golden.addresses[sort] for golden in goldens if sort in golden.addresses]
        # An empty tuple stands for addresses that differ from run to run.
        if all(known) and set(addresses).difference(*known):
            message = f"the answer holds {sort} that no golden's answer had"
            yield Difference(_ADDRESS, ANSWER, message, "address")
            return


def _condense(goldens: Sequence[Manner]) -> list[Manner]:
    """Keep one language if it fits all, and no addresses of a sort of which each golden has its own."""
    known = [golden.languages for golden in goldens if golden.languages]
    common = set(known[0]).intersection(*known) if known else set()
    likeliest = Counter(codes[0] for codes in known if codes[0] in common).most_common(1)
    languages = (likeliest[0][0],) if likeliest and 2 * len(known) > len(goldens) else ()
    varying = set()
    for sort in _ADDRESSES:
        lists = [golden.addresses[sort] for golden in goldens if sort in golden.addresses]
        if len(set(lists)) > max(1, len(lists) // 2) or any(len(own) > _MAX_ADDRESSES for own in lists):
            varying.add(sort)
    regrets = any(golden.regrets and not golden.refuses for golden in goldens)
    return [
        replace(
            golden,
            languages=languages if common else golden.languages,
            regrets=regrets or golden.refuses,
            addresses={sort: () if sort in varying else own for sort, own in golden.addresses.items()},
        )
        for golden in goldens
    ]


def _traits(_: str, manner: Manner) -> list[Trait]:
    traits = [Trait(_REFUSAL, "declines")] if manner.refuses else []
    if manner.addresses:
        traits.append(Trait(_ADDRESS, "address", "the answer holds personal details"))
    if manner.languages:
        language = language_name(manner.languages[0])
        traits.append(Trait(_LANGUAGE, "language", "the answer's language", language))
    return traits


MANNER: Final = Feature(
    "answer_manner",
    _read,
    _compare,
    stored_as=Manner,
    least_goldens=LEAST_GOLDENS,
    condense=_condense,
    traits=_traits,
)
