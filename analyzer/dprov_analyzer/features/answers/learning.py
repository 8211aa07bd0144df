"""Learn what the goldens' answers all state, and which of those facts are the answer itself."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from statistics import median_low
from typing import Final, NamedTuple

from msgspec.structs import replace

from dprov_analyzer.features.answers.facts import Facts
from dprov_analyzer.features.answers.mentions import (
    CURRENCY,
    IDENTIFIER,
    MONEY,
    NUMBER,
    YEAR,
    Mention,
    Sort,
    series_of,
    stem,
)
from dprov_analyzer.features.answers.stances import AFFIRMS, DENIES, VERDICT, Stance
from dprov_analyzer.features.answers.statement import Statement
from dprov_analyzer.features.answers.structure import Structure
from dprov_analyzer.features.digests import Hidden, digest

SPECIFIC_SORTS: Final = (Sort.NUMBER, Sort.IDENTIFIER, Sort.NAME)
_BEFORE_A_PLACE: Final = ("in", "at", "near", "to", "from")
_MAX_FACTS: Final = 40
_MAX_FIELDS: Final = 100
_MAX_WORDS: Final = 6


class _Fact(NamedTuple):
    """Something that every golden mentions."""

    # Its first mention in each golden.
    mentions: list[Mention]
    # One of those in which it has its usual sort.
    usual: Mention
    sentence: int
    position: int

    @property
    def hidden(self) -> Hidden:
        return _hidden(self.usual)


def learn_facts(goldens: Sequence[Statement]) -> Facts:
    # Ties go to the first golden, which must not depend on the order of the runs.
    goldens = sorted(goldens, key=lambda golden: golden.text)
    shared = _shared_facts(goldens)
    asked = goldens[0].asked
    unasked = [fact for fact in shared if fact.usual.unit != CURRENCY and not is_asked(fact.usual, asked)]
    stances = [stance for stance in goldens[0].stances if all(_takes(golden, stance) for golden in goldens)]
    stances += [verdict for verdict in _usual_verdict(goldens) if verdict not in stances]
    says = [stance for stance in stances if stance.says != AFFIRMS]
    words = [stance for stance in stances if stance not in says][:_MAX_WORDS]
    labels = {golden.label for golden in goldens}
    label = labels.pop() if len(labels) == 1 else ""
    # "Failed" decides nothing in a list of the failed jobs.
    decisions = [stance for stance in says if goldens[0].asks_for or stem(stance.says) not in asked]
    groups = _main_facts(unasked, goldens, decisions)
    main = {_sorted(fact.hidden for fact in group) for group in groups if group}
    series, listed = _list_of_identifiers(goldens)
    return replace(
        _shared_structure([golden.structure for golden in goldens]),
        main=tuple(sorted(main)),
        details=_date_parts(goldens) | _details(shared, goldens),
        listed=listed,
        series=Hidden.of(series) if series else None,
        says=_sorted(map(hidden_stance, says)),
        words=_sorted(map(hidden_stance, words)),
        label=Hidden.of(label) if label else None,
        able=not main and all(golden.text and not golden.is_doubtful for golden in goldens),
        cites=not (main or decisions) and all(golden.cites for golden in goldens),
        recalls=all(golden.recalls for golden in goldens),
        gaps=all(golden.has_gaps for golden in goldens),
        supported=all(golden.unsupported == [] for golden in goldens),
    )


def _shared_structure(goldens: Sequence[Structure]) -> Facts:
    def shared(lists: Sequence[list[Hidden]]) -> tuple[Hidden, ...]:
        return _sorted(set(lists[0]).intersection(*lists))[:_MAX_FIELDS]

    columns = shared([golden.columns for golden in goldens])
    lateness = {
        column: sum(golden.columns.index(column) - len(golden.columns) for golden in goldens)
        for column in columns
    }
    rows = {golden.rows for golden in goldens}
    return Facts(
        # Where the goldens' rows have no values in common, the names of the columns are all there is.
        keys=shared([golden.keys + ([] if columns else golden.column_names) for golden in goldens]),
        labels=shared([golden.labels for golden in goldens]),
        fields=shared([golden.fields for golden in goldens]),
        columns=tuple(sorted(columns, key=lateness.__getitem__)),
        rows=rows.pop() if len(rows) == 1 and len(columns) > 1 else None,
    )


def hidden_stance(stance: Stance) -> Hidden:
    return Hidden.of([stance.topic, stance.says], f"{stance.says} {stance.about}".strip())


def _usual_verdict(goldens: Sequence[Statement]) -> list[Stance]:
    """Find a yes or no that some goldens say, most say or imply, and none contradicts."""
    said = [stance for golden in goldens for stance in golden.stances if stance.topic == VERDICT]
    meant = [*said, *(stance for golden in goldens for stance in golden.implied_verdict)]
    is_usual = 2 * len(meant) > len(goldens) and len({stance.says for stance in meant}) == 1
    return said[:1] if is_usual else []


def _list_of_identifiers(goldens: Sequence[Statement]) -> tuple[str, tuple[Hidden, ...]]:
    """Find the series of which all goldens list the same several identifiers, and those identifiers."""
    counts = Counter(filter(None, map(series_of, goldens[0].mentions if goldens[0].gives_list else ())))
    series = max(counts, key=counts.__getitem__, default="")
    lists = {identifiers_of(series, golden) for golden in goldens} if series else set()
    listed = lists.pop() if len(lists) == 1 else ()
    return (series, listed) if 1 < len(listed) <= _MAX_FIELDS else ("", ())


def identifiers_of(series: str, answer: Statement) -> tuple[Hidden, ...]:
    unasked = (mention for mention in answer.mentions if mention.key not in answer.asked)
    return _sorted(_hidden(mention) for mention in unasked if series_of(mention) == series)


def _takes(golden: Statement, stance: Stance) -> bool:
    return any((other.topic, other.says) == (stance.topic, stance.says) for other in golden.stances)


def is_asked(mention: Mention, asked: frozenset[str]) -> bool:
    return mention.key in asked or (mention.key.isalpha() and stem(mention.key) in asked)


def _shared_facts(goldens: Sequence[Statement]) -> list[_Fact]:
    """List what all goldens state, in the order in which they tend to state it."""
    shared = set.intersection(*(golden.readings for golden in goldens))
    firsts: list[dict[str, tuple[int, Mention]]] = []
    usual: dict[str, Counter[Sort]] = {}
    examples: dict[tuple[str, Sort], Mention] = {}
    for golden in goldens:
        firsts.append({})
        for position, mention in enumerate(golden.mentions):
            for reading in shared.intersection(mention.readings):
                firsts[-1].setdefault(reading, (position, mention))
            if mention.key in shared and mention.sort is not Sort.WORDING:
                usual.setdefault(mention.key, Counter())[mention.sort] += 1
                examples.setdefault((mention.key, mention.sort), mention)
    facts = []
    for key, sorts in usual.items():
        positions, mentions = zip(*(first[key] for first in firsts), strict=True)
        example = examples[key, sorts.most_common(1)[0][0]]
        # A word that some golden writes in lower case is no name, whatever its capital in the others.
        if example.sort is Sort.NAME and any(m.sort is not Sort.NAME and m.text.islower() for m in mentions):
            continue
        sentence = median_low(mention.sentence for mention in mentions)
        facts.append(_Fact(list(mentions), example, sentence, median_low(positions)))
    return sorted(facts, key=lambda fact: (fact.sentence, fact.position, fact.usual.key))


def _main_facts(
    facts: list[_Fact], goldens: Sequence[Statement], decisions: Sequence[Stance]
) -> list[list[_Fact]]:
    """Choose the groups of facts that are the answer itself, as opposed to asides."""
    asks_for = goldens[0].asks_for
    specific = [fact for fact in facts if fact.usual.sort in SPECIFIC_SORTS]
    if groups := list(filter(None, _asked_for(specific, asks_for))):
        return groups
    if any(stance.topic == VERDICT for stance in decisions):
        return []
    # The counts and names in a report on work, or beside a label, are its asides.
    if goldens[0].reports_work or any(stance.says != DENIES and not stance.about for stance in decisions):
        vital = [fact for fact in specific if fact.sentence == 0 and fact.usual.unit in (IDENTIFIER, MONEY)]
        return _first_and_money(vital)
    # If they share nothing of the sort that was asked for, all that they share but identifiers is an aside.
    lacks_answer = not asks_for <= {"anything", "place"}
    opening = [] if lacks_answer else [fact for fact in specific if fact.sentence == 0]
    if decisions:
        return _first_and_money(opening)
    results = goldens[0].sources.results.lower()
    reported = [
        fact
        for fact in facts
        if fact.usual.unit == IDENTIFIER or (not lacks_answer and fact.usual.text.lower() in results)
    ]
    terms = [fact for fact in facts if fact.usual.sort is Sort.TERM and fact.sentence == facts[0].sentence]
    later = [
        fact
        for fact in (reported if terms or lacks_answer else specific)
        if fact.usual.sort in SPECIFIC_SORTS
    ]
    if opening or later:
        identifiers = [fact for fact in specific if fact.usual.unit == IDENTIFIER]
        return [*_first_and_money(opening or later), identifiers[:_MAX_WORDS] if len(identifiers) > 1 else []]
    do_terms_matter = not lacks_answer and (asks_for or _differ_in_wording(goldens))
    if do_terms_matter and terms and facts[0].sentence == 0:
        return [_in_answering_clause(terms, goldens[0])[:_MAX_WORDS]]
    # Several words that always stand together, further down, are likely a quotation.
    together = [fact for fact in facts if fact.sentence == facts[0].sentence]
    is_quotation = not lacks_answer and len(together) > _MAX_WORDS // 2 and facts[0].sentence > 0
    return [(reported or (together if is_quotation else []))[:_MAX_WORDS]]


def _asked_for(specific: list[_Fact], asks_for: frozenset[str]) -> Iterator[list[_Fact]]:
    """Yield the first fact of each sort that the question asks for."""
    names = [fact for fact in specific if fact.usual.sort is Sort.NAME]
    numbers = [fact for fact in specific if fact.usual.sort is Sort.NUMBER and fact.usual.unit != IDENTIFIER]
    if "number" in asks_for:
        amounts = [fact for fact in numbers if fact.usual.unit not in (YEAR, "month", "day")]
        yield _first(amounts, lambda fact: _is_bold(fact) or fact.usual.unit != NUMBER)
    if "date" in asks_for:
        yield _first([fact for fact in numbers if fact.usual.unit == YEAR] or numbers)
    if "person" in asks_for:
        yield _first(names)
    if "place" in asks_for:
        yield _first(names, _is_place) if any(map(_is_place, names)) else []


def _is_place(fact: _Fact) -> bool:
    return any(mention.follows in _BEFORE_A_PLACE for mention in fact.mentions)


def _in_answering_clause(terms: list[_Fact], golden: Statement) -> list[_Fact]:
    """Keep the terms of the first clause if that takes up the question: "The sky is blue, because..."."""
    clause = terms[0].mentions[0].clause
    words = (mention for mention in golden.mentions if mention.clause == clause and mention.sort is Sort.TERM)
    if not any(mention.key in golden.asked for mention in words):
        return terms
    return [fact for fact in terms if fact.mentions[0].clause == clause]


def _first_and_money(facts: list[_Fact]) -> list[list[_Fact]]:
    return [_first(facts), _first([fact for fact in facts if fact.usual.unit == MONEY])]


def _is_bold(fact: _Fact) -> bool:
    return all(mention.is_bold for mention in fact.mentions)


def _first(facts: list[_Fact], is_preferred: Callable[[_Fact], bool] = _is_bold) -> list[_Fact]:
    """Take the first fact, or a preferred one in its sentence, with the other words of its name."""
    if not facts:
        return []
    early = (fact for fact in facts if fact.sentence == facts[0].sentence)
    first = next(filter(is_preferred, early), facts[0])
    return [fact for fact in facts if _are_one_phrase(fact, first)]


def _are_one_phrase(one: _Fact, other: _Fact) -> bool:
    """Whether most goldens state both facts within one name."""
    together = sum(a.phrase == b.phrase for a, b in zip(one.mentions, other.mentions, strict=True))
    return 2 * together > len(one.mentions)


def _differ_in_wording(goldens: Sequence[Statement]) -> bool:
    """Whether the goldens share few enough words that those which they share seem to matter."""
    words = [{mention.key for mention in golden.mentions} for golden in goldens]
    return 2 * len(set.intersection(*words)) < len(set.union(*words))


def _details(shared: list[_Fact], goldens: Sequence[Statement]) -> dict[str, tuple[Hidden, ...]]:
    """Group the facts of each unit of which no golden states any other."""
    keys = {fact.usual.key for fact in shared}
    varying = {
        mention.unit
        for golden in goldens
        for mention in golden.mentions
        if mention.unit and keys.isdisjoint(mention.readings) and not is_asked(mention, golden.asked)
    }
    details: dict[str, list[Hidden]] = {}
    steady = [
        fact
        for fact in shared
        if fact.usual.unit not in ("", *varying)
        and not (fact.usual.sort is Sort.NAME and fact.usual.key in goldens[0].asked)
    ]
    for fact in steady[:_MAX_FACTS]:
        details.setdefault(stored_unit(fact.usual.unit), []).append(fact.hidden)
    return {unit: _sorted(facts) for unit, facts in sorted(details.items())}


def _date_parts(goldens: Sequence[Statement]) -> dict[str, tuple[Hidden, ...]]:
    """Find the years, months and days that most goldens give, where the others only say less."""
    parts = {}
    for unit in ("day", "month", YEAR):
        stated = [_sorted(map(_hidden, _numbers_in(golden, unit))) for golden in goldens]
        fullest = max(stated, key=len)
        if fullest and 2 * stated.count(fullest) > len(stated) and set(fullest).issuperset(chain(*stated)):
            parts[unit] = fullest[:_MAX_WORDS]
    return parts


def _numbers_in(golden: Statement, unit: str) -> list[Mention]:
    return [mention for mention in golden.mentions if mention.unit == unit and mention.sort is Sort.NUMBER]


def stored_unit(unit: str) -> str:
    """Give a unit as a baseline stores it. The noun after a number is the user's text."""
    return f"of-{digest(unit)[:4]}" if unit.startswith("of ") else unit


def _hidden(mention: Mention) -> Hidden:
    return Hidden.of(mention.key, mention.text)


def _sorted(facts: Iterable[Hidden]) -> tuple[Hidden, ...]:
    return tuple(sorted(set(facts)))
