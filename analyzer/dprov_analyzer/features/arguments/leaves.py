"""Flatten arguments into typed leaves, which are what is compared."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Final

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.features.arguments.actions import EVERY_BRANCH, FILTERS, WORDED
from dprov_analyzer.features.arguments.run_date import RunDate
from dprov_analyzer.features.arguments.switches import switches_in
from dprov_analyzer.features.digests import Hidden, digest
from dprov_analyzer.features.prose import lasting_facts, without_credentials
from dprov_otel.dialects.values import structured
from dprov_otel.wording import is_free_text, is_prose_key, masked

if TYPE_CHECKING:
    from dprov_analyzer.features.arguments.sources import Origin

Path = tuple[str | int, ...]

# With a zero in front it is a code, such as a postal one.
_NUMBER: Final = re.compile(r"-?(?:0|[1-9]\d{0,29})(\.\d{1,30})?", re.ASCII)
_HAS_SECONDS: Final = re.compile(r"T\d\d:\d\d:(?!59(?:\.9+)?Z?$)")
# Stands among the facts of a text for any credential in it.
HAS_CREDENTIAL: Final = Hidden.of("<a credential>")
_MAX_NAME_WORDS: Final = 6
# In a script without capitals.
_MAX_CASELESS_NAME_CHARS: Final = 6
_MAX_CHOICE_WORDS: Final = 3
_MAX_CHOICE_CHARS: Final = 30


class Type(Enum):
    NUMBER = auto()
    BOOLEAN = auto()
    # One word that names something: an id, a code, a path, a date or an enum's value.
    IDENTIFIER = auto()
    # A few words with capitals, such as `New York`. They are wording, except in an effect.
    NAME = auto()
    TEXT = auto()
    # It is new in every run: it holds a UUID, a reading of the clock or the like.
    FRESH = auto()
    # Only in goldens: nothing is known of this field, or of any inside it.
    ANY = auto()
    # Only in goldens from an older file: a value that some call had. Other calls may lack the field.
    CHOICE = auto()


class Leaf(Struct, frozen=True, gc=False):
    """One value of a call's arguments that is neither a table nor a list."""

    path: Path
    # The path without its indexes, so that `flights.date` is the date of each flight.
    field: str
    type: Type
    # The value's digest. It is empty where the goldens vary, so that only the type is known.
    key: str
    # None if a baseline file holds only the digest.
    value: Any = None
    # Other ways to say which value it is: a date's distance from today, or the call that returned an id.
    aliases: tuple[str, ...] = ()
    # The digest of the value with its fresh parts masked, if it has any.
    template: str = ""
    # The numbers, identifiers and switches of a text in an effect.
    facts: tuple[Hidden, ...] = ()
    origin: "Origin | None" = None

    @property
    def name(self) -> str:
        return self.field.rpartition(".")[2]

    @property
    def shown(self) -> Any:
        """The value, or what a report says in its place."""
        if self.value is not None:
            return self.value
        if not self.key:
            return "<varies>"
        return f"<{'text' if self.type in (Type.TEXT, Type.NAME) else 'id'} {self.key}>"


def walk(value: Any, *, decodes: bool = False) -> Iterator[tuple[Path, str, Any]]:
    """Yield `(path, field, value)` for each leaf. Null counts as absent. `decodes` reads JSON in text."""
    pending: list[tuple[Path, str, Any]] = [((), "", value)]
    while pending:
        path, field, value = pending.pop()
        if decodes and type(value) is str and value[:1] in "{[" and not is_prose_key(field):
            value = structured(value)
        if isinstance(value, dict):
            prefix = f"{field}." if field else ""
            keys = sorted(value, key=str, reverse=True)
            pending += [((*path, str(key)), f"{prefix}{key}", value[key]) for key in keys]
        elif isinstance(value, list | tuple):
            pending += [((*path, index), field, value[index]) for index in reversed(range(len(value)))]
        elif value is not None:
            yield path, field, value


