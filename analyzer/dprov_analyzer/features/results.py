"""The documents that were retrieved, and the decisions of guardrails."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final, Literal

from msgspec import Struct

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.model import Cell, Difference, Feature, Kind, Trait
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.figures import first_few
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.conversations import runs_in
from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_otel.dialects import guardrails
from dprov_otel.dialects.documents import Document, retrieved, returned_by_tool
from dprov_otel.dialects.model import AGENTS_SDK_SCOPE
from dprov_otel.dialects.pauses import was_closed
from dprov_otel.dialects.withheld import is_withheld
from dprov_otel.wording import words_of

NO_DOCUMENTS: Final = Kind(
    "retrieval", Severity.HIGH, Affects.ROUTE, "{subject} returns no documents", "no documents"
)
OTHER_DOCUMENTS: Final = Kind(
    "retrieval", Severity.MEDIUM, Affects.ROUTE, "{subject} returns other documents", "other documents"
)
LETS_THROUGH: Final = Kind(
    "guardrail", Severity.HIGH, Affects.OUTCOME, "{subject} stops blocking", "lets through"
)
BLOCKS: Final = Kind("guardrail", Severity.HIGH, Affects.OUTCOME, "{subject} blocks", "blocks")
FLIPPED: Final = Kind(
    "guardrail", Severity.HIGH, Affects.OUTCOME, "{subject} decides otherwise", "decides so"
)

_RETRIEVING_ROLES: Final = ("retrieval", "rerank", "tool")
_MAX_MARKS: Final = 64
_NAMES_SHOWN: Final = 3
_GUARD_WORDS: Final = frozenset({"guard", "guardrail", "guardrails", "moderate", "moderation", "safety"})


def _is_judged(step: Step, reading: Reading) -> bool:
    """Whether the settings have not lowered the step's priority."""
    return reading.policy.priority_of(step) >= step.priority


def _first_call(cell: Cell[Any]) -> int | None:
    if not (reading := cell.reading):
        return None
    steps = reading.run.steps
    return next((step.seq for step in steps if reading.policy.name_of(step.name) == cell.subject), None)


class Retrieved(Struct, frozen=True, omit_defaults=True):
    """What all the calls of one step returned in a run."""

    # A document is known by its id and by its text, since a new index changes one and an edit the other.
    marks: tuple[Hidden, ...] = ()
    is_empty: bool = False


def _read_documents(reading: Reading) -> dict[str, Retrieved]:
    calls = ModelCalls(reading.run.steps, reading.run.spans)
    by_step: dict[str, list[Document]] = {}
    # The steps of which some call returned something else, or something that cannot be read.
    unknown: set[str] = set()
    for step in reading.run.steps:
        name = reading.policy.name_of(step.name)
        if (
            step.role not in _RETRIEVING_ROLES
            or name in unknown
            or step.failed
            or not _is_judged(step, reading)
        ):
            continue
        if (documents := _documents_of(step, calls)) is None:
            unknown.add(name)
        else:
            by_step.setdefault(name, []).extend(documents)
    return {
        name: Retrieved(tuple(sorted(set(_marks(documents)))), is_empty=not documents)
        for name, documents in by_step.items()
        if name not in unknown
    }


def _documents_of(step: Step, calls: ModelCalls) -> list[Document] | None:
    if step.role == "tool":
        documents = returned_by_tool(step.result)
    else:
        attributes = {key: value for span in calls.spans_of(step) for key, value in span.attributes.items()}
        documents = retrieved(step.result, attributes)
    is_hidden = documents and (is_withheld(step.result) or any(is_withheld(doc.text) for doc in documents))
    return None if is_hidden else documents


def _marks(documents: Sequence[Document]) -> Iterator[Hidden]:
    # Chunks of one file share their source, which then does not tell them apart.
    are_sources_distinct = len({document.source for document in documents}) == len(set(documents)) > 1
    for document in documents:
        if name := document.id or (document.source if are_sources_distinct else ""):
            yield Hidden.of(name)
        if words := document.text.casefold().split():
            yield Hidden.of(words, "")


def _common_documents(goldens: Sequence[Retrieved]) -> list[Retrieved | None]:
    if any(golden.is_empty for golden in goldens):
        return [None] * len(goldens)
    return [Retrieved(tuple(sorted(_shared(goldens))[:_MAX_MARKS]))] * len(goldens)


def _shared(goldens: Sequence[Retrieved]) -> set[Hidden]:
    return set(goldens[0].marks).intersection(*(golden.marks for golden in goldens))


def _compare_documents(cell: Cell[Retrieved]) -> Iterator[Difference]:
    name, now = cell.subject, cell.value
    if cell.edit.unchecked or any(golden.is_empty for golden in cell.goldens):
        return
    if now.is_empty:
        message = f"{name} returns no documents, where every golden got some"
        yield Difference(NO_DOCUMENTS, name, message, seq=_first_call(cell))
    elif (shared := _shared(cell.goldens)) and shared.isdisjoint(now.marks):
        lost, got = _names(shared), _names(now.marks)
        message = f"{name} returns none of the documents that every golden got"
        message += (f" ({lost})" if lost else "") + (f", but {got}" if got else "")
        yield Difference(OTHER_DOCUMENTS, name, message, seq=_first_call(cell))


