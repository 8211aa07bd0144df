"""Assertions on the answer, with the meaning that promptfoo and ADK give them."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from statistics import mean
from typing import Any, Final

from dprov_analyzer.rules.assertions.model import (
    Assertion,
    CannotTell,
    Result,
    Test,
    TestMaker,
    count_range,
    quoted,
    threshold_of,
)
from dprov_analyzer.rules.rule import Evidence
from dprov_analyzer.runs.conversations import runs_in
from dprov_analyzer.runs.model import Run
from dprov_otel.case_files.adk import RESPONSE_MATCH
from dprov_otel.dialects.values import as_text
from dprov_otel.dialects.withheld import has_gaps, is_withheld

_DEFAULT_EDITS: Final = 5
_MAX_JSON_STARTS: Final = 1_000
_NOT_JSON: Final = object()
# An escape, a class, or a piece that Python spells differently from JavaScript.
_REGEX_PIECE: Final = re.compile(r"\\k<(\w+)>|\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|\(\?<(?=\w)|\$", re.DOTALL)
_IN_PYTHON: Final = {"$": r"\Z", "(?<": "(?P<", "[^]": r"[\s\S]", r"\s": r"(?u:\s)", r"\S": r"(?u:\S)"}
# Scripts without spaces are compared by the character.
_UNSPACED: Final = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af"
_find_words = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+").findall


def _answer_of(run: Run) -> str:
    if run.answer is None or is_withheld(run.answer):
        raise CannotTell("the answer was not captured, or was hashed or redacted")
    return _as_javascript(run.answer)


def _as_javascript(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _text(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("its value must be text or a number")
    return _as_javascript(value)


def _answer_test(
    holds: Callable[[str], object], does: str, does_not: str, *, is_search: bool = False
) -> Test:
    """Make a test of the answer. With `is_search`, a match in a part of it holds for the whole."""

    def test(evidence: Evidence) -> Result:
        answer = _answer_of(evidence.run)
        # A JSON answer was parsed, so the spaces that it had are unknown.
        is_met = bool(holds(answer) or (is_search and holds(as_text(evidence.run.answer))))
        if has_gaps(evidence.run.answer) and not (is_met and is_search):
            raise CannotTell("a part of the answer was redacted or cut")
        return Result(is_met, f"the answer {does if is_met else does_not}: it is {quoted(answer)}")

    return test


def _contains(assertion: Assertion) -> Test:
    kind = assertion.kind
    is_list = kind.endswith(("-all", "-any"))
    if is_list and not (isinstance(assertion.value, list) and assertion.value):
        raise ValueError("its value must be a list of texts")
    wanted = list(map(_text, assertion.value if is_list else [assertion.value]))
    if not all(wanted):
        raise ValueError("its value is empty")
    fold = str.lower if kind.startswith("i") else str
    combine = any if kind.endswith("-any") else all
    what = (f"{combine.__name__} of " if is_list else "") + ", ".join(map(quoted, wanted))

    def holds(answer: str) -> bool:
        return combine(fold(text) in fold(answer) for text in wanted)

    return _answer_test(holds, f"contains {what}", f"does not contain {what}", is_search=True)


def _equals(assertion: Assertion) -> Test:
    value = assertion.value if isinstance(assertion.value, dict | list) else _text(assertion.value)
    expected_json = _json(value) if isinstance(value, str) else value

    def test(evidence: Evidence) -> Result:
        is_json = not (isinstance(value, str) and isinstance(evidence.run.answer, str))

        def holds(answer: str) -> bool:
            return bool(_json(answer) == expected_json if is_json else answer == value)

        return _answer_test(holds, f"equals {quoted(value)}", f"does not equal {quoted(value)}")(evidence)

    return test


def _starts_with(assertion: Assertion) -> Test:
    start = _text(assertion.value)
    what = f"with {quoted(start)}"
    return _answer_test(
        lambda answer: answer.startswith(start), f"starts {what}", f"does not start {what}", is_search=True
    )


def _regex(assertion: Assertion) -> Test:
    def in_python(piece: re.Match[str]) -> str:
        return f"(?P={piece[1]})" if piece[1] else _IN_PYTHON.get(piece[0], piece[0])

    source = _text(assertion.value)
    try:
        pattern = re.compile(_REGEX_PIECE.sub(in_python, source), re.ASCII)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"its value is not a regular expression that Python reads: {error}") from None
    what = quoted(source)
    return _answer_test(pattern.search, f"matches {what}", f"does not match {what}", is_search=True)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _json_objects(text: str) -> Iterator[Any]:
    """Yield the outermost JSON objects in a text. As in promptfoo, a bare list is none."""
    start = 0
    for _ in range(_MAX_JSON_STARTS):
        if (start := text.find("{", start)) < 0:
            return
        try:
            value, start = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            start += 1
        else:
            yield value


def _has_json(assertion: Assertion) -> Test:
    from dprov_analyzer.rules.schemas import SchemaFailure, misfits, validator

    schema = json.dumps(assertion.value) if assertion.value else "{}"
    validator(schema)
    is_whole = assertion.kind == "is-json"

    def holds(answer: str) -> bool:
        values = [_json(answer)] if is_whole else _json_objects(answer)
        try:
            return any(value is not _NOT_JSON and not misfits(schema, value) for value in values)
        except SchemaFailure as error:
            raise CannotTell(str(error)) from None

    what = "JSON that fits the schema" if assertion.value else "JSON"
    does, does_not = ("is", "is not") if is_whole else ("holds", "holds no")
    return _answer_test(holds, f"{does} {what}", f"{does_not} {what}")


def _levenshtein(assertion: Assertion) -> Test:
    from rapidfuzz.distance.Levenshtein import distance

    value = _text(assertion.value)
    most = _DEFAULT_EDITS if assertion.threshold is None else max(int(assertion.threshold), 0)
    what = f"within {most} edits of {quoted(value)}"
    return _answer_test(
        lambda answer: distance(answer, value, score_cutoff=most) <= most, f"is {what}", f"is not {what}"
    )


def _word_count(assertion: Assertion) -> Test:
    value = assertion.value
    least, most = count_range(value if isinstance(value, dict) else {"min": value, "max": value})
    what = f"{least:g} words" if least == most else f"from {least:g} to {most:g} words"
    what = f"{least:g} words or more" if most == float("inf") else what
    return _answer_test(
        lambda answer: least <= len(answer.split()) <= most, f"has {what}", f"does not have {what}"
    )


def _response_match(assertion: Assertion) -> Test:
    """ADK's `response_match_score`: the mean ROUGE-1 of each turn's answer against its reference."""
    least, references = threshold_of(assertion), list(map(_text, assertion.value))

    def test(evidence: Evidence) -> Result:
        runs = runs_in(evidence.run)
        # One run that plays all the turns has only the last answer.
        pairs = zip(runs, references, strict=True) if len(runs) == len(references) else None
        compared = list(pairs or [(runs[-1], references[-1])])
        score = mean(rouge_1(_answer_of(run), reference) for run, reference in compared)
        if score < least and has_gaps(evidence.run.answer):
            raise CannotTell("a part of the answer was redacted or cut")
        fact = f"the answer's words match the final response by {score:.2f}, against {least:g} required"
        return Result(score >= least, f"{fact}: it is {quoted(evidence.run.answer)}")

    return test


def rouge_1(answer: str, reference: str) -> float:
    """The F-measure of the words that two texts share. Long English words count by their stems."""
    from snowballstemmer import stemmer  # type: ignore[import-untyped]

    stem = stemmer("porter").stemWord

    def stems(text: str) -> Counter[str]:
        words = _find_words(unicodedata.normalize("NFKC", text).lower())
        return Counter(stem(word) if len(word) > 3 and word.isascii() else word for word in words)

    ours, theirs = stems(answer), stems(reference)
    return 2 * (ours & theirs).total() / max(ours.total() + theirs.total(), 1)


ANSWER_TESTS: Final[dict[str, TestMaker]] = {
    **{start + end: _contains for start in ("contains", "icontains") for end in ("", "-all", "-any")},
    "equals": _equals,
    "starts-with": _starts_with,
    "regex": _regex,
    "is-json": _has_json,
    "contains-json": _has_json,
    "levenshtein": _levenshtein,
    "word-count": _word_count,
    RESPONSE_MATCH: _response_match,
}
