"""Arguments as a baseline file spells them.

25, true, "A-1"          as they are
<text DIGEST>            wording; <name DIGEST> for a few words with capitals
<text has DIGEST ...>    wording that varies, with the numbers and identifiers that it always holds
<id DIGEST>              an identifier that may be a secret or a person's
<id DIGEST TEMPLATE>     one with a UUID or a time in it, and its digest with those masked; * if it varies
<number>, <boolean>, <id>, <text>   a value of that type that varies; <varies> for any, or none
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.features.arguments.leaves import Leaf, Type, nested, plain_leaf, walk
from dprov_analyzer.features.arguments.sources import SOURCE
from dprov_analyzer.features.digests import Hidden
from dprov_otel.privacy import Privacy, Redactor
from dprov_otel.sharing import redact_text
from dprov_otel.wording import masked

_DIGEST: Final = "[0-9a-f]{12}"
_MARKER: Final = re.compile(
    rf"<(?P<word>text|name|id|number|boolean|varies|null)(?: (?P<key>{_DIGEST}|\*))?"
    rf"(?: (?P<template>{_DIGEST}))?(?: has(?P<facts>(?: {_DIGEST})+))?>"
)
_WORDS: Final = {
    Type.TEXT: "text",
    Type.NAME: "name",
    Type.IDENTIFIER: "id",
    Type.NUMBER: "number",
    Type.BOOLEAN: "boolean",
    Type.ANY: "varies",
}
_TYPES: Final = {word: type_ for type_, word in _WORDS.items()}
# Longer identifiers, addresses and URLs with a query may well be credentials, or a person's.
_PLAIN: Final = re.compile(r"(?!<\w|.*[A-Za-z0-9+=]{24})[^@?]{0,80}")
_SECRETS: Final = Redactor(Privacy())


def written(leaves: Iterable[Leaf], ignored: Iterable[str] = ()) -> Any:
    """Spell one call's arguments. Reports mark the fields that the user took out, which are `ignored`."""
    values = [(leaf.path, _written(leaf)) for leaf in leaves]
    return nested([*values, *(((field,), "<ignored>") for field in ignored if field)])


def _written(leaf: Leaf) -> Any:
    if leaf.type is Type.FRESH:
        return f"<id {leaf.key or '*'} {leaf.template}>"
    if leaf.key and leaf.type not in (Type.TEXT, Type.NAME):
        return leaf.value if is_plain(leaf) else f"<id {leaf.key}>"
    facts = ["has", *(fact.digest for fact in leaf.facts)] if leaf.facts else []
    return f"<{' '.join(filter(None, (_WORDS.get(leaf.type, 'varies'), leaf.key, *facts)))}>"


def is_plain(leaf: Leaf) -> bool:
    """Whether the value may be written as it is."""
    value = leaf.value
    if isinstance(value, bool):
        return True
    if value is None or any(isinstance(key, str) and _SECRETS.hides(key) for key in leaf.path):
        return False
    if not isinstance(value, str):
        return not isinstance(value, int) or -(2**63) <= value < 2**63
    if value.startswith(SOURCE) and "@" not in value:
        return True
    is_date = bool(leaf.aliases) and not leaf.aliases[0].startswith(SOURCE)
    is_fresh = not is_date and masked(leaf.name, value) != value
    return not is_fresh and bool(_PLAIN.fullmatch(value)) and redact_text(value) == value


def read_leaves(arguments: Any, aliases: Mapping[str, Sequence[str]]) -> tuple[Leaf, ...]:
    """Read one call's arguments. `aliases` are by a value's digest."""
    leaves = []
    for path, field, value in walk(arguments):
        # TOML has dates of its own, which a user may have typed.
        value = value if isinstance(value, str | int | float) else value.isoformat()
        marker = _MARKER.fullmatch(value) if isinstance(value, str) else None
        if marker is None:
            leaf = plain_leaf(path, field, value)
        elif marker["word"] == "null":
            continue
        else:
            type_ = Type.FRESH if marker["template"] else _TYPES[marker["word"]]
            key, facts = (marker["key"] or "").strip("*"), tuple(map(Hidden, (marker["facts"] or "").split()))
            leaf = Leaf(path, field, type_, key, None, (), marker["template"] or "", facts)
        leaves.append(replace(leaf, aliases=tuple(aliases[leaf.key])) if leaf.key in aliases else leaf)
    return tuple(leaves)
