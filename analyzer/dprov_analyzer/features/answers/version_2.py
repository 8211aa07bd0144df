"""Convert what a baseline file of version 2 says of the goldens' answers."""

from collections import Counter
from typing import Any

from dprov_analyzer.features.answers.family import FACTS, FORM, Facts, Form
from dprov_analyzer.features.digests import Hidden


def converted(
    captured: int, flaws: dict[str, int], facts: tuple[str, ...], goldens: int
) -> dict[str, list[Any]]:
    """By feature name, a value or None for each golden. The file does not say which golden had which."""
    flawed = list(Counter(flaws).elements())
    forms = [Form(tuple(flawed[index : index + 1]), index < captured) for index in range(goldens)]
    shared = Facts(tuple(sorted(map(Hidden, facts)))) if facts else None
    return {FORM.name: forms, FACTS.name: [shared] * goldens}
