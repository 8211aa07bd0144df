"""A recorded part of a request, as literal text with holes for the values that may differ."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Final, Literal, NamedTuple

from dprov_analyzer.features.arguments.dates import Moment, moment_of
from dprov_analyzer.recording.tokens import REDACTION, VALUE, Token
from dprov_analyzer.recording.volatile import Shape
from dprov_otel.credentials import looks_random
from dprov_otel.wording import masked

# A secret that is redacted wherever it stands, once a field has shown what it is.
SECRET_WORD: Final = re.compile(r"[\w@+/=~-]+(?:\.[\w@+/=~-]+)*", re.ASCII)
_DAY_CHARS: Final = len("2026-01-31")
_MIN_UUID_CHARS: Final = 32


class Hole(NamedTuple):
    # `fresh` is new in every run, `echo` repeats such a value, and `opaque` holds a UUID or a memory address.
    kind: Literal["mask", "secret", "time", "fresh", "echo", "opaque"]
    old: str
    lead: str
    shape: Shape | None = None


@dataclass
class Bindings:
    """What one execution has sent in place of the recorded values."""

    # Each recorded value, with what stood for it. The latest is last.
    values: dict[str, list[str]] = field(default_factory=dict)
    # The word before each, by which a short one is recognised in a reply.
    leads: dict[str, str] = field(default_factory=dict)

    def copy(self) -> "Bindings":
        return Bindings({old: new[:] for old, new in self.values.items()}, dict(self.leads))

    def add(self, hole: Hole, new: str) -> None:
        # Each side numbers its redactions by itself, so equal ones may stand for different values.
        unchanged = "" if hole.kind == "secret" else hole.old
        if hole.kind != "echo" and self.values.get(hole.old, [unchanged])[-1] != new:
            self.values.setdefault(hole.old, []).append(new)
            self.leads[hole.old] = hole.lead


@dataclass(frozen=True, eq=False)
class Pattern:
    """The literal text around the holes. Parts that differ only within their holes share one."""

    literals: tuple[str, ...]
    is_secret: tuple[bool, ...]

    def match(self, text: str) -> list[str] | None:
        """Return what the text has in each hole, or None if it differs elsewhere."""
        if not text.startswith(self.literals[0]):
            return None
        position, values = len(self.literals[0]), []
        for is_secret, literal in zip(self.is_secret, self.literals[1:], strict=True):
            if is_secret:
                value = REDACTION.match(text, position) or SECRET_WORD.match(text, position)
            else:
                value = VALUE.match(text, position)
            if not value or not text.startswith(literal, value.end()):
                return None
            values.append(value[0])
            position = value.end() + len(literal)
        return values if position == len(text) else None


def split_at_holes(
    text: str, tokens: Sequence[Token], shapes: Mapping[int, Shape], echoes: Collection[str]
) -> tuple[tuple[str, ...], tuple[Hole, ...]]:
    """Split a text into literals and holes. `shapes` has the volatile tokens, by their start."""
    literals, holes, done = [], [], 0
    for token in tokens:
        shape = shapes.get(token.start)
        if token.kind != "word":
            hole = Hole(token.kind, token.text, token.lead, shape)
        elif shape:
            hole = Hole("fresh", token.text, token.lead, shape)
        elif _is_opaque(token):
            hole = Hole("opaque", token.text, token.lead)
        elif token.text in echoes:
            hole = Hole("echo", token.text, token.lead)
        else:
            continue
        literals.append(text[done : token.start])
        holes.append(hole)
        done = token.end
    return (*literals, text[done:]), tuple(holes)


def _is_opaque(token: Token) -> bool:
    # After any other word, such a number is as likely a wallet or a hash, which the model does see.
    if token.text[:2] in ("0x", "0X"):
        return token.lead == "at" and masked("", token.text) != token.text
    return len(token.text) >= _MIN_UUID_CHARS and "<uuid>" in masked("", token.text)


def accepts(hole: Hole, new: str, bindings: Bindings, then: datetime | None, now: datetime) -> bool:
    """Whether `new` may stand in the hole. `then` is None in a version 1 file, which has no times."""
    if new == hole.old:
        return True
    match hole.kind:
        case "mask":
            return new[0] == hole.old[0]
        case "secret":
            return bool(REDACTION.fullmatch(new)) or is_secret_word(new) or (then is None and len(new) >= 16)
        case "echo":
            return new in bindings.values.get(hole.old, ())
        case "time":
            return _accepts_time(hole, new, then, now)
    is_same_kind = len(new) == len(hole.old) and masked("", new) == masked("", hole.old)
    is_known = is_same_kind or new in bindings.values.get(hole.old, ())
    return is_known or bool(hole.shape and hole.shape.fits(new))


def is_secret_word(value: str) -> bool:
    return SECRET_WORD.fullmatch(value) is not None and (looks_random(value) or "@" in value[1:-3])


def _accepts_time(hole: Hole, new: str, then: datetime | None, now: datetime) -> bool:
    """Compare as the gate does: the same instant, or the same distance from each run's own date."""
    before, after = _moment(hole.old, then or now), _moment(new, now)
    if then is None:
        # Version 1 masked every timestamp.
        was_masked = hole.old.replace(".", "", 1).isdigit() or "<time>" in masked("", hole.old)
        return after is not None and (was_masked or hole.shape is not None)
    if before is None or after is None:
        return bool(hole.shape and hole.shape.fits(new))
    if not before.distances and not hole.shape and before.instant != after.instant:
        # A time of day alone. With seconds, a reading of the clock would have differed between the takes.
        return before.is_clock_reading and after.is_clock_reading and hole.old.count(":") == 1
    if before.matches(after) or not before.distances:
        return True
    if hole.shape is None:
        return False
    # The takes differ here. A tool's clock may be ahead of ours, but it does not run backwards.
    if before.distances == ("now",):
        return after.instant >= before.instant
    # Times that are scattered even among the takes, as those of generated data are, say nothing.
    others = [_moment(sample, then) for sample in hole.shape.samples]
    days = {other.instant[:_DAY_CHARS] for other in others if other}
    return len(days) > max(2, len(others) / 2)


def _moment(text: str, run_start: datetime) -> Moment | None:
    return moment_of("time", text, int(run_start.timestamp()) * 10**9)
