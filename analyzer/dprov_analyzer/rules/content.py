"""Rules on what a run said: its answer, a step's result, and its scores."""

import math
import re
from typing import Any, ClassVar

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.features.prose import plain_typography, without_credentials
from dprov_analyzer.features.scores import score_reason
from dprov_analyzer.figures import shorten
from dprov_analyzer.rules.rule import INCOMPLETE, Breach, Evidence, Issues, Name, Rule, Unknown
from dprov_analyzer.runs.model import Step
from dprov_otel.dialects.values import as_text, parsed, structured
from dprov_otel.dialects.withheld import has_gaps, is_withheld, texts_in

_QUOTED_CHARS = 100


class _Content(Rule, frozen=True, kw_only=True):
    """A check on content. Every given key must hold. `contains` and `lacks` ignore case and typography."""

    contains: tuple[Name, ...] = ()
    lacks: tuple[Name, ...] = ()
    matches: Name | None = None
    # As JSON, since rules are hashed.
    schema: Name | None = None

    default_severity: ClassVar[Severity] = Severity.HIGH

    def __post_init__(self) -> None:
        if not (self.contains or self.lacks or self.matches or self.schema):
            raise ValueError("give contains, lacks, matches or schema")
        try:
            re.compile(self.matches or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"matches is not a regular expression: {error}") from None
        if self.schema:
            from dprov_analyzer.rules.schemas import validator

            validator(self.schema)

    @property
    def demands(self) -> str:
        given = {"contains": ",".join(self.contains), "lacks": ",".join(self.lacks), "matches": self.matches}
        named = [f"{key} {shorten(value, 40)}" for key, value in given.items() if value]
        return "; ".join([*named, "schema"] if self.schema else named)

    def _check_value(self, value: Any, what: str, at: Step | None = None) -> Issues:
        if value is None or is_withheld(value):
            yield Unknown(f"{what} was not captured, or was hashed or redacted", at)
            return
        # JSON escapes quotes and line breaks, so the texts inside are searched as well.
        texts = [value] if isinstance(value, str) else [as_text(value), *texts_in(value)]
        folded = list(map(_folded, texts))
        absent = [words for words in self.contains if not any(_folded(words) in text for text in folded)]
        present = [words for words in self.lacks if any(_folded(words) in text for text in folded)]
        faults = [f"does not contain {_listed(absent)}"] if absent else []
        if self.matches and not any(_matches(self.matches, text) for text in texts):
            faults.append(f"does not match {_listed([self.matches])}")
        # What is absent from the part that was kept may be in the rest.
        if (faults or (self.lacks and not present)) and has_gaps(value):
            yield Unknown(f"a part of {what} was redacted or cut", at)
            faults = []
        if present:
            faults.append(f"contains {_listed(present)}")
        if faults:
            text = without_credentials(texts[0])
            shown = _listed([text]) if isinstance(value, str) else shorten(text, _QUOTED_CHARS)
            yield Breach(f"{what} {' and '.join(faults)}: it is {shown}", at)
        if self.schema:
            yield from _check_schema(self.schema, value, what, at)


class Answer(_Content, frozen=True, tag="answer"):
    @property
    def subject(self) -> str:
        return self.demands

    def check(self, evidence: Evidence) -> Issues:
        if evidence.complete:
            yield from self._check_value(evidence.run.answer, "the answer")
        else:
            # The span that was lost may be the one with the answer.
            yield Unknown(INCOMPLETE)


class Result(_Content, frozen=True, tag="result"):
    """A check on the result of every call that returned. A step that is never called passes it."""

    step: Name

    @property
    def subject(self) -> str:
        return f"{self.step} {self.demands}"

    def check(self, evidence: Evidence) -> Issues:
        for calls in evidence.calls(self.step).values():
            returned = [call for call in calls if not call.failed]
            if not returned:
                yield Unknown(f"{calls[-1].name} failed, and so has no result", calls[-1])
            issues: list[Breach | Unknown] = []
            for call in returned:
                issues += self._check_value(call.result, f"the result of {call.name}", call)
            yield from [issue for issue in issues if isinstance(issue, Breach)][:1] or issues[:1]


class Score(Rule, frozen=True, tag="score"):
    score: Name
    at_least: float

    default_severity: ClassVar[Severity] = Severity.HIGH

    def __post_init__(self) -> None:
        if not math.isfinite(self.at_least):
            raise ValueError("at_least must be a finite number")

    @property
    def subject(self) -> str:
        return self.score

    def check(self, evidence: Evidence) -> Issues:
        scores = evidence.run.scores
        if self.score not in scores:
            others = f", only {shorten(', '.join(scores), _QUOTED_CHARS)}" if scores else ""
            yield Unknown(f"the run has no score named {self.score}{others}")
        elif (value := scores[self.score]) < self.at_least:
            below = f"the score {self.score} is {value:.10g}, below its floor of {self.at_least:.10g}"
            yield Breach(below + score_reason(evidence.run, self.score))


def _folded(text: str) -> str:
    return plain_typography(text).casefold()


def _matches(pattern: str, text: str) -> bool:
    """Whether the pattern is found in the text, as both are written or with both in plain typography."""
    if re.search(pattern, text):
        return True
    # The plain form of a character, such as a wide bracket, may have a meaning in a pattern.
    plain = re.sub(r"\w?[^\x00-\x7f]+", lambda run: re.escape(plain_typography(run[0])), pattern)
    try:
        return re.search(plain, plain_typography(text)) is not None
    except re.error:
        return False


def _check_schema(schema: str, value: Any, what: str, at: Step | None) -> Issues:
    from dprov_analyzer.rules.schemas import SchemaFailure, misfits

    try:
        errors = misfits(schema, structured(value))
        # A model can only write a number as text, and text such as `42` may be meant either way.
        if errors and isinstance(value, str) and not misfits(schema, parsed(value)):
            return
    except SchemaFailure as error:
        yield Unknown(str(error), at)
        return
    # A field that is absent from an object is not hidden in the text of another.
    certain = [error for error in errors if error.validator == "required" or not has_gaps(error.instance)]
    if certain:
        where = f"at {shorten(certain[0].json_path, _QUOTED_CHARS)}, " if certain[0].path else ""
        problem = shorten(without_credentials(certain[0].message), 200)
        yield Breach(f"{what} does not fit the schema: {where}{problem}", at)
    elif errors:
        yield Unknown(f"a part of {what} was redacted or cut", at)


def _listed(texts: list[str]) -> str:
    return ", ".join(f'"{shorten(text, _QUOTED_CHARS)}"' for text in texts)