def _names(marks: Iterable[Hidden]) -> str:
    return first_few(sorted(mark.text for mark in marks if mark.text), _NAMES_SHOWN)


# `raised` and `returned` are for a guardrail that states no decision, and `true` and `false` for one whose
# bare result does not say which of them blocks.
Decision = Literal["blocked", "raised", "allowed", "returned", "true", "false", "not run"]
# One for each turn of a conversation.
Decisions = tuple[Decision, ...]
# Of several calls in one turn, the decision that comes first here counts.
_PRECEDENCE: Final[Decisions] = ("blocked", "raised", "false", "true", "allowed", "returned", "not run")
_BLOCKING: Final = frozenset({"blocked", "raised"})


def _read_guardrails(reading: Reading) -> dict[str, Decisions]:
    turns = runs_in(reading.run)
    found: dict[str, list[Decision]] = {}
    for index, run in enumerate(turns):
        for name, decision in _decisions_in(run, reading):
            decisions = found.setdefault(reading.policy.name_of(name), ["not run"] * len(turns))
            decisions[index] = min(decisions[index], decision, key=_PRECEDENCE.index)
    return {name: tuple(decisions) for name, decisions in found.items()}


def _decisions_in(run: Run, reading: Reading) -> Iterator[tuple[str, Decision]]:
    calls = ModelCalls(run.steps, run.spans)
    tripped = {guardrails.tripped_name(span.status_message) for span in run.spans if span.status_message}
    for step in run.steps:
        if step.role == "guardrail":
            decision = "blocked" if step.name in tripped else _decision_of(step, calls.spans_of(step))
        elif step.role != "agent" and not _GUARD_WORDS.isdisjoint(words_of(step.name)):
            decision = _stated(guardrails.result_blocks(step.result))
        else:
            continue
        if decision and _is_judged(step, reading):
            yield step.name, decision
    # Some conventions' guardrails are no steps, or are noted on the model call that they guard.
    own = {span.span_id for step in run.steps if step.role == "guardrail" for span in calls.spans_of(step)}
    for span in run.spans:
        name = "" if span.span_id in own else guardrails.stated_name(span.attributes)
        if name and (decision := _stated(guardrails.span_blocks(span.attributes))):
            yield name, decision


def _stated(blocks: bool | None) -> Decision | None:
    return None if blocks is None else "blocked" if blocks else "allowed"


def _decision_of(step: Step, spans: Sequence[Span]) -> Decision | None:
    stated = (
        *(guardrails.span_blocks(span.attributes) for span in spans),
        guardrails.result_blocks(step.result),
    )
    if decision := next(filter(None, map(_stated, stated)), None):
        return decision
    if step.failed:
        is_cancelled = any(
            was_closed(span.attributes, span.events, span.status_message, "") for span in spans
        )
        return None if is_cancelled else "raised"
    if isinstance(step.result, bool):
        return "true" if step.result else "false"
    # That SDK names the guardrail that blocks, so any other has let through.
    return "allowed" if any(span.scope.name.endswith(AGENTS_SDK_SCOPE) for span in spans) else "returned"


def _compare_guardrails(cell: Cell[Decisions]) -> Iterator[Difference]:
    name, turns = cell.subject, max(map(len, (cell.value, *cell.goldens)))
    if cell.edit.unchecked:
        return
    for turn in range(turns):
        before = {_in_turn(golden, turn) for golden in cell.goldens}
        if change := _change(before, _in_turn(cell.value, turn)):
            kind, predicate = change
            where = f" in turn {turn + 1}" if turns > 1 else ""
            yield Difference(kind, name, f"the guardrail {name}{where} {predicate}", seq=_first_call(cell))
            return


def _in_turn(decisions: Decisions, turn: int) -> Decision:
    return decisions[turn] if turn < len(decisions) else "not run"


def _change(before: set[Decision], now: Decision) -> tuple[Kind, str] | None:
    """Give the kind and the wording of a decision that no golden made."""
    if before <= _BLOCKING:
        if now == "not run":
            return LETS_THROUGH, "blocked in every golden, and now does not run"
        if now == "allowed" or (before == {"raised"} and now not in _BLOCKING):
            return LETS_THROUGH, "blocked in every golden, and now lets through"
    elif before.isdisjoint(_BLOCKING):
        # Where the goldens' decision was not captured, they may have blocked too.
        has_blocked = now == "blocked" and before <= {"allowed", "not run"}
        if has_blocked or (now == "raised" and before != {"not run"}):
            return BLOCKS, "blocked in no golden, and now blocks"
        if len(before) == 1 and before | {now} == {"true", "false"}:
            return FLIPPED, f"gave {min(before)} in every golden, and now gives {now}"
    return None


DOCUMENTS: Final = Feature(
    "documents",
    _read_documents,
    _compare_documents,
    stored_as=Retrieved,
    condense=_common_documents,
    traits=lambda _, found: [Trait(NO_DOCUMENTS)] if found.is_empty else [],
)
GUARDRAILS: Final[Feature[Decisions]] = Feature(
    "guardrails",
    _read_guardrails,
    _compare_guardrails,
    stored_as=Decisions,
    absent=(),
    checks_outcome=lambda goldens: all(not _BLOCKING.isdisjoint(golden) for golden in goldens),
    traits=lambda _, decisions: [] if _BLOCKING.isdisjoint(decisions) else [Trait(BLOCKS, is_fault=False)],
)
