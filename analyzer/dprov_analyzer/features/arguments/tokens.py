"""Decide which values of one field are the same, by giving equal values one number: their token."""

import re
from collections.abc import Iterator, Sequence

from dprov_analyzer.features.arguments.leaves import Leaf, Type, key_of, number_in
from dprov_analyzer.features.arguments.run_date import AS_OF, match_in_some_zone
from dprov_analyzer.features.arguments.sources import SOURCE, without_call

_BOOLEANS = {"true": True, "false": False}
_ADDRESS = re.compile(r"[\w.+-]++@[\w-]++\.[\w.-]+")
_MAX_DATES_TRIED = 20


def _is_whole_number(value: object) -> bool:
    return isinstance(value, str) and "." not in value and number_in(value) is not None


class Tokens:
    """Numbers the distinct values of a field, in the order in which it sees them.

    Two values are the same if they are equal, or share an alias. `25` and `"25.00"` are one amount, but two
    texts with fractions stay apart, since version 3.10 is not version 3.1.
    """

    def __init__(
        self, leaves: Sequence[Leaf], *, masks_fresh: bool = False, aliases_first: bool = False
    ) -> None:
        self._has_numbers = any(leaf.type is Type.NUMBER or _is_whole_number(leaf.value) for leaf in leaves)
        self._has_booleans = any(leaf.type is Type.BOOLEAN for leaf in leaves)
        self._masks_fresh, self._aliases_first = masks_fresh, aliases_first
        self._tokens: dict[str, int] = {}
        self._firsts: list[Leaf] = []

    def of(self, leaf: Leaf) -> int:
        key = self._key(leaf)
        token = self._tokens.get(key)
        if token is not None and self._is_stale(leaf, self._firsts[token]):
            key = f"stale {key}"
            token = self._tokens.get(key)
        if leaf.aliases and (token is None or self._aliases_first):
            token = next(self._by_alias(leaf), token)
        if token is None:
            token = self._tokens[key] = len(self._firsts)
            self._firsts.append(leaf)
            for alias in leaf.aliases:
                self._tokens.setdefault(key_of(alias), token)
        return token

    def _key(self, leaf: Leaf) -> str:
        if leaf.template and (self._masks_fresh or not leaf.key):
            return leaf.template
        if isinstance(leaf.value, str):
            if _ADDRESS.fullmatch(leaf.value) and leaf.key not in self._tokens:
                return key_of(leaf.value.lower())
            if leaf.value.startswith("./") and leaf.key not in self._tokens:
                return key_of(leaf.value[2:])
            if self._has_numbers and (number := number_in(leaf.value)) is not None:
                return key_of(number)
            if self._has_booleans and leaf.value.lower() in _BOOLEANS:
                return key_of(_BOOLEANS[leaf.value.lower()])
        return leaf.key

    def _by_alias(self, leaf: Leaf) -> Iterator[int]:
        for alias in reversed(leaf.aliases):
            token = self._tokens.get(key_of(alias), self._tokens.get(key_of(without_call(alias))))
            if token is not None and not (leaf.origin and leaf.origin.offered(self._firsts[token].key)):
                yield token
        for token, first in enumerate(self._firsts[:_MAX_DATES_TRIED]) if AS_OF in leaf.aliases[-1] else ():
            if match_in_some_zone(first.aliases, leaf.aliases):
                yield token

    @staticmethod
    def _is_stale(leaf: Leaf, first: Leaf) -> bool:
        """Whether the run reused an id of the goldens, though a tool had returned it a new one."""
        sources = (alias for alias in first.aliases if alias.startswith(SOURCE))
        return leaf.origin is not None and not leaf.aliases and any(map(leaf.origin.passed_over, sources))