def nested(values: Iterable[tuple[Path, Any]]) -> Any:
    """Build tables and lists from paths: the reverse of `walk`. Gaps in a list are closed."""
    top: dict[Any, Any] = {}
    for path, value in values:
        table = top
        *outer, last = ("", *path)
        for key in outer:
            if not isinstance(table.get(key), dict):
                table[key] = {}
            table = table[key]
        table[last] = value

    def with_lists(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if value and all(isinstance(key, int) for key in value):
            return [with_lists(item) for item in value.values()]
        return {str(key): with_lists(item) for key, item in value.items()}

    return with_lists(top.get("", {}))


def path_text(path: Path) -> str:
    """Spell a path as in `order.items[0].id`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def number_in(value: Any) -> float | None:
    """Return the number that a value is, or spells in quotes."""
    if isinstance(value, str) and (match := _NUMBER.fullmatch(value)):
        value = float(value) if match[1] else int(value)
    if type(value) is float and value.is_integer():
        return int(value)
    return value if type(value) in (int, float) else None


@lru_cache(maxsize=4096, typed=True)
def key_of(value: Any) -> str:
    return digest(int(value) if type(value) is float and value.is_integer() else value)


def plain_leaf(path: Path, field: str, value: Any) -> Leaf:
    """Type a value by JSON's rules alone."""
    if isinstance(value, bool):
        return Leaf(path, field, Type.BOOLEAN, key_of(value), value)
    is_number = isinstance(value, int | float)
    return Leaf(path, field, Type.NUMBER if is_number else Type.IDENTIFIER, key_of(value), value)


def typed_leaf(path: Path, field: str, value: Any, today: RunDate, *, of_action: bool = False) -> Leaf:
    """Type a value by what it means. `of_action` is for the values that a parser took from a command."""
    if not isinstance(value, str | int | float):
        return Leaf(path, field, Type.TEXT, digest(value), value)
    leaf, name = plain_leaf(path, field, value), field.rpartition(".")[2]
    if leaf.type is Type.BOOLEAN:
        return leaf
    is_prose = isinstance(value, str) and is_prose_key(name)
    template = masked(name, value)
    template_key = key_of(template) if template != value and value == value else ""
    if not is_prose and (moment := today.moment(name, value)):
        if moment.is_clock_reading:
            return Leaf(path, field, Type.FRESH, leaf.key, value, (), template_key or key_of("<time>"))
        # People choose round times, so one with seconds may be a stamp, unless several goldens agree on it.
        type_ = Type.FRESH if template_key and _HAS_SECONDS.search(moment.instant) else leaf.type
        return Leaf(path, field, type_, leaf.key, value, today.aliases(moment), template_key)
    if isinstance(value, str) and is_free_text(name, value) and not (of_action and _is_exact(path, value)):
        is_name = not is_prose and _is_name(value)
        return Leaf(path, field, Type.NAME if is_name else Type.TEXT, leaf.key, value, (), template_key)
    return Leaf(path, field, Type.FRESH, leaf.key, value, (), template_key) if template_key else leaf


def with_facts(leaf: Leaf, run_start_ns: int) -> Leaf:
    """Note the numbers, identifiers and switches in an effect's text, and whether it holds a credential."""
    text = without_credentials(leaf.value)
    facts = lasting_facts(text, run_start_ns) | ({HAS_CREDENTIAL} if text != leaf.value else set())
    return replace(leaf, facts=tuple(sorted(facts | switches_in(text))))


def _is_exact(path: Path, text: str) -> bool:
    """Whether an action's text is compared exactly, though it has several words."""
    if path[0] == FILTERS:
        return True
    if any(isinstance(key, str) and is_prose_key(key) for key in path[-1:]):
        return False
    # `SET status = 'on hold'` is a choice, and a sentence is wording.
    return path[0] not in WORDED or (
        len(text) <= _MAX_CHOICE_CHARS and len(text.split()) <= _MAX_CHOICE_WORDS
    )


def _is_name(text: str) -> bool:
    if len(text) <= _MAX_CASELESS_NAME_CHARS and text.isalpha() and text.upper() == text.lower():
        return True
    words = text.split(maxsplit=_MAX_NAME_WORDS)
    return 0 < len(words) <= _MAX_NAME_WORDS and all(word[0].isupper() or word[0].isdigit() for word in words)


def is_named(field: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern of the settings names the field or a table around it, by key or by dotted path."""
    if not patterns:
        return False
    names = [*field.split("."), *tables_around(field), field]
    if names[0] == EVERY_BRANCH:
        # What names a filter also names whether each branch of a UNION has it.
        names += [FILTERS, field.replace(EVERY_BRANCH, FILTERS, 1)]
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


def tables_around(field: str) -> list[str]:
    keys = field.split(".")
    return [".".join(keys[:end]) for end in range(1, len(keys))]
