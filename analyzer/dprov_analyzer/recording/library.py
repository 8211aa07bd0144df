"""A folder of recordings, indexed so that the calls which a request may match are found quickly."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import zip_longest
from typing import Any, Final, NamedTuple

from dprov_analyzer.recording.calls import Call, Take
from dprov_analyzer.recording.files import Recording
from dprov_analyzer.recording.parts import Part, PartNamer, as_text, is_from_model, parts_of
from dprov_analyzer.recording.redaction import Vault
from dprov_analyzer.recording.replies import reply_data, reply_text
from dprov_analyzer.recording.routes import AZURE_V1
from dprov_analyzer.recording.templates import Hole, Pattern, split_at_holes
from dprov_analyzer.recording.tokens import MASK_END, MASK_START, tokens_in
from dprov_analyzer.recording.volatile import (
    MIN_DISTINCT_CHARS,
    Input,
    TakeEvidence,
    Volatile,
    learn_volatile,
)
from dprov_otel.privacy import redactor

_END_CHARS: Final = 256


class Template(NamedTuple):
    pattern: Pattern
    holes: tuple[Hole, ...]


@dataclass(frozen=True, eq=False)
class RecordedCall:
    call: Call
    context: str
    take: int
    # The take's place among the contexts, and the call's within the take.
    order: int
    place: int
    # When the take began. None in a version 1 file.
    time: datetime | None
    # One for each part of the request.
    templates: list[Template]
    # Values that the take has both where they vary and where they do not. A reply may mean either.
    ambiguous: frozenset[str]

    @property
    def key(self) -> tuple[str, int, int]:
        return self.context, self.take, self.place


@dataclass(eq=False)
class TrieNode:
    """The requests that begin with the same parts."""

    by_text: dict[str, "TrieNode"] = field(default_factory=lambda: defaultdict(TrieNode))
    # Grouped by the lengths of the literal text at both ends, and then by that text.
    by_pattern: dict[tuple[int, int], dict[tuple[str, str], dict[Pattern, "TrieNode"]]] = field(
        default_factory=dict
    )
    # Those that end here, by context.
    calls: dict[str, list[RecordedCall]] = field(default_factory=dict)

    def child(self, pattern: Pattern) -> "TrieNode":
        """Return the node that follows with this part, and add it if it is new."""
        if len(pattern.literals) == 1:
            return self.by_text[pattern.literals[0]]
        head, tail = pattern.literals[0][:_END_CHARS], pattern.literals[-1][-_END_CHARS:]
        children = self.by_pattern.setdefault((len(head), len(tail)), {}).setdefault((head, tail), {})
        return children.get(pattern) or children.setdefault(pattern, TrieNode())

    def patterns_like(self, text: str) -> Iterator[tuple[Pattern, "TrieNode"]]:
        """Yield the children with holes whose part begins and ends as the text does."""
        for (head, tail), by_ends in self.by_pattern.items():
            yield from by_ends.get((text[:head], text[-tail:]), {}).items()


class Library:
    def __init__(self, recordings: Sequence[Recording], masks: Sequence[str] = ()) -> None:
        self.recordings = {recording.context: recording for recording in recordings}
        self.has_version_1 = any(take.time is None for own in recordings for take in own.takes)
        self.root = TrieNode()
        self.calls: dict[str, list[RecordedCall]] = {}
        self._masks = [re.compile(mask) for mask in masks]
        self._tokenize = cache(tokens_in)
        self._patterns: dict[tuple[tuple[str, ...], tuple[bool, ...]], Pattern] = {}
        # By field and the id of the value, since the calls of a recording share theirs.
        self._texts: dict[tuple[str, int], str] = {}
        self._version_1_vault = Vault(redactor().policy, by_name=True)
        evidence = [list(map(self._evidence, recording.takes)) for recording in recordings]
        learned = learn_volatile(evidence, self._tokenize)
        for recording, inputs, volatile in zip(recordings, evidence, learned, strict=True):
            self.calls[recording.context] = [
                call
                for number in range(len(recording.takes))
                for call in self._indexed(recording, number, inputs[number], volatile[number])
            ]

    @property
    def services(self) -> set[str]:
        lines = {recorded.call.request.line for calls in self.calls.values() for recorded in calls}
        is_v1 = any(re.match(r"azure \w+ /(?:chat/|responses|embeddings)", line) for line in lines)
        return {line.partition(" ")[0] for line in lines} | ({AZURE_V1} if is_v1 else set())

    def normalised(self, value: Any) -> Any:
        """Mark what the user's masks match in a value, and write whole numbers alike."""
        if isinstance(value, dict):
            return {name: self.normalised(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.normalised, value))
        for mask in self._masks if isinstance(value, str) else ():
            value = mask.sub(_marked, value)
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _text(self, part: Part, take: Take) -> str:
        key = part.field, id(part.value)
        if key not in self._texts:
            text = as_text(part.field, self.normalised(part.value))
            # Version 1 redacted by name alone, and in fewer notations. Both sides get today's rules by name.
            if take.time is None and "REDACTED" in text:
                text = as_text(part.field, self.normalised(self._version_1_vault.conceal_part(part)))
            self._texts[key] = text
        return self._texts[key]

    def _evidence(self, take: Take) -> TakeEvidence:
        evidence, namer, seen, sources = TakeEvidence(), PartNamer(), set[str](), Counter[str]()
        for index, (call, following) in enumerate(zip_longest(take.calls, take.calls[1:])):
            for part in parts_of(call.request):
                if (text := self._text(part, take)) in seen:
                    continue
                seen.add(text)
                if is_from_model(part):
                    namer.note_calls(part.value)
                    continue
                source = namer.name(part)
                evidence.inputs.append(Input(text, source, sources[source], tuple(namer.tool_calls), index))
                sources[source] += 1
            evidence.replies.append(reply_text(call.reply))
            # Such a request does not repeat the reply's tool calls.
            if following and "previous_response_id" in following.request.body:
                namer.note_calls(reply_data(call.reply)[-1:])
        return evidence

    def _indexed(
        self, recording: Recording, number: int, evidence: TakeEvidence, volatile: Volatile
    ) -> Iterator[RecordedCall]:
        take = recording.takes[number]
        fresh = {
            token.text
            for text, shapes in volatile.items()
            for token in self._tokenize(text, all_words=True)
            if token.start in shapes
        }
        distinct = {value for value in fresh if len(value) >= MIN_DISTINCT_CHARS}
        ambiguous = frozenset(self._ambiguous(evidence, volatile, distinct))
        plain_words = [value for value in fresh if not any(map(str.isdigit, value))]
        templates: dict[str, Template] = {}
        for place, call in enumerate(take.calls):
            node, own = self.root, []
            for part in parts_of(call.request):
                if (text := self._text(part, take)) not in templates:
                    has_plain_word = any(word in text for word in plain_words)
                    tokens = self._tokenize(text, all_words=True) if has_plain_word else self._tokenize(text)
                    literals, holes = split_at_holes(text, tokens, volatile.get(text, {}), fresh - ambiguous)
                    key = literals, tuple(hole.kind == "secret" for hole in holes)
                    templates[text] = Template(self._patterns.setdefault(key, Pattern(*key)), holes)
                own.append(templates[text])
                node = node.child(templates[text].pattern)
            recorded = RecordedCall(
                call, recording.context, number, take.order, place, take.time, own, ambiguous
            )
            node.calls.setdefault(recording.context, []).append(recorded)
            yield recorded

    def _ambiguous(self, evidence: TakeEvidence, volatile: Volatile, fresh: set[str]) -> Iterator[str]:
        """Yield the fresh values that the agent had already sent, or sends with them, as fixed ones."""
        introduced: set[str] = set()
        for part in evidence.inputs if fresh else ():
            shapes = volatile.get(part.text, {})
            for token in self._tokenize(part.text):
                if token.start in shapes:
                    introduced.add(token.text)
                elif token.text in fresh and token.text not in introduced and token.text.isdigit():
                    yield token.text


def _marked(match: re.Match[str]) -> str:
    """Put marks around a mask's match. Masks may overlap, and their marks must not nest."""
    whole, start = match.string, match.start()
    is_inside = whole.rfind(MASK_START, 0, start) > whole.rfind(MASK_END, 0, start)
    text = match[0].replace(MASK_START, "").replace(MASK_END, "")
    return match[0] if is_inside else f"{MASK_START}{text}{MASK_END}"
