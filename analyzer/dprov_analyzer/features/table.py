"""Every feature, and a run's row of them. A new family is one module, listed here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple

from dprov_analyzer.features.answers.content import CONTENT
from dprov_analyzer.features.answers.form import FORM
from dprov_analyzer.features.answers.manner import MANNER
from dprov_analyzer.features.arguments.family import ARGUMENTS
from dprov_analyzer.features.history import HISTORY
from dprov_analyzer.features.model import Feature
from dprov_analyzer.features.order import ORDER
from dprov_analyzer.features.ran_twice import RAN_TWICE
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.requests import MODEL_NODE, RESULTS_GIVEN
from dprov_analyzer.features.results import DOCUMENTS, GUARDRAILS
from dprov_analyzer.features.returns import RETURNS
from dprov_analyzer.features.scores import SCORES
from dprov_analyzer.features.steps import STEPS

FEATURES: Final[list[Feature[Any]]] = [
    STEPS,
    ORDER,
    ARGUMENTS,
    RAN_TWICE,
    RETURNS,
    DOCUMENTS,
    GUARDRAILS,
    HISTORY,
    RESULTS_GIVEN,
    MODEL_NODE,
    FORM,
    MANNER,
    CONTENT,
    SCORES,
]

# One run's values, by feature and subject.
Row = Mapping[Feature[Any], Mapping[str, Any]]


class Column(NamedTuple):
    """One feature of one subject, with a value or None for each of some rows."""

    feature: Feature[Any]
    subject: str
    values: list[Any]

    @property
    def known(self) -> list[Any]:
        return [value for value in self.values if value is not None]


def comparable_features(goldens: int) -> list[Feature[Any]]:
    """List the features that can be compared with this many goldens. Judging need not read the others."""
    return [feature for feature in FEATURES if feature.least_goldens <= goldens]


def row_of(reading: Reading, features: Iterable[Feature[Any]]) -> Row:
    return {feature: feature.read(reading) for feature in features}


def columns(rows: Sequence[Row], also: Iterable[str] = ()) -> Iterator[Column]:
    """Turn rows into columns. The steps in `also` get one even if no row has them."""
    for feature in rows[0]:
        tables = [row[feature] for row in rows]
        distinct = {id(table): table for table in tables}.values()
        subjects = [subject for table in distinct for subject in table]
        for subject in dict.fromkeys([*subjects, *also] if feature is STEPS else subjects):
            yield Column(feature, subject, [table.get(subject, feature.absent) for table in tables])
