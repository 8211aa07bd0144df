"""Convert what a baseline file of version 2 says of the goldens' answers."""

from collections import Counter
from typing import Any

from dprov_analyzer.features.answers.content import CONTENT
from dprov_analyzer.features.answers.facts import Facts
from dprov_analyzer.features.answers.form import FORM, Form
from dprov_analyzer.features.digests import Hidden


def converted(
    captured: int, flaws: dict[str, int], facts: tuple[str, ...], goldens: int, odd: int = 0
) -> dict[str, list[Any]]:
    """By feature name, a value or None for each golden. The file does not say which golden had which."""
    flawed = list(Counter(flaws).elements())
    forms = [Form(tuple(flawed[index : index + 1]), index < captured, read=False) for index in range(goldens)]
    required = tuple(sorted(map(Hidden, facts)))
    contents = [
        Facts(required=required, differs=("facts",) if index < odd else ()) if facts or odd else None
        for index in range(goldens)
    ]
    return {FORM.name: forms, CONTENT.name: contents}
