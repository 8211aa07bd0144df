"""What runs come to, beside their steps: the answer, and the scores that the user's evaluators gave."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from dprov_analyzer.baseline.model import Answers, Observations
from dprov_analyzer.compare.arguments import digest
from dprov_analyzer.compare.findings import Change, Finding
from dprov_analyzer.compare.kinds import (
    FACTS,
    KINDS,
    NO_CALLS,
    SCORE,
    Calls,
    Kind,
    Scope,
    broken,
    expectation_of,
)
from dprov_analyzer.features.prose import IS_JSON, KEY, facts_of, lasting_facts
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.withheld import has_gaps

ANSWER: Final = "answer"
# Two answers share a number by chance too easily.
_GOLDENS_FOR_FACTS: Final = 3
_MAX_FACTS: Final = 100
_FACTS_NAMED: Final = 3


def outcome_key(kind: str, name: str) -> str:
    return f"{name} ({kind})"


def outcome_name(key: str) -> str:
    return key.rpartition(" (")[0]


_ANSWER_KEY: Final = outcome_key(FACTS.name, ANSWER)


def learn_answers(goldens: Sequence[Run]) -> Answers:
    flaws = dict(sorted(Counter(run.answer_flaw for run in goldens if run.answer_flaw).items()))
    known = [run for run in goldens if run.answer is not None]
    sound = [run for run in known if not (run.answer_flaw or has_gaps(run.answer))]
    if len(sound) < _GOLDENS_FOR_FACTS:
        return Answers(len(known), flaws)
    stated = [lasting_facts(run.answer, run.start_ns) for run in sound]
    counts = Counter(fact for facts in stated for fact in facts)
    nearly = {fact for fact, count in counts.items() if count == len(sound) - 1}
    shared = sorted(digest(fact) for fact, count in counts.items() if count == len(sound))
    return Answers(
        len(known), flaws, tuple(shared[:_MAX_FACTS]), sum(not facts >= nearly for facts in stated)
    )


def learn_scores(goldens: Sequence[Run]) -> dict[str, tuple[float, ...]]:
    """One golden shows nothing of how much a score varies."""
    names = sorted({name for run in goldens for name in run.scores})
    found = {name: tuple(sorted(run.scores[name] for run in goldens if name in run.scores)) for name in names}
    return {name: values for name, values in found.items() if len(values) > 1}


class Outcomes:
    """Each as if it were a step that is called once, so that the kinds and the statistics apply to it."""

    def __init__(self, observed: Observations, goldens: Sequence[Run]) -> None:
        self._answers, self._scores, self._runs = observed.answer, observed.scores, goldens
        # Which golden had which is not kept, and the statistics take one signal at a time.
        flaws = [*Counter(self._answers.flaws).elements(), *[FACTS.detail] * self._answers.odd]
        self.goldens = [
            {_ANSWER_KEY: _once(flaw=flaws[index] if index < len(flaws) else "")}
            | {
                outcome_key(SCORE.name, name): _once(value=values[index])
                for name, values in self._scores.items()
                if index < len(values)
            }
            for index in range(len(goldens))
        ]

    def of(self, run: Run) -> dict[str, Calls]:
        flaw = run.answer_flaw or FACTS.detail * bool(self._lost_facts(run))
        # Where the goldens' answers were not captured, they may have been empty too.
        found = {_ANSWER_KEY: _once(flaw="" if flaw == "empty" and not self._answers.captured else flaw)}
        scores = run.scores.items() if self._scores else ()
        return found | {outcome_key(SCORE.name, name): _once(value=value) for name, value in scores}

    def findings(self, run: Run, outcomes: dict[str, Calls]) -> Iterator[tuple[Kind, Finding]]:
        kinds = [kind for kind in KINDS if kind.scope is Scope.OUTCOME]
        for key, calls in outcomes.items():
            expected, name = (
                expectation_of([each.get(key, NO_CALLS) for each in self.goldens]),
                outcome_name(key),
            )
            for kind, says in broken(calls, expected, kinds):
                changes: tuple[Change, ...] = ()
                if kind is FACTS:
                    says, changes = self._of_lost_facts(run)
                message = f"{kind.subject.format(name)} {says}"
                yield kind, kind.finding(name, message, context=run.context, run_id=run.id, changes=changes)

    def _lost_facts(self, run: Run) -> list[str]:
        if not self._answers.facts or run.answer is None or has_gaps(run.answer):
            return []
        stated = set(map(digest, facts_of(run.answer, generously=True)))
        return [fact for fact in self._answers.facts if fact not in stated]

    def _of_lost_facts(self, run: Run) -> tuple[str, tuple[Change, ...]]:
        """A baseline file has only digests, but what an answer should state mostly stands in its own run."""
        sources = [run.input, *(each.answer for each in self._runs[:1])]
        sources += [
            value
            for step in (*run.steps, *self._runs[0].steps)
            if step.role == "tool"
            for value in (step.arguments, step.result)
        ]
        texts = {digest(fact): text for each in sources if each for fact, text in facts_of(each).items()}
        texts[digest(IS_JSON)] = IS_JSON
        lost = [texts.get(fact, f"<text {fact}>") for fact in self._lost_facts(run)]
        changes = tuple(
            Change(ANSWER, each, None, FACTS.severity)
            for each in sorted(lost, key=lambda each: each[0] == "<")
        )
        if IS_JSON in lost:
            return "is no longer JSON", changes
        named = [change.old for change in changes[:_FACTS_NAMED] if change.old[0] != "<"]
        more = f" and {len(lost) - len(named):,} more" if len(named) < len(lost) else ""
        verb = "has" if named and all(each.startswith(KEY) for each in named) else "states"
        return f"no longer {verb} {', '.join(named)}{more}" if named else FACTS.says, changes


def _once(flaw: str = "", value: float | None = None) -> Calls:
    return Calls(1, 1, 1, flaw=flaw, value=value)
