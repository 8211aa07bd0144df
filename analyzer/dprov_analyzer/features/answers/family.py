"""The features of a run's answer: what is wrong with its form, and the facts that it states."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec import Struct

from dprov_analyzer.compare.findings import Affects, Change, Severity
from dprov_analyzer.compare.policy import StepPolicy
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.model import Cell, Difference, Feature, Kind, Proof, Unchecked
from dprov_analyzer.features.prose import facts_of, lasting_facts
from dprov_analyzer.features.reading import Reading
from dprov_otel.dialects.withheld import has_gaps

ANSWER: Final = "answer"
_MAX_FACTS: Final = 100


def _kind(says: str, severity: Severity = Severity.HIGH, proof: Proof = Proof.USUAL) -> Kind:
    return Kind(ANSWER, severity, Affects.OUTCOME, f"the answer {says}", "such an answer", proof)


_FLAWS: Final = {
    "empty": _kind("is empty"),
    "cut_off": _kind("was cut off by a token limit"),
    "filtered": _kind("was stopped by a content filter"),
    "refused": _kind("is a refusal"),
}
_LOST_FACTS: Final = _kind("lacks facts that the goldens all state", Severity.MEDIUM, Proof.REPEATED)


class Form(Struct, frozen=True, omit_defaults=True):
    flaws: tuple[str, ...] = ()
    captured: bool = True


class Facts(Struct, frozen=True, omit_defaults=True):
    values: tuple[Hidden, ...] = ()


def _read_form(reading: Reading) -> dict[str, Form]:
    run = reading.run
    return {ANSWER: Form((run.answer_flaw,) if run.answer_flaw else (), run.answer is not None)}


def _compare_form(cell: Cell[Form]) -> Iterator[Difference]:
    known = {flaw for golden in cell.goldens for flaw in golden.flaws}
    # Where the goldens' answers were not captured, they may have been empty too.
    if not any(golden.captured for golden in cell.goldens):
        known.add("empty")
    for flaw in cell.value.flaws:
        if flaw not in known:
            yield Difference(_FLAWS[flaw], ANSWER, _FLAWS[flaw].trend, flaw)


def _read_facts(reading: Reading) -> dict[str, Facts]:
    run = reading.run
    if run.answer is None or run.answer_flaw or has_gaps(run.answer):
        return {}
    written = facts_of(run.answer)
    lasting = lasting_facts(run.answer, run.start_ns)
    return {ANSWER: Facts(tuple(sorted(Hidden.of(fact, written[fact]) for fact in lasting)))}


def _shared(goldens: Sequence[Facts]) -> set[Hidden]:
    return set(goldens[0].values).intersection(*(golden.values for golden in goldens))


def _compare_facts(cell: Cell[Facts]) -> Iterator[Difference]:
    if lost := sorted(_shared(cell.goldens) - set(cell.value.values)):
        changes = tuple(Change(ANSWER, str(fact), None, _LOST_FACTS.severity) for fact in lost)
        yield Difference(_LOST_FACTS, ANSWER, _LOST_FACTS.trend, "facts", changes, marks=frozenset(lost))


def _condense_facts(goldens: Sequence[Facts]) -> list[Facts]:
    counts = Counter(fact for golden in goldens for fact in golden.values)
    kept = sorted(fact for fact, count in counts.items() if count >= len(goldens) - 1)[:_MAX_FACTS]
    return [Facts(tuple(fact for fact in kept if fact in golden.values)) for golden in goldens]


def _unchecked(subject: str, goldens: Sequence[Facts], _: StepPolicy) -> Iterator[Unchecked]:
    if not _shared(goldens):
        yield Unchecked(ANSWER, subject, remedy="add an `answer` rule or an evaluator")


FORM: Final = Feature("answer_form", _read_form, _compare_form, stored_as=Form)
FACTS: Final = Feature(
    "answer_facts",
    _read_facts,
    _compare_facts,
    stored_as=Facts,
    # Two answers share a number by chance too easily.
    least_goldens=3,
    condense=_condense_facts,
    checks_outcome=lambda goldens: bool(_shared(goldens)),
    unchecked=_unchecked,
)
FEATURES: Final = (FORM, FACTS)
