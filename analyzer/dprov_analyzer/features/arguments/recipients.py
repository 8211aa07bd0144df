"""Normalise the recipients of an effect, so that they are compared however the model spells them."""

import re
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.features.arguments.leaves import Leaf, Type, key_of
from dprov_otel.wording import words_of

RECIPIENT_WORDS: Final = frozenset(
    {"to", "cc", "bcc", "recipient", "recipients", "email", "phone", "channel", "payee", "destination", "url"}
)
_LAST_WORDS: Final = RECIPIENT_WORDS | {"address", "attendees", "beneficiary", "emails"}
_EMAIL: Final = re.compile(r"(?<![\w.+'-])[\w.+'-]+@[\w-]+(?:\.[\w-]+)+")
_PHONE: Final = re.compile(r"[+(][\d ().-]{7,20}|\d{2,5}(?: \d{2,8}){1,5}")
# More than this, for each recipient, is a sentence.
_MAX_WORDS: Final = 8
_MAX_CHARS: Final = 80


def recipients_in(leaf: Leaf) -> list[Leaf]:
    """Make a leaf for each recipient in an effect's argument, or none if the leaf is right as it is."""
    text = leaf.value
    if not isinstance(text, str) or _LAST_WORDS.isdisjoint(words_of(leaf.name)[-1:]):
        return []
    addresses = sorted({address.lower() for address in _EMAIL.findall(text)})
    count = max(1, len(addresses))
    if len(text) > _MAX_CHARS * count or len(text.split()) > _MAX_WORDS * count:
        return []
    is_words = leaf.type in (Type.TEXT, Type.NAME) and not leaf.template
    if len(addresses) > 1:
        return [
            _named(replace(leaf, path=(*leaf.path, index), value=address), address)
            for index, address in enumerate(addresses)
        ]
    if addresses:
        return [_named(leaf, addresses[0])] if is_words else []
    if _PHONE.fullmatch(text):
        return [_named(leaf, re.sub(r"[^+\d]", "", text))]
    words = re.findall(r"\w+", text.casefold())
    return [_named(leaf, " ".join(words))] if is_words and words else []


def _named(leaf: Leaf, normal_form: str) -> Leaf:
    return replace(leaf, type=Type.NAME, key=key_of(normal_form))
