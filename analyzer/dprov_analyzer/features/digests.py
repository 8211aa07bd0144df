"""Digests, with which a baseline file can check a value that it does not store."""

import re
from functools import total_ordering
from hashlib import sha256
from typing import Any, Final

import msgspec

canonical: Final = msgspec.json.Encoder(order="deterministic").encode
_WRITTEN: Final = re.compile(r"(?:(.*) <)?([0-9a-f]{12})>?", re.DOTALL)


def digest(value: Any) -> str:
    return sha256(canonical(value)).hexdigest()[:12]


@total_ordering
class Hidden:
    """A piece of the user's text that is compared by its digest.

    `text` is empty if it was read from a file that holds the digest alone.
    """

    __slots__ = ("digest", "text")

    def __init__(self, digest: str, text: str = "") -> None:
        self.digest, self.text = digest, text

    @classmethod
    def of(cls, normal_form: Any, text: str | None = None) -> "Hidden":
        """Hide a text by the digest of its normal form. Reports quote `text`, or else the normal form."""
        return cls(digest(normal_form), str(normal_form) if text is None else text)

    @classmethod
    def parse(cls, written: object) -> "Hidden":
        if not (isinstance(written, str) and (match := _WRITTEN.fullmatch(written))):
            raise ValueError("expected a digest of 12 hexadecimal digits")
        return cls(match[2], match[1] or "")

    def written(self, *, with_text: bool) -> str:
        return f"{self.text} <{self.digest}>" if with_text and self.text else self.digest

    def __str__(self) -> str:
        return self.text or f"<text {self.digest}>"

    def __repr__(self) -> str:
        return f"Hidden({self.digest!r}, {self.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hidden) and self.digest == other.digest

    def __lt__(self, other: "Hidden") -> bool:
        return self.digest < other.digest

    def __hash__(self) -> int:
        return hash(self.digest)
