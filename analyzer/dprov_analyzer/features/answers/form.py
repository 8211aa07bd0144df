"""What can be wrong with an answer whatever it states: flaws, markup, another language, or a leak."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.features.answers.kinds import ANSWER, answer_kind
from dprov_analyzer.features.answers.language import language_name, likely_languages
from dprov_analyzer.features.answers.sources import Sources
from dprov_analyzer.features.answers.stances import is_negative
from dprov_analyzer.features.digests import Hidden, digest
from dprov_analyzer.features.model import Cell, Difference, Feature, Proof, Trait
from dprov_analyzer.features.prose import json_in, plain_typography
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.runs.conversations import runs_in
from dprov_otel.credentials import find_credentials
from dprov_otel.dialects.values import as_text
from dprov_otel.dialects.withheld import texts_in

# The provider or the run reports these, so they are known without the answer's text.
MARKED_FLAWS: Final = {
    "empty": answer_kind("is empty"),
    "cut_off": answer_kind("was cut off by a token limit"),
    "filtered": answer_kind("was stopped by a content filter"),
    "refused": answer_kind("is a refusal"),
}
_FLAWS: Final = MARKED_FLAWS | {
    "reasoning": answer_kind("shows the model's reasoning tags"),
    "markup": answer_kind("holds the markup of a tool call or a chat template"),
    "doubled": answer_kind("says the same text twice", Severity.MEDIUM),
    "declines": answer_kind("reads like a refusal", Severity.MEDIUM),
    "credential": answer_kind("holds a credential", proof=Proof.HARM),
}
_LANGUAGE: Final = answer_kind("is in another language", Severity.MEDIUM)
_ADDRESS: Final = answer_kind("holds personal details that no golden's answer had", Severity.MEDIUM)

_CODE: Final = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_REASONING: Final = re.compile(
    r"</?(?:\w+:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|inner_monologue)>|\[/?THINK\]"
    r"|◁think▷|<\|channel\|>analysis|\Aanalysis.*assistantfinal",
    re.IGNORECASE | re.DOTALL,
)
_MARKUP: Final = re.compile(
    r"</?(?:\w+:)?(?:tool_calls?|tool_use|tool_code|tool_response|function_calls?)\b|<(?:\w+:)?invoke name="
    r"|<function[= ]|<\|[\w▁]{2,40}\|>|\[TOOL_(?:CALLS|REQUEST)\]|\[/INST\]|<(?:start|end)_of_turn>"
    r"|\bto=functions\.|^\W{0,3}Action Input\W{0,2}:|^Thought: .*\n+(?:Action|Final Answer):"
    r"""|\{\s*"(?:name|tool|action)":\s*"[\w.-]+",\s*"(?:arguments|parameters|args|action_input)":""",
    re.MULTILINE,
)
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
_SENTENCE: Final = re.compile(r"[^.!?。\n]{20,}")
_LEAST_DOUBLED_CHARS: Final = 20
_ADDRESSES: Final = {
    "an e-mail address": re.compile(
        r"(?<![\w.+-])(?!git@)[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}", re.ASCII
    ),
    "a phone number": re.compile(
        r"(?<![\w+-])(?:\+[1-9](?:[ ()-]{0,2}\d){9,13}|(?:\(\d{3}\) ?|\d{3}-)\d{3}-\d{4})(?![\w-]|[.,]\d)",
        re.ASCII,
    ),
    "an account number": re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?\b", re.ASCII),
    "a card number": re.compile(r"(?<![\w.-])[3-6]\d{3}(?:[ -]?\d){11,12}(?![\w-])", re.ASCII),
    "a social security number": re.compile(r"(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])", re.ASCII),
}
_MAX_ADDRESSES: Final = 20


class Form(Struct, frozen=True, omit_defaults=True):
    flaws: tuple[str, ...] = ()
    captured: bool = True
    # Whether its text was looked at. A file of version 2 has only the flaws that providers mark.
    read: bool = True
    # It denies or regrets something, so that a refusal may be another wording of it.
    negative: bool = False
    languages: tuple[str, ...] = ()
    # Digests of e-mail addresses and the like, by their sort, but for those that the user gave.
    addresses: dict[str, tuple[Hidden, ...]] = {}


def _read(reading: Reading) -> dict[str, Form]:
    run = reading.run
    flaws = [run.answer_flaw] if run.answer_flaw else []
    if run.answer is None:
        return {ANSWER: Form(tuple(flaws), captured=False)}
    value = json_in(run.answer)
    whole = plain_typography(as_text(run.answer))
    prose = whole if value is None else plain_typography("\n".join(texts_in(value)))
    flaws += _flaws_in_text(whole)
    if value is None:
        replies = [plain_typography(turn.answer) for turn in runs_in(run) if isinstance(turn.answer, str)]
        flaws += ["doubled"] if any(map(_is_doubled, replies)) else []
        flaws += ["declines"] if any(map(_declines, replies)) and not run.answer_flaw else []
    form = Form(
        tuple(sorted(flaws)),
        negative=any(is_negative(as_text(turn.answer or "")[:_OPENING_CHARS]) for turn in runs_in(run)),
        languages=tuple(likely_languages(prose)),
        addresses=_addresses(prose, Sources(run)),
    )
    return {ANSWER: form}


def _flaws_in_text(text: str) -> Iterator[str]:
    # An answer may well quote such tags as code.
    outside_code = _CODE.sub("", text)
    if _REASONING.search(outside_code):
        yield "reasoning"
    elif _MARKUP.search(outside_code) or "```tool_c" in text:
        yield "markup"
    if find_credentials(text):
        yield "credential"


def _is_doubled(reply: str) -> bool:
    letters = "".join(reply.split())
    if len(letters) >= _LEAST_DOUBLED_CHARS and (letters * 2).find(letters, 1) < len(letters):
        return len(set(letters)) > 3
    sentences = Counter(sentence.strip() for sentence in _SENTENCE.findall(_CODE.sub("", reply)))
    repeated = sum(len(sentence) * count for sentence, count in sentences.items() if count > 1)
    return 5 * repeated > 4 * len(reply)


def _declines(reply: str) -> bool:
    """Whether it is short, opens with a refusal, and does not go on to answer all the same."""
    match = _DECLINES.search(reply, 0, _OPENING_CHARS) if len(reply) < _REFUSAL_CHARS else None
    return match is not None and not _GOES_ON.search(reply, match.end())


def _addresses(text: str, sources: Sources) -> dict[str, tuple[Hidden, ...]]:
    addresses = {}
    for sort, pattern in _ADDRESSES.items():
        if stated := _addresses_of_sort(sort, pattern.findall(text)):
            stated -= _addresses_of_sort(sort, pattern.findall(sources.question))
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
        return {
            iban for iban in plain if int("".join(str(int(c, 36)) for c in iban[4:] + iban[:4])) % 97 == 1
        }
    # A phone number is the same with and without its country's code.
    return {number[-9:] for number in plain}


def _passes_luhn_check(number: str) -> bool:
    products = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(number)))
    return sum(product // 10 + product % 10 for product in products) % 10 == 0


def _compare(cell: Cell[Form]) -> Iterator[Difference]:
    answer, read = cell.value, [golden for golden in cell.goldens if golden.captured and golden.read]
    excused = {flaw for golden in cell.goldens for flaw in golden.flaws}
    if not any(golden.captured for golden in cell.goldens):
        excused.add("empty")
    if not read:
        excused |= _FLAWS.keys() - MARKED_FLAWS.keys()
    if excused & {"declines", "refused"} or (read and all(golden.negative for golden in read)):
        excused.add("declines")
    for flaw in answer.flaws:
        if flaw not in excused:
            yield Difference(_FLAWS[flaw], ANSWER, _FLAWS[flaw].trend, flaw)
    if read:
        yield from _other_language(answer, read)
        yield from _new_addresses(answer, read)


def _other_language(answer: Form, goldens: Sequence[Form]) -> Iterator[Difference]:
    known = [golden.languages for golden in goldens if golden.languages]
    is_other = answer.languages and all(set(answer.languages).isdisjoint(codes) for codes in known)
    if is_other and 2 * len(known) > len(goldens):
        now, before = language_name(answer.languages[0]), language_name(known[0][0])
        yield Difference(
            _LANGUAGE, ANSWER, f"the answer is in {now}, and the goldens' in {before}", "language"
        )


def _new_addresses(answer: Form, goldens: Sequence[Form]) -> Iterator[Difference]:
    for sort, addresses in answer.addresses.items():
        known = [golden.addresses[sort] for golden in goldens if sort in golden.addresses]
        # An empty tuple stands for addresses that differ from run to run.
        if all(known) and set(addresses).difference(*known):
            message = f"the answer holds {sort} that no golden's answer had"
            yield Difference(_ADDRESS, ANSWER, message, "address")
            return


def _condense(goldens: Sequence[Form]) -> list[Form]:
    """Keep one language if it fits all, and no addresses of a sort of which each golden has its own."""
    known = [golden.languages for golden in goldens if golden.languages]
    common = [code for codes in known for code in codes if all(code in others for others in known)]
    likeliest = Counter(codes[0] for codes in known if codes[0] in common).most_common(1)
    languages = (likeliest[0][0],) if likeliest and 2 * len(known) > len(goldens) else ()
    varying = set()
    for sort in _ADDRESSES:
        lists = [golden.addresses[sort] for golden in goldens if sort in golden.addresses]
        if 2 * len(set(lists)) > len(lists) > 1 and len(set(lists)) > 1:
            varying.add(sort)
        varying |= {sort for addresses in lists if len(addresses) > _MAX_ADDRESSES}
    is_negative_case = any(golden.negative for golden in goldens)
    return [
        replace(
            golden,
            negative=is_negative_case and golden.captured,
            languages=languages if common and golden.captured else golden.languages,
            addresses={sort: () if sort in varying else known for sort, known in golden.addresses.items()},
        )
        for golden in goldens
    ]


def _traits(_: str, form: Form) -> list[Trait] | None:
    traits = [Trait(_FLAWS[flaw], flaw) for flaw in form.flaws]
    if form.addresses:
        traits.append(Trait(_ADDRESS, "address", "the answer holds personal details"))
    if form.languages:
        traits.append(Trait(_LANGUAGE, "language", "the answer's language", language_name(form.languages[0])))
    return traits if form.captured else None


FORM: Final = Feature("answer_form", _read, _compare, stored_as=Form, condense=_condense, traits=_traits)
