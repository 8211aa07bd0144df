"""What drift counts of a step's arguments: which fields are given, and their amounts and choices."""

from collections.abc import Iterator, Sequence
from typing import Final

from dprov_analyzer.features.arguments.comparing import CHANGED
from dprov_analyzer.features.arguments.defaults import is_default
from dprov_analyzer.features.arguments.leaves import Leaf, Type, is_named, number_in
from dprov_analyzer.features.calls import Call
from dprov_analyzer.features.model import Trait
from dprov_otel.credentials import known_shapes, may_name_credential
from dprov_otel.dialects.withheld import has_gaps
from dprov_otel.wording import is_id

_LARGEST_AMOUNT: Final = 1e100
_MAX_CHOICE_CHARS: Final = 80
# With fewer digits, a word such as `P1` or `eu-west-1` is a choice and no id.
_ID_DIGITS: Final = 3
# An effect may take a short phrase for a choice, such as the reason `no longer needed`.
_PHRASE_WORDS: Final = 3


def argument_traits(subject: str, calls: Sequence[Call]) -> Iterator[Trait]:
    for call in calls:
        for leaf in call.leaves or ():
            field = leaf.field
            if is_default(leaf, call.defaults) or is_named(field, call.policy.ignore_arguments):
                continue
            if call.tool and field == "flags":
                field = str(leaf.value)
            elif (value := _value(leaf, call)) is not None:
                yield Trait(CHANGED, field, f"the {field or 'argument'} of {subject}", value)
            # A key such as a date or an id is data.
            if field and sum(map(str.isdigit, field)) < _ID_DIGITS:
                yield Trait(CHANGED, field, f"{subject} is given {field}", is_fault=False)


def _value(leaf: Leaf, call: Call) -> float | str | None:
    """Return an amount or a choice; "" for wording; or None for an id, a date or a secret."""
    value, text = leaf.value, str(leaf.value)
    is_secret = may_name_credential(leaf.name) or any(known_shapes(text)) or has_gaps(value)
    # Dates, and ids that an earlier call returned, have aliases. Any number is an id under the name of one.
    if leaf.aliases or leaf.type is Type.FRESH or is_id(leaf.name, 0) or is_secret:
        return None
    if leaf.type is Type.BOOLEAN:
        return text.lower()
    if (number := number_in(value)) is not None:
        return float(number) if abs(number) < _LARGEST_AMOUNT else None
    if is_id(leaf.name, value) and sum(map(str.isdigit, text)) >= _ID_DIGITS:
        return None
    if leaf.type is Type.TEXT and not is_named(leaf.field, call.policy.require_arguments):
        words = text.replace("_", "").replace("-", "").split()
        if len(words) > (_PHRASE_WORDS if call.is_effect else 1) or not "".join(words).isalpha():
            return ""
    return text if len(text) <= _MAX_CHOICE_CHARS else ""
