"""Compare what an answer states with what the goldens all state.

The modules that read prose are slow to import, so they load only when an answer is read.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Final

from msgspec.structs import replace

from dprov_analyzer.features.answers.facts import Facts
from dprov_analyzer.features.answers.kinds import ANSWER, CONTENT_KINDS, LEAST_GOLDENS
from dprov_analyzer.features.model import Cell, Difference, Feature, Trait, Unchecked
from dprov_analyzer.features.reading import Reading

if TYPE_CHECKING:
    from dprov_analyzer.features.answers.statement import Statement


def _read(reading: Reading) -> dict[str, "Statement"]:
    if reading.run.answer is None or reading.run.answer_flaw:
        return {}
    from dprov_analyzer.features.answers.statement import Statement

    return {ANSWER: Statement(reading.run)}


def _condense(goldens: Sequence["Statement"]) -> list[Facts]:
    from dprov_analyzer.features.answers.differences import differences_among
    from dprov_analyzer.features.answers.learning import learn_facts

    facts = learn_facts(goldens)
    return [replace(facts, differs=details) for details in differences_among(goldens)]


def _compare(cell: Cell[Any]) -> Iterator[Difference]:
    """Compare a candidate's `Statement`. A golden's `Facts` already list how it differs from the others."""
    from dprov_analyzer.features.answers.differences import differences

    if not isinstance(cell.value, Facts):
        yield from differences(cell.goldens[0], cell.value)
        return
    for detail in cell.value.differs:
        if kind := CONTENT_KINDS.get(detail):
            yield Difference(kind, ANSWER, kind.trend, detail)


def _checks_outcome(goldens: Sequence[Facts]) -> bool:
    return len(goldens) >= LEAST_GOLDENS and goldens[0].is_checkable


def _unchecked(subject: str, goldens: Sequence[Facts]) -> Iterator[Unchecked]:
    if len(goldens) >= LEAST_GOLDENS and not goldens[0].is_checkable:
        yield Unchecked(ANSWER, subject, remedy="add an `answer` rule or an evaluator")


CONTENT: Final[Feature[Any]] = Feature(
    "answer_facts",
    _read,
    _compare,
    stored_as=Facts,
    least_goldens=LEAST_GOLDENS,
    condense=_condense,
    checks_outcome=_checks_outcome,
    unchecked=_unchecked,
    traits=lambda _, answer: [Trait(CONTENT_KINDS["unable"], "unable")] if answer.gives_up else [],
)
