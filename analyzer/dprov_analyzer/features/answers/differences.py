"""Find how an answer departs from the goldens' facts: what it has lost, added or turned around."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from dprov_analyzer.compare.findings import Change
from dprov_analyzer.features.answers.facts import Facts
from dprov_analyzer.features.answers.kinds import ANSWER, CONTENT_KINDS
from dprov_analyzer.features.answers.learning import (
    SPECIFIC_SORTS,
    hidden_stance,
    identifiers_of,
    is_asked,
    learn_facts,
    stored_unit,
)
from dprov_analyzer.features.answers.manner import declines
from dprov_analyzer.features.answers.mentions import IDENTIFIER, MONEY, NAME, NUMBER, Mention, Sort, series_of
from dprov_analyzer.features.answers.stances import AFFIRMS, DENIES, VERDICT, Stance
from dprov_analyzer.features.answers.statement import Statement
from dprov_analyzer.features.answers.structure import Structure
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.model import Difference
from dprov_analyzer.features.prose import IS_JSON, KEY, facts_of, plain_typography
from dprov_otel.dialects.values import as_text

_FACTS_NAMED: Final = 3


def differences_among(goldens: Sequence[Statement]) -> Iterator[tuple[str, ...]]:
    """Yield, for each golden, the details of the findings that it would get against the rest."""
    counts = Counter(item for golden in goldens for item in golden.comparables)
    nearly_shared = {item for item, count in counts.items() if count == len(goldens) - 1}
    for index, golden in enumerate(goldens):
        rest = [*goldens[:index], *goldens[index + 1 :]]
        could_differ = len(rest) > 1 and not golden.comparables >= nearly_shared
        found = differences(learn_facts(rest), golden) if could_differ else ()
        yield tuple(sorted({difference.detail for difference in found}))


def differences(goldens: Facts, answer: Statement) -> Iterator[Difference]:
    # What it lacks may be in a part that was redacted or cut, unless the goldens' lack such parts too.
    if answer.has_gaps and not goldens.gaps:
        return
    lost = _lost_facts(goldens, answer)
    if Hidden.of(IS_JSON) in lost:
        yield _difference("facts", "the answer is no longer JSON", [Hidden.of(IS_JSON)])
        return
    yield from list(_flips(goldens, answer))[:1]
    agrees = any(hidden_stance(stance) in goldens.says for stance in answer.stances)
    if goldens.able and answer.gives_up and not (agrees or declines(answer.text)):
        yield _difference("unable")
    elif goldens.cites and not answer.particulars:
        yield _difference("uncited")
    if lost and set(lost) <= {*goldens.columns, goldens.rows}:
        yield _difference("facts", "the answer's rows have other values than the goldens'", lost)
    elif lost:
        yield _describe_lost(lost, answer)
    elif added := _added_to_list(goldens, answer):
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


def _describe_lost(lost: list[Hidden], answer: Statement) -> Difference:
    if not all(fact.text for fact in lost):
        # A baseline file has only the digests, but the texts may be in the answer's own run.
        texts = answer.facts_in_sources()
        lost = [fact if fact.text else texts.get(fact, fact) for fact in lost]
    named = list(dict.fromkeys(fact.text for fact in lost if fact.text))
    if not named:
        return _difference("facts", lost=lost)
    verb = "has" if all(text.startswith(KEY) or " = " in text for text in named) else "states"
    unnamed = sum(not fact.text for fact in lost)
    return _difference("facts", f"the answer no longer {verb} {_listed(named, unnamed)}", lost)


def _difference(detail: str, message: str = "", lost: Sequence[Hidden] = ()) -> Difference:
    kind = CONTENT_KINDS[detail]
    changes = tuple(Change(ANSWER, str(fact), None, kind.severity) for fact in lost if detail == "facts")
    return Difference(kind, ANSWER, message or kind.trend, detail, changes, marks=frozenset(lost))


def _listed(texts: Sequence[str], unnamed: int = 0) -> str:
    more = len(texts[_FACTS_NAMED:]) + unnamed
    return ", ".join(texts[:_FACTS_NAMED]) + (f" and {more:,} more" if more else "")


def _lost_facts(facts: Facts, answer: Statement) -> list[Hidden]:
    """List what an answer lacks of the facts that it needs. Yes, no and labels are not among them."""
    structure = answer.structure
    held = {*structure.keys, *structure.column_names, *structure.fields}
    lost = [fact for fact in (*facts.keys, *facts.fields) if fact not in held]
    lost += [fact for fact in facts.listed if fact not in answer.digests]
    if facts.required:
        texts = (answer.answer, plain_typography(as_text(answer.answer)))
        stated = {Hidden.of(fact) for text in texts for fact in facts_of(text, generously=True)}
        lost += [fact for fact in facts.required if fact not in stated and fact not in answer.digests]
    return list(dict.fromkeys([*lost, *_lost_columns(facts, structure), *_lost_in_prose(facts, answer)]))


def _added_to_list(facts: Facts, answer: Statement) -> list[Hidden]:
    """Find the identifiers that an answer adds to the goldens' list."""
    names = set(map(series_of, answer.mentions)) if facts.series else set()
    stated = (
        fact for name in names if Hidden.of(name) == facts.series for fact in identifiers_of(name, answer)
    )
    return [fact for fact in stated if fact not in facts.listed]


