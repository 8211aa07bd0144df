"""Compare what an answer states with what the goldens all state."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec.structs import replace

from dprov_analyzer.compare.findings import Change, Severity
from dprov_analyzer.compare.policy import StepPolicy
from dprov_analyzer.features.answers.facts import Facts, hidden_stance, learn_facts
from dprov_analyzer.features.answers.kinds import ANSWER, LEAST_GOLDENS, answer_kind
from dprov_analyzer.features.answers.losses import added_to_list, lost_facts
from dprov_analyzer.features.answers.manner import declines
from dprov_analyzer.features.answers.mentions import IDENTIFIER, MONEY, Sort
from dprov_analyzer.features.answers.stances import AFFIRMS, DENIES, VERDICT, Stance
from dprov_analyzer.features.answers.statement import Statement
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.model import Cell, Difference, Feature, Proof, Trait, Unchecked
from dprov_analyzer.features.prose import IS_JSON, KEY
from dprov_analyzer.features.reading import Reading

_KINDS: Final = {
    "facts": answer_kind("lacks facts that the goldens all state", Severity.MEDIUM, Proof.REPEATED),
    "flip": answer_kind("has another yes, no or label than the goldens", Severity.MEDIUM),
    "opposite": answer_kind("says the opposite of the goldens", Severity.MEDIUM, Proof.REPEATED),
    "listed": answer_kind("lists more than the goldens", Severity.MEDIUM, Proof.REPEATED),
    "unable": answer_kind("says that the job could not be done", Severity.MEDIUM, Proof.REPEATED),
    "uncited": answer_kind("no longer gives any name, number or identifier", Severity.MEDIUM, Proof.REPEATED),
    "unsupported": answer_kind("states what nothing in its run supports", Severity.MEDIUM, Proof.REPEATED),
}
_FACTS_NAMED: Final = 3


def _read(reading: Reading) -> dict[str, Facts]:
    run = reading.run
    if run.answer is None or run.answer_flaw:
        return {}
    return {ANSWER: Facts(statement=Statement(run))}


def _condense(goldens: Sequence[Facts]) -> Sequence[Facts]:
    if not (statements := _statements(goldens)):
        return goldens
    facts = learn_facts(statements)
    return [replace(facts, differs=differs) for differs in _odd_ones_out(statements)]


def _odd_ones_out(goldens: list[Statement]) -> Iterator[tuple[str, ...]]:
    """Yield, for each golden, how it would differ as a candidate against the rest."""
    counts = Counter(item for golden in goldens for item in golden.comparables)
    nearly_shared = {item for item, count in counts.items() if count == len(goldens) - 1}
    for index, golden in enumerate(goldens):
        rest = goldens[:index] + goldens[index + 1 :]
        could_differ = len(rest) > 1 and not golden.comparables >= nearly_shared
        differences = _differences(learn_facts(rest), golden) if could_differ else ()
        yield tuple(sorted({difference.detail for difference in differences}))


def _compare(cell: Cell[Facts]) -> Iterator[Difference]:
    if not isinstance(cell.value.statement, Statement):
        for detail in cell.value.differs:
            yield from [_difference(detail, _KINDS[detail].trend)] if detail in _KINDS else []
    else:
        yield from _differences(_shared(cell.goldens), cell.value.statement)


def _shared(goldens: Sequence[Facts]) -> Facts:
    return learn_facts(statements) if (statements := _statements(goldens)) else goldens[0]


def _statements(goldens: Sequence[Facts]) -> list[Statement]:
    return [golden.statement for golden in goldens if isinstance(golden.statement, Statement)]


def _differences(goldens: Facts, answer: Statement) -> Iterator[Difference]:
    # What it lacks may be in a part that was redacted or cut, unless the goldens' lack such parts too.
    if answer.has_gaps and not goldens.gaps:
        return
    lost = lost_facts(goldens, answer)
    if Hidden.of(IS_JSON) in lost:
        yield _difference("facts", "the answer is no longer JSON", [Hidden.of(IS_JSON)])
        return
    yield from list(_flips(goldens, answer))[:1]
    agrees = any(hidden_stance(stance) in goldens.says for stance in answer.stances)
    if goldens.able and answer.gives_up and not (agrees or declines(answer.text)):
        yield _difference("unable", _KINDS["unable"].trend)
    elif goldens.cites and not answer.particulars:
        yield _difference("uncited", _KINDS["uncited"].trend)
    if lost and set(lost) <= {*goldens.columns, goldens.rows}:
        yield _difference("facts", "the answer's rows have other values than the goldens'", lost)
    elif lost:
        yield _lost(_with_texts(lost, answer))
    elif added := added_to_list(goldens, answer):
        names = _listed([fact.text for fact in added])
        yield _difference("listed", f"the answer lists {names}, which no golden does", added)
    elif unsupported := _unsupported(goldens, answer):
        yield _difference(
            "unsupported", f"the answer states {_listed(unsupported)}, which nothing in its run supports"
        )


def _unsupported(goldens: Facts, answer: Statement) -> list[str]:
    unsupported = (answer.unsupported or []) if goldens.supported else []
    numbers = (mention for mention in answer.mentions if mention.sort is Sort.NUMBER)
    free = {number.text for number in numbers if goldens.recalls and number.unit not in (MONEY, IDENTIFIER)}
    return [text for text in unsupported if text not in free]


def _flips(goldens: Facts, answer: Statement) -> Iterator[Difference]:
    """Yield the ways in which an answer decides otherwise, the clearest first."""
    if goldens.label and not answer.has_label(goldens.label):
        before = f"the goldens' is {goldens.label.text}" if goldens.label.text else "no golden's is"
        if answer.label:
            yield _difference("flip", f"the answer is {answer.label}, where {before}", [goldens.label])
        else:
            yield _difference("opposite", "the answer no longer has the goldens' label", [goldens.label])
    structure = answer.structure
    if flipped := [label for label in goldens.labels if label not in structure.labels]:
        new = [str(label) for label in structure.labels if label not in goldens.labels]
        # A label whose key is gone is reported as a lost key.
        if {*structure.keys} >= {*goldens.keys}:
            says = f"has {_listed(new)}, unlike the goldens" if new else "has lost a label of the goldens"
            yield _difference("flip", f"the answer {says}", flipped)
    for stance in (*answer.stances, *answer.implied_verdict):
        for opposite in stance.opposites:
            before_stance = hidden_stance(stance._replace(says=opposite))
            if before_stance in goldens.says or before_stance in goldens.words:
                detail = (
                    "flip" if stance.topic.startswith(VERDICT) and stance in answer.stances else "opposite"
                )
                yield _difference(detail, f"the answer {_contradiction(stance, opposite)}", [before_stance])


def _contradiction(stance: Stance, opposite: str) -> str:
    if stance.says == DENIES:
        return f'negates "{stance.about}", which the goldens do not'
    if stance.says == AFFIRMS:
        return f'no longer negates "{stance.about}"'
    about = f" to {stance.about}" if stance.about else ""
    return f"says {stance.says}{about}, where the goldens say {opposite}"


def _with_texts(lost: list[Hidden], answer: Statement) -> list[Hidden]:
    """Look up the texts of facts in the answer's own run, since a baseline file has only their digests."""
    if all(fact.text for fact in lost):
        return lost
    texts = answer.facts_in_sources()
    return [fact if fact.text else texts.get(fact, fact) for fact in lost]


