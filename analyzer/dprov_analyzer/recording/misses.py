"""Say how a request differs from the nearest one that was recorded."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from difflib import SequenceMatcher
from itertools import takewhile, zip_longest
from typing import Any, Final, NamedTuple

from dprov_analyzer.figures import shorten
from dprov_analyzer.recording.calls import Request
from dprov_analyzer.recording.library import RecordedCall
from dprov_analyzer.recording.matching import Player, SentPart, fits
from dprov_analyzer.recording.parts import SYSTEM_PROMPT, USER_MESSAGE, Part, PartNamer, parts_of, role_name
from dprov_analyzer.recording.templates import Hole, accepts
from dprov_analyzer.recording.tokens import ANY_TOKEN, MASK_END, MASK_START, REDACTION
from dprov_analyzer.report.text import shared_start
from dprov_analyzer.runs.playback import Miss
from dprov_otel.privacy import REDACTED

_MOST_COMPARED: Final = 2_000
_MAX_LINES_COMPARED: Final = 2_000
_MAX_LINES: Final = 12
_MAX_PARTS: Final = 3
_MAX_FIELDS_NAMED: Final = 3
_LINE_WIDTH: Final = 160
_LEAD_IN: Final = 40
# Fields that hold the text of a message, and so say nothing as a name.
_TEXT_FIELDS: Final = ("", "content", "text", "output")
# The field of a line that holds JSON text as it was laid out.
_LAYOUT: Final = "(layout)"
_NO_MARKS: Final = str.maketrans("", "", MASK_START + MASK_END)


class _Line(NamedTuple):
    field: str
    text: str


# A recorded line, and the one that replaced it.
_Pair = tuple[_Line | None, _Line | None]


class _Difference(NamedTuple):
    name: str
    old: Part | None
    new: Part | None
    holes: Sequence[Hole]


def describe_miss(request: Request, player: Player, context: str) -> Miss:
    library, sent, now = player.library, player.prepared(request), datetime.now(UTC)
    line = REDACTION.sub(REDACTED, player.conceal(Part("", None, request.line), request))
    own = library.calls.get(context)
    calls = own or [call for listed in library.calls.values() for call in listed]
    service = request.line.partition(" ")[0]
    calls = [recorded for recorded in calls if recorded.call.request.line.startswith(f"{service} ")]
    if not calls:
        return Miss("", f"no recording has a call like {line}")
    by_place = {part[:2]: prepared for part, prepared in zip(parts_of(request), sent, strict=True)}

    def closeness(recorded: RecordedCall) -> tuple[int, bool, bool]:
        pairs = zip(parts_of(recorded.call.request), recorded.templates, strict=True)
        shared = sum(
            part[:2] in by_place and by_place[part[:2]].match(template.pattern) is not None
            for part, template in pairs
        )
        # A call that was served already came before this one, so one that is still open is likelier.
        is_open = recorded.key not in player.served
        is_on_branch = recorded.take == player.take_of(recorded.context)
        return 2 * shared - abs(len(recorded.templates) - len(sent)), is_open, is_on_branch

    nearest = max(calls[:_MOST_COMPARED], key=closeness)
    differences = list(_differences(nearest, request, by_place, player))
    if not differences:
        return Miss("", f"an equal request was made more often than was recorded: {line}")
    name = differences[0].name
    if not own and name == USER_MESSAGE:
        return Miss("", "the test case has no recording")

    def lines(part: Part | None) -> list[_Line]:
        return list(_lines(library.normalised(player.conceal(part, request)))) if part else []

    def may_differ(hole: Hole, new: str) -> bool:
        return accepts(hole, new, player.bindings_of(nearest), nearest.time, now)

    # Tools that ran side by side may all have changed, and the first need not be the one that matters.
    results = takewhile(lambda difference: difference.name.startswith("result of "), differences)
    pairs = [
        pair
        for difference in list(results)[:_MAX_PARTS] or differences[:1]
        for pair in _changed_lines(lines(difference.old), lines(difference.new), difference.holes, may_differ)
    ]
    summary, change = _summary(pairs)
    return Miss(name, f"{name}: {summary}", tuple(_diff(pairs)), change=change)


def _differences(
    nearest: RecordedCall, request: Request, sent: dict[tuple[str, int | None], SentPart], player: Player
) -> Iterator[_Difference]:
    """Yield the parts that differ. The set-up comes before the history, since it explains more."""
    old, new = ({part[:2]: part for part in parts_of(side)} for side in (nearest.call.request, request))
    templates = dict(zip(old, nearest.templates, strict=True))
    old_names, new_names = (
        dict(zip(side, map(PartNamer().name, side.values()), strict=True)) for side in (old, new)
    )
    bindings, now = player.bindings_of(nearest).copy(), datetime.now(UTC)
    for place in sorted(old.keys() | new.keys(), key=lambda place: (place[1] is not None, place)):
        if place in old and place in new and fits(templates[place], sent[place], bindings, nearest.time, now):
            continue
        pair = [old.get(place), new.get(place)]
        # A prompt that was added or lost moves every message after it.
        prompts = [part if part and role_name(part) == SYSTEM_PROMPT else None for part in pair]
        before, after = prompts if any(prompts) else pair
        holes = templates[place].holes if before else ()
        yield _Difference((new_names if after else old_names)[place], before, after, holes)


def _lines(value: Any, field: str = "") -> Iterator[_Line]:
    """Yield a line for each value. JSON inside text is taken apart too, so that its fields are named."""
    if isinstance(value, dict):
        for name, item in sorted(value.items()):
            yield from _lines(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, field)
    elif isinstance(value, str) and isinstance(inner := _parsed(value), dict | list):
        yield from _lines(inner, field)
        # It differs by itself only if the layout or the order of the fields does.
        yield _Line(_LAYOUT, value)
    else:
        text = REDACTION.sub(REDACTED, value) if isinstance(value, str) else json.dumps(value)
        yield from (_Line("" if field in _TEXT_FIELDS else field, line) for line in text.split("\n"))


def _parsed(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


def _changed_lines(
    old: Sequence[_Line], new: Sequence[_Line], holes: Sequence[Hole], may_differ: Callable[[Hole, str], bool]
) -> list[_Pair]:
    """Pair the lines that differ, leaving out those that differ only in volatile values."""
    by_value = {hole.old: hole for hole in holes if hole.kind != "echo" or len(hole.old) > 2}

    def is_harmless(before: _Line | None, after: _Line | None) -> bool:
        if not (before and after) or before.field != after.field:
            return False
        if ANY_TOKEN.sub("_", before.text) != ANY_TOKEN.sub("_", after.text):
            return False
        tokens = zip(ANY_TOKEN.finditer(before.text), ANY_TOKEN.finditer(after.text), strict=False)
        return all(
            one[0] == other[0] or (one[0] in by_value and may_differ(by_value[one[0]], other[0]))
            for one, other in tokens
        )

    def changed(is_layout: bool) -> list[_Pair]:
        before, after = (
            [line for line in side if (line.field == _LAYOUT) == is_layout] for side in (old, new)
        )
        skip = sum(takewhile(bool, map(_Line.__eq__, before, after)))
        before, after = before[skip : skip + _MAX_LINES_COMPARED], after[skip : skip + _MAX_LINES_COMPARED]
        return [
            pair
            for kind, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes()
            if kind != "equal"
            for pair in zip_longest(before[start:end], after[new_start:new_end])
            if not is_harmless(*pair)
        ]

    return changed(is_layout=False) or changed(is_layout=True)


def _summary(pairs: Sequence[_Pair]) -> tuple[str, str]:
    """Say what differs in a few words. Also returns the new words, which identify the change across cases."""
    if pairs and all(old and new and old.text.rstrip("\r") == new.text.rstrip("\r") for old, new in pairs):
        return "its line ends are not as recorded", ""
    fields = list(dict.fromkeys(line.field for pair in pairs for line in pair if line and line.field))
    if fields == [_LAYOUT]:
        return "the layout of its JSON is not as recorded", ""
    old, new = (
        {word for pair in pairs if (line := pair[side]) for word in re.findall(r"\b[^\W\d]+\b", line.text)}
        for side in (0, 1)
    )
    named = ", ".join(fields[:_MAX_FIELDS_NAMED]) + (" and more" if len(fields) > _MAX_FIELDS_NAMED else "")
    summary = f"not as recorded, at {named}" if fields else "not as recorded"
    return summary, " ".join(sorted(new - old))[:_LINE_WIDTH]


def _diff(pairs: Sequence[_Pair]) -> Iterator[str]:
    for pair in pairs[: _MAX_LINES // 2]:
        texts = [line.text.translate(_NO_MARKS).replace("\r", "\\r") if line else "" for line in pair]
        # Cutting a long line at its end could hide the very place where it differs.
        if max(map(len, texts)) > _LINE_WIDTH and (skip := shared_start(*texts) - _LEAD_IN) > 0:
            texts = [f"...{text[skip:]}" for text in texts]
        for sign, line, text in zip("-+", pair, texts, strict=True):
            if line:
                name = "" if line.field in ("", _LAYOUT) else f"{line.field}: "
                yield sign + name + shorten(text, _LINE_WIDTH)
