"""Trace ids from a tool's result to a later call. Such an id is compared by where it came from."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.features.arguments.leaves import Leaf, Type, key_of, number_in, walk
from dprov_analyzer.features.arguments.run_date import RunDate
from dprov_analyzer.features.digests import digest
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.values import as_text, structured
from dprov_otel.wording import is_id, words_of

SOURCE: Final = "from:"
_WORD: Final = re.compile(r"[A-Za-z0-9](?:[\w-]*[A-Za-z0-9])?", re.ASCII)
_UNSAFE_CHARACTER: Final = re.compile(r"[^\w.#-]", re.ASCII)
_CALL_DIGEST: Final = re.compile(r"\(.*?\)")
# What an agent makes up for one call, unless it was given it.
_PER_CALL_KEY: Final = re.compile(r"idempoten|nonce|(?:request|correlation|trace).?id", re.IGNORECASE)
_RANDOM: Final = re.compile(r"(?=[A-Za-z]*+\d)(?=\d*+[A-Za-z])[A-Za-z\d]{12,}", re.ASCII)
# Under these a random-looking value may be a new name. Under `customer` it picks what is acted on.
_NAMING_WORDS: Final = frozenset(
    {"ref", "reference", "key", "token", "name", "filename", "file", "path", "source", "target", "branch"}
    | {"tag", "label", "session", "run", "batch"}
)


def _seems_made_up(leaf: Leaf) -> bool:
    is_naming = not _NAMING_WORDS.isdisjoint(words_of(leaf.name))
    return bool(_PER_CALL_KEY.search(leaf.name) or (is_naming and _RANDOM.search(str(leaf.value))))


class _Returned:
    """The values in one result, and the words in its texts that are not all letters."""

    def __init__(self, result: Any) -> None:
        # Each with the first place that it stands in.
        self.places: dict[str, str] = {}
        for path, _, value in walk(structured(result)):
            if type(value) in (int, str):
                place = "".join(f".{key}" for key in path)
                self.places.setdefault(text := str(value), place)
                if " " in text or "/" in text:
                    for index, word in enumerate(word for word in _WORD.findall(text) if not word.isalpha()):
                        self.places.setdefault(word, f"{place}#{index}")

    @cached_property
    def keys(self) -> set[str]:
        return {
            key_of(value) for word in self.places for value in (word, number_in(word)) if value is not None
        }


class Origin:
    """Where one run got an id: from a result, or from nowhere that the spans show."""

    def __init__(self, result: _Returned | None, earlier: dict[str, _Returned]) -> None:
        self._result, self._earlier = result, earlier

    def offered(self, key: str) -> bool:
        """Whether the same result also held the value with this key, so that the agent chose another."""
        return self._result is not None and key in self._result.keys

    def passed_over(self, source: str) -> bool:
        """Whether this id has no source, though the run got an id from `source`. It is then stale."""
        call, _, place = source.removeprefix(SOURCE).partition(")")
        results = (self._earlier[name] for name in self._earlier if call in (name, name.split("(")[0] + "("))
        places = (_UNSAFE_CHARACTER.sub("_", other) for result in results for other in result.places.values())
        return self._result is None and place in places


def without_call(source: str) -> str:
    """Drop the digest of the call's arguments from a source, as baselines of version 2 do."""
    return _CALL_DIGEST.sub("()", source, count=1)


class Flow:
    """Follows one run's calls in order, and notes on each id where it came from."""

    def __init__(self, run: Run, leaves: Iterable[Leaf]) -> None:
        self._run = run
        self._wanted = {str(leaf.value) for leaf in leaves if _is_id(leaf)}
        self._calls = Counter[str]()
        self._results: dict[str, _Returned] = {}
        # None for an id that the agent had before any tool returned it.
        self._sources: dict[str, tuple[str, _Returned] | None] = {}

    @cached_property
    def _input(self) -> str:
        return "" if self._run.input is None else as_text(self._run.input)

    def traced(self, leaf: Leaf, *, is_effect: bool) -> Leaf:
        """Add to an id where it came from. Any other leaf is returned as it is."""
        text, is_fresh = str(leaf.value), leaf.type is Type.FRESH
        if text not in self._wanted or not _is_id(leaf):
            return leaf
        found = self._sources.setdefault(text, None)
        if not found and text in self._input:
            if not is_fresh:
                return leaf
            found = f"{SOURCE}input", _Returned(self._run.input)
        if found:
            type_ = Type.IDENTIFIER if is_fresh else leaf.type
            return replace(leaf, type=type_, aliases=(found[0],), origin=Origin(found[1], self._results))
        if is_effect and not is_fresh and _seems_made_up(leaf):
            return replace(leaf, type=Type.FRESH, template=key_of("<made up>"))
        return replace(leaf, origin=Origin(None, self._results))

    def note_result(self, tool: str, leaves: Iterable[Leaf], result: Any) -> None:
        """Note a result as a source of ids, with the call's choices: another customer's order differs."""
        if len(self._sources) >= len(self._wanted):
            return
        choices = [
            (leaf.field, leaf.aliases or leaf.key)
            for leaf in leaves
            if leaf.type in (Type.NUMBER, Type.IDENTIFIER) and (leaf.origin or not leaf.aliases)
        ]
        call = f"{_UNSAFE_CHARACTER.sub('_', tool)}({digest(choices)[:6]}"
        self._calls[call] += 1
        if self._calls[call] > 1:
            call += f"#{self._calls[call]}"
        returned = self._results[call] = _Returned(result)
        for word in self._wanted.intersection(returned.places):
            source = f"{SOURCE}{call}){_UNSAFE_CHARACTER.sub('_', returned.places[word])}"
            self._sources.setdefault(word, (source, returned))


def dated(leaf: Leaf, today: RunDate) -> Leaf:
    """Give a year, or a name such as `backup-2026-12-07.db`, an alias that is relative to the run's date."""
    if not leaf.aliases and "year" in words_of(leaf.name) and (year := today.relative_year(leaf.value)):
        return replace(leaf, aliases=(f"{SOURCE}date.{year}",))
    if leaf.aliases or leaf.type is not Type.IDENTIFIER or "20" not in str(leaf.value):
        return leaf
    relative = today.with_relative_dates(str(leaf.value))
    if relative == str(leaf.value):
        return leaf
    if "<time>" in relative:
        return replace(leaf, type=Type.FRESH, template=key_of(relative))
    return replace(leaf, aliases=(f"{SOURCE}date.{digest(relative)}",))


def with_full_paths(leaves: tuple[Leaf, ...]) -> tuple[Leaf, ...]:
    """Give the paths of `cd /srv && rm cache` an alias, by which they are the same as `/srv/cache`."""
    folder = next((str(leaf.value) for leaf in leaves if leaf.field == "scope.folder"), "")
    return tuple(
        replace(leaf, aliases=(posixpath.normpath(posixpath.join(folder, str(leaf.value))),))
        if folder and leaf.field in ("source", "target") and not leaf.aliases
        else leaf
        for leaf in leaves
    )


def _is_id(leaf: Leaf) -> bool:
    return not leaf.aliases and is_id(leaf.name, leaf.value)