def _lost_columns(facts: Facts, structure: Structure) -> list[Hidden]:
    """Find the columns that an answer's rows have lost.

    Columns may be added or left out, but for the last one. They may not be replaced.
    """
    missing = [column for column in facts.columns if column not in structure.columns]
    # A column of nulls may be an aside, unless too little else is left to tell the rows by.
    asides = structure.null_columns if len(facts.columns) - len(missing) > 1 else 0
    is_replaced = len(structure.columns) - asides >= len(facts.columns)
    if missing and (facts.columns[-1] in missing or is_replaced):
        return missing
    if facts.rows and not missing and set(structure.columns) == set(facts.columns):
        is_as_wide = len(structure.columns) == len(facts.columns)
        return [facts.rows] if is_as_wide and structure.rows != facts.rows else []
    return []


def _lost_in_prose(facts: Facts, answer: Statement) -> list[Hidden]:
    """List the main facts that an answer lacks, and the details that it replaced with others."""
    lost = [fact for group in facts.main if answer.digests.isdisjoint(group) for fact in group]
    known = {fact for group in (*facts.main, *facts.details.values()) for fact in group}
    new = [
        mention
        for mention in answer.mentions
        if mention.sort in SPECIFIC_SORTS and known.isdisjoint(map(Hidden.of, mention.readings))
    ]
    for group in facts.main:
        missing = [fact for fact in group if fact not in answer.digests]
        phrases = {mention.phrase for mention in answer.mentions if Hidden.of(mention.key) in group}
        # "Anna Berg" may be shortened to "Berg", but "Maria Berg" is someone else.
        if missing and any(mention.phrase in phrases and mention.key not in answer.asked for mention in new):
            lost += missing
    for unit, group in facts.details.items():
        missing = [fact for fact in group if fact not in answer.digests]
        others = [mention for mention in new if stored_unit(mention.unit) == unit]
        if missing and _stand_in_for(missing, others, unit, answer):
            lost += missing
    # An answer that fails anyway is told all that it lacks.
    return lost + [fact for fact in sorted(known) if lost and fact not in answer.digests]


def _stand_in_for(missing: list[Hidden], others: list[Mention], unit: str, answer: Statement) -> bool:
    """Whether new mentions stand in the place of missing facts, and are not asides of the answer's own."""
    if unit == NAME:
        others = [mention for mention in others if not is_asked(mention, answer.asked)]
        return len({mention.phrase for mention in others}) == 1 and len(missing) <= len(others) + 1
    return bool(others) and (unit != NUMBER or len({mention.key for mention in others}) == len(missing))
