"""Learn which values are new in every run, such as ticket ids and timings, from how a case's takes differ.

Takes also differ because the model does. So a value counts only if the agent or a tool made it, and the
model's choices do not explain it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Final, NamedTuple

from dprov_analyzer.recording.tokens import NOTABLE_TOKEN, Token
from dprov_otel.wording import words_of

_NUMBER: Final = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?(ms|s|us|ns|secs?)?")
_UNIT_AFTER: Final = re.compile(r" ?(?:ms|µs|s|secs?|(?:milli)?seconds)\b")
_TIMING_WORDS: Final = frozenset({"ms", "elapsed", "took", "latency", "millis", "runtime", "uptime"})
_DURATION_WORDS: Final = frozenset({"duration", "time", "seconds", "secs", "s"})
# A status code that differs shows a flaky tool. A code that no take has must still be a miss.
_STATE_WORDS: Final = frozenset({"status", "code", "http", "exit", "returncode", "errno"})
_ID_WORDS: Final = frozenset(
    {
        "id",
        "ids",
        "ref",
        "reference",
        "ticket",
        "receipt",
        "confirmation",
        "nonce",
        "hash",
        "pid",
        "port",
        "job",
        "issue",
    }
)
_PLAIN_WORDS: Final = re.compile(r"(?:[A-Z]?[a-z]+[_-]?)+|[A-Z_-]+")
_PRONOUNCEABLE: Final = re.compile(r"(?!.*(?i:[^aeiouy]{4}))(?=.*[aeiou].*[aeiou])[A-Z]?[a-z]+")
_PHRASE: Final = re.compile(r"\b[^\W\d]++(?:[ ,.']++[^\W\d]*+)++")
_PREFIX: Final = re.compile(r"(?:[A-Za-z]+[_-])*")
_DIGITS: Final = re.compile(r"\d+")
_HEX: Final = re.compile(r"[0-9a-fA-F_-]+")
_LENGTH_SLACK_CHARS: Final = 2
# Shorter values turn up by chance, as counts and indexes.
MIN_DISTINCT_CHARS: Final = 3


class Slot(NamedTuple):
    """Where a value stands, in terms that hold for every take."""

    # Such as `result of create_ticket`, and how many such parts came before.
    source: str
    source_number: int
    # The word before the value, and how many values of this part followed it before.
    lead: str
    lead_number: int


@dataclass(frozen=True)
class Input:
    """A part of a request that the agent or a tool made, where a take first sends it."""

    text: str
    source: str
    source_number: int
    # The tool calls that the model had asked for until then.
    tool_calls: tuple[str, ...]
    # The index of the call that sent it.
    call: int


@dataclass
class TakeEvidence:
    inputs: list[Input] = field(default_factory=list)
    # The text of each reply.
    replies: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Shape:
    """What the values of a volatile slot look like."""

    samples: tuple[str, ...]

    def fits(self, value: str) -> bool:
        if all(numbers := [_NUMBER.fullmatch(sample) for sample in self.samples]):
            number = _NUMBER.fullmatch(value)
            if number and bool(number[1]) in {bool(sample and sample[1]) for sample in numbers}:
                return value[0] != "-" or any(sample[0] == "-" for sample in self.samples)
        if _DIGITS.sub("0", value) in {_DIGITS.sub("0", sample) for sample in self.samples}:
            return True
        prefix = _common_prefix(self.samples)
        rest, rests = value.removeprefix(prefix), [sample[len(prefix) :] for sample in self.samples]
        lengths = {len(sample) for sample in rests}
        slack = _LENGTH_SLACK_CHARS if len(lengths) > 1 else 0
        if not value.startswith(prefix) or not min(lengths) - slack <= len(rest) <= max(lengths) + slack:
            return False
        joined = "".join(rests)
        if _HEX.fullmatch(joined) and len(joined) >= 16:
            return _HEX.fullmatch(rest) is not None
        # A word such as `Forbidden` may have the right length.
        return not (len(rest) >= 6 and _PRONOUNCEABLE.fullmatch(rest) and joined != joined.lower())


def _common_prefix(samples: Sequence[str]) -> str:
    prefixes = {match[0] for sample in samples if (match := _PREFIX.match(sample))}
    shortest = min(prefixes, key=len)
    return shortest if all(prefix.startswith(shortest) for prefix in prefixes) else ""


class _Sighting(NamedTuple):
    take: int
    input: Input
    token: Token


# `tokens_in`, with a cache, since takes and cases share most of their texts.
Tokenize = Callable[..., list[Token]]
# For one take: the volatile tokens of each input, by its text and the token's start.
Volatile = dict[str, dict[int, Shape]]


def learn_volatile(cases: Sequence[Sequence[TakeEvidence]], tokenize: Tokenize) -> list[list[Volatile]]:
    """Find, for each take of each case, the values that may differ in another run.

    What one case shows of a tool's field also holds in others, unless their own takes contradict it.
    """
    slots = [_sightings(takes, tokenize) for takes in cases]
    learned: list[dict[Slot, Shape]] = []
    pooled: dict[tuple[str, str], Shape] = {}
    for takes, own in zip(cases, slots, strict=True):
        learned.append(_volatile_slots(takes, own))
        for slot, shape in learned[-1].items():
            if slot.source.startswith("result of "):
                pooled.setdefault((slot.source, slot.lead), shape)
    results = []
    for takes, own, shapes in zip(cases, slots, learned, strict=True):
        volatile: list[Volatile] = [defaultdict(dict) for _ in takes]
        for slot, sightings in own.items():
            found = shapes.get(slot)
            if not found and (other := pooled.get((slot.source, slot.lead))):
                first = sightings[0]
                is_alone = len(sightings) == 1 and not _is_echo(first, takes)
                found = other if (is_alone or _is_timing(first)) and other.fits(first.token.text) else None
            if found:
                for take, part, token in sightings:
                    volatile[take][part.text][token.start] = found
        for slot, shape in shapes.items():
            for take in set(range(len(takes))) - {sighting.take for sighting in own[slot]}:
                for part, token in _ids_without_digits(slot, shape, takes[take], tokenize):
                    volatile[take][part.text][token.start] = shape
        results.append(volatile)
    return results


def _ids_without_digits(
    slot: Slot, shape: Shape, take: TakeEvidence, tokenize: Tokenize
) -> Iterator[tuple[Input, Token]]:
    """Yield a random id that happens to have no digit, and so was taken for a plain word."""
    for part in take.inputs:
        if (part.source, part.source_number) == slot[:2]:
            after_lead = [token for token in tokenize(part.text, all_words=True) if token.lead == slot.lead]
            if after_lead and len(after_lead[-1].text) >= 6 and shape.fits(after_lead[-1].text):
                yield part, after_lead[-1]


def _sightings(takes: Sequence[TakeEvidence], tokenize: Tokenize) -> dict[Slot, list[_Sighting]]:
    sightings: dict[Slot, list[_Sighting]] = defaultdict(list)
    sent = Counter(part.text for take in takes for part in take.inputs)
    for number, take in enumerate(takes):
        for part in take.inputs:
            if sent[part.text] >= len(takes) > 1 and not part.source.startswith("result of "):
                continue
            leads = Counter[str]()
            for token in tokenize(part.text):
                if token.kind in ("word", "time"):
                    slot = Slot(part.source, part.source_number, token.lead, leads[token.lead])
                    leads[token.lead] += 1
                    sightings[slot].append(_Sighting(number, part, token))
    return sightings


def _volatile_slots(takes: Sequence[TakeEvidence], slots: dict[Slot, list[_Sighting]]) -> dict[Slot, Shape]:
    samples = {slot: tuple(sighting.token.text for sighting in seen) for slot, seen in slots.items()}
    varying = [slot for slot in slots if len(set(samples[slot])) > 1]
    # A value that two takes have, in whatever place, comes from their data.
    owners: dict[str, set[int]] = defaultdict(set)
    for seen in slots.values() if varying else ():
        for sighting in seen:
            owners[sighting.token.text].add(sighting.take)
    volatile, numbers = [], []
    for slot in varying:
        seen, values = slots[slot], samples[slot]
        if all(map(_is_timing, seen)):
            volatile.append(slot)
        elif all(_is_echo(sighting, takes) for sighting in seen):
            continue
        elif seen[0].token.kind == "time":
            volatile.append(slot)
        elif all(map(_NUMBER.fullmatch, values)) and not is_id_word(slot.lead):
            numbers.append(slot)
        elif _are_ids(values) and all(
            len(owners[value]) == 1 or len(value) <= MIN_DISTINCT_CHARS for value in values
        ):
            volatile.append(slot)
    fresh = {value for slot in volatile for value in samples[slot]}

    @cache
    def without_fresh(tool_call: str) -> str:
        return NOTABLE_TOKEN.sub(lambda match: "" if match[0] in fresh else match[0], tool_call)

    volatile += [slot for slot in numbers if _varies_by_itself(slots[slot], without_fresh)]
    return {slot: Shape(samples[slot]) for slot in volatile}


def _are_ids(values: Sequence[str]) -> bool:
    if len(set(values)) < len(values):
        return False
    # Codes of letters, such as booking references, have one length. Words that happen to differ do not.
    is_code = len(values) >= 3 and len(set(map(len, values))) == 1
    is_code = is_code and len(values[0]) >= (5 if values[0].isupper() else 8)
    return is_code or not all(map(_PLAIN_WORDS.fullmatch, values))


def _varies_by_itself(seen: Sequence[_Sighting], without_fresh: Callable[[str], str]) -> bool:
    """Whether a number mostly differs between takes in which the model made the same tool calls."""
    words = words_of(seen[0].token.lead)
    if not _STATE_WORDS.isdisjoint(words) and all(len(sighting.token.text) <= 3 for sighting in seen):
        return False
    values = [sighting.token.text for sighting in seen]
    digits = min(map(len, values)) if len(set(values)) == len(values) and "".join(values).isdigit() else 0
    # No choice of the model explains a duration, nor a long number that is new every time.
    if digits >= 6 or not _DURATION_WORDS.isdisjoint(words):
        return True
    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for _, part, token in seen:
        calls = tuple(map(without_fresh, part.tool_calls))
        # Nor does the wording of a call explain what looks like a serial number.
        groups[(_PHRASE.sub("", calls[-1]),) if calls and digits >= 4 else calls].append(token.text)
    return any(len(set(group)) > max(1, min(2, len(group) / 2)) for group in groups.values())


def _is_timing(sighting: _Sighting) -> bool:
    token = sighting.token
    if not (number := _NUMBER.fullmatch(token.text)):
        return False
    words = words_of(token.lead)
    has_unit = bool(number[1] or _UNIT_AFTER.match(sighting.input.text, token.end))
    is_fraction = "." in token.text and not _DURATION_WORDS.isdisjoint(words)
    return has_unit or is_fraction or not _TIMING_WORDS.isdisjoint(words)


def _is_echo(sighting: _Sighting, takes: Sequence[TakeEvidence]) -> bool:
    """Whether an earlier reply had the value, as it has the id of a tool call."""
    value = sighting.token.text
    replies = takes[sighting.take].replies[: sighting.input.call]
    return len(value) >= MIN_DISTINCT_CHARS and any(value in reply for reply in reversed(replies))


def is_id_word(word: str) -> bool:
    return not _ID_WORDS.isdisjoint(words_of(word)[-1:])