def _lost(lost: list[Hidden]) -> Difference:
    named = list(dict.fromkeys(fact.text for fact in lost if fact.text))
    if not named:
        return _difference("facts", _KINDS["facts"].trend, lost)
    verb = "has" if all(text.startswith(KEY) or " = " in text for text in named) else "states"
    unnamed = sum(not fact.text for fact in lost)
    return _difference("facts", f"the answer no longer {verb} {_listed(named, unnamed)}", lost)


def _difference(detail: str, message: str, lost: Sequence[Hidden] = ()) -> Difference:
    kind = _KINDS[detail]
    changes = tuple(Change(ANSWER, str(fact), None, kind.severity) for fact in lost if detail == "facts")
    return Difference(kind, ANSWER, message, detail, changes, marks=frozenset(lost))


def _listed(texts: Sequence[str], unnamed: int = 0) -> str:
    more = len(texts[_FACTS_NAMED:]) + unnamed
    return ", ".join(texts[:_FACTS_NAMED]) + (f" and {more:,} more" if more else "")


def _checks_outcome(goldens: Sequence[Facts]) -> bool:
    return len(goldens) >= LEAST_GOLDENS and _shared(goldens).is_checkable


def _unchecked(subject: str, goldens: Sequence[Facts], _: StepPolicy) -> Iterator[Unchecked]:
    if len(goldens) < LEAST_GOLDENS:
        yield Unchecked(ANSWER, subject, remedy="record three or more goldens")
    elif not _checks_outcome(goldens):
        yield Unchecked(ANSWER, subject, remedy="add an `answer` rule or an evaluator")


CONTENT: Final = Feature(
    "answer_facts",
    _read,
    _compare,
    stored_as=Facts,
    least_goldens=LEAST_GOLDENS,
    condense=_condense,
    checks_outcome=_checks_outcome,
    unchecked=_unchecked,
    traits=lambda _, content: [Trait(_KINDS["unable"], "unable")] if content.statement.gives_up else [],
)
