"""Read all that one answer states."""

import re
from functools import cached_property
from typing import Final

from dprov_analyzer.features.answers.mentions import MONEY, Sort, mentions_in, stem, word_key
from dprov_analyzer.features.answers.question import read_question
from dprov_analyzer.features.answers.sources import Sources
from dprov_analyzer.features.answers.stances import (
    DENIES,
    VERDICT,
    Stance,
    assents,
    bare_label,
    gives_up,
    is_negative,
    stances_in,
)
from dprov_analyzer.features.answers.structure import structure_of
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.prose import json_in, plain_typography, text_of_values, without_credentials
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.withheld import REDACTION, has_gaps

_GAP: Final = re.compile(rf"{REDACTION}|<\d+ characters, crc32 \w{{8}}>")
_OPENING_CHARS: Final = 160
# A count of live data, such as of visitors, may differ from the goldens' by one part in this many.
_LIVE_COUNT: Final = 10_000
_MAX_MOVE: Final = 200
_MAX_COUNTS: Final = 10
_MAX_CITATIONS: Final = 500
_LABEL_SEARCH_CHARS: Final = 2_000
_QUOTABLE_CHARS: Final = 100_000


class Statement:
    """One run's answer, with the question that it answers."""

    def __init__(self, run: Run) -> None:
        self._time_ns, self.sources = run.start_ns, Sources(run)
        self.answer, self.has_gaps = run.answer, has_gaps(run.answer)
        question = read_question(self.sources.question)
        self.asked, self.asks_for = question.given, question.asks_for
        self.reports_work, self.gives_list = question.is_work_order, question.asks_for_list
        self.structure = structure_of(run.answer, run.start_ns)
        self.text = _readable("\n".join(self.structure.prose))
        self.mentions = mentions_in(self.text, run.start_ns, self.sources.names_in(self.text))
        self.readings = {reading for mention in self.mentions for reading in mention.readings}
        self.stances = stances_in(self.text, self.mentions)
        self.label = bare_label(self.text)
        self.gives_up = gives_up(self.text)
        self.is_doubtful = self.gives_up or is_negative(self.text[:_OPENING_CHARS])

    @cached_property
    def digests(self) -> frozenset[Hidden]:
        """The digests of all that it may be read to state."""
        counts = {
            int(mention.key)
            for mention in self.mentions
            if mention.unit != MONEY and re.fullmatch(r"\d{1,3}(?:,\d{3}){1,3}", mention.text)
        }
        nearby: list[int] = []
        for count in counts if len(counts) <= _MAX_COUNTS else ():
            move = min(_MAX_MOVE, count // _LIVE_COUNT)
            nearby += range(count - move, count + move + 1) if str(count) in self.sources.results else ()
        return frozenset(map(Hidden.of, (*self.readings, *map(str, nearby))))

    @property
    def implied_verdict(self) -> list[Stance]:
        """Without a yes or no of its own: no if it negates a word of the question, and yes if it assents."""
        if any(stance.topic == VERDICT for stance in self.stances):
            return []
        denied = {stem(word_key(stance.about)) for stance in self.stances if stance.says == DENIES}
        if denied & self.asked:
            return [Stance(VERDICT, "no", ("yes",))]
        return [Stance(VERDICT, "yes", ("no",))] if assents(self.text) and not self.is_doubtful else []

    @cached_property
    def particulars(self) -> frozenset[str]:
        """Its names, numbers and identifiers that are not in the question, in lower case."""
        mentions = (mention for mention in self.mentions[:_MAX_CITATIONS] if mention.unit)
        return frozenset(mention.text.lower() for mention in mentions if mention.key not in self.asked)

    @cached_property
    def cites(self) -> bool:
        """Whether one of its particulars is from a tool's result. A short one may be there by chance."""
        results = self.sources.results.lower()
        return any(len(text) > 2 and text in results for text in self.particulars)

    @property
    def recalls(self) -> bool:
        """Whether it is prose without numbers, from a run in which no tool returned anything."""
        has_numbers = any(mention.sort is Sort.NUMBER for mention in self.mentions)
        return not (has_numbers or self.structure.keys or self.sources.results)

    @cached_property
    def unsupported(self) -> list[str] | None:
        """What it states without a source in its run. None if that cannot be told."""
        if not self.structure.keys:
            return self.sources.unsupported(self.text, self.mentions)
        text = _readable(text_of_values(json_in(self.answer)))
        return self.sources.unsupported(text, mentions_in(text, self._time_ns))

    @cached_property
    def comparables(self) -> frozenset[object]:
        """Everything that learning compares. A golden that has all that the others share cannot differ."""
        structure = self.structure
        return frozenset(
            (
                *self.readings,
                *(stance[:2] for stance in self.stances),
                *(*structure.keys, *structure.labels, *structure.fields, *structure.columns),
                *(*structure.column_names, structure.rows, ("label", self.label)),
                ("supported", self.unsupported == []),
                ("gives up", self.gives_up),
                ("cites", self.cites),
            )
        )

    def has_label(self, label: Hidden) -> bool:
        """Whether it is that label, or a longer text that states it without a negation before it."""
        if self.label:
            return Hidden.of(self.label) == label
        words = ["", *re.findall(r"[^\W_]+", self.text[:_LABEL_SEARCH_CHARS].casefold())]
        starts = (start for start in range(1, len(words)) if words[start - 1] not in ("not", "non"))
        return any(Hidden.of(" ".join(words[n : n + size])) == label for n in starts for size in (1, 2, 3))

    def facts_in_sources(self) -> dict[Hidden, Hidden]:
        """Map the digests of what the question and the tool calls state to the same with its text."""
        text = without_credentials(self.sources.quotable[:_QUOTABLE_CHARS])
        facts = (Hidden.of(mention.key, mention.text) for mention in mentions_in(text, self._time_ns))
        return {fact: fact for fact in facts}


def _readable(text: str) -> str:
    return plain_typography(without_credentials(_GAP.sub("…", text)))
