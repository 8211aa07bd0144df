"""Find what an answer has lost of the goldens' facts."""

from dprov_analyzer.features.answers.facts import STRONG, Facts, identifiers_of, is_asked, stored_unit
from dprov_analyzer.features.answers.mentions import NAME, NUMBER, Mention, series_of
from dprov_analyzer.features.answers.statement import Statement
from dprov_analyzer.features.answers.structure import Structure
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.prose import facts_of, plain_typography
from dprov_otel.dialects.values import as_text


def lost_facts(facts: Facts, answer: Statement) -> list[Hidden]:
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


def added_to_list(facts: Facts, answer: Statement) -> list[Hidden]:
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
        if mention.sort in STRONG and known.isdisjoint(map(Hidden.of, mention.readings))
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
