"""Files of versions 1 and 2, converted as they are read.

They hold the same paths and `[steps]` tables as version 3. Of arguments that vary, of answers and of scores
they hold only summaries, from which the goldens' rows are made. Their candidates are read without actions,
and for version 1 without the errors that tools return.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import field
from msgspec.structs import replace

from dprov_analyzer.baseline.file.document import Count, Document, Table, edits_in
from dprov_analyzer.baseline.file.outline import RETURNED_ERROR
from dprov_analyzer.baseline.file.reading import assembled, judges_model_calls, paths_in
from dprov_analyzer.baseline.file.values import read_leaves
from dprov_analyzer.baseline.model import AgentSetUp, Baseline
from dprov_analyzer.features.answers.content import CONTENT
from dprov_analyzer.features.answers.facts import Facts
from dprov_analyzer.features.answers.form import FORM, Form
from dprov_analyzer.features.answers.kinds import ANSWER
from dprov_analyzer.features.arguments.leaves import Leaf, Type, plain_leaf
from dprov_analyzer.features.arguments.sources import SOURCE, without_call
from dprov_analyzer.features.calls import Call, Lens, mark_repeats
from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.effects import writing_tools
from dprov_analyzer.features.measures import Usage
from dprov_analyzer.features.returns import RETURNS
from dprov_analyzer.features.scores import SCORES
from dprov_analyzer.runs.model import Run

_TYPES = {"number": Type.NUMBER, "boolean": Type.BOOLEAN, "string": Type.IDENTIFIER, "text": Type.TEXT}


class _Step(Table, frozen=True):
    runs: Count = 0
    stable: dict[str, Count] = {}
    # The fields in which the goldens differ, as choices or only as wording.
    varies: dict[str, Count] = {}
    wording: tuple[str, ...] = ()


class _Field(Table, frozen=True):
    """Of a field that varies: the values that every golden has or, with none such, all that any has."""

    always: list[Any] = []
    one_of: list[Any] = []
    # The types that it has, if every call has it. Each `[]` is a list around them.
    types: tuple[str, ...] = ()


class _Results(Table, frozen=True):
    digests: tuple[str, ...] = ()
    # Every golden got a result that reports a failure; and every one also got a result that does not.
    expects_error: bool = False
    recovers: bool = False


class Answers(Table, frozen=True):
    captured: Count = 0
    flaws: dict[str, Count] = {}
    facts: tuple[str, ...] = ()
    odd: Count = 0


class Observed(Usage, frozen=True, kw_only=True):
    """The `[observed]` table of such a file."""

    steps: dict[str, _Step] = {}
    values: dict[str, dict[str, _Field]] = {}
    defaults: dict[str, dict[str, str]] = {}
    # Digests of the ids that were passed on, by their source.
    ids: dict[str, str] = {}
    # The most calls with equal arguments.
    repeats: dict[str, Count] = {}
    results: dict[str, _Results] = {}
    answer: Answers = field(default_factory=Answers)
    scores: dict[str, tuple[float, ...]] = {}
    setups: dict[str, AgentSetUp] = {}


def converted(document: Document, observed: Observed, source: str) -> Baseline:
    paths = paths_in(document)
    lens = Lens(actions=False, returned_errors=document.version > 1, model_calls=judges_model_calls(paths))
    for calls in paths:
        mark_repeats(calls)
    stable = {key: _still_there(step.stable, document.steps.get(key)) for key, step in observed.steps.items()}
    edits = edits_in(document.steps, paths, lens, stable)
    aliases = {key: (without_call(SOURCE + name),) for name, key in observed.ids.items()}
    for calls in paths:
        effects = writing_tools([Run(id="", steps=tuple(call.step for call in calls))])
        by_step: dict[str, list[Call]] = {}
        for call in calls:
            call.seems_effect = call.step.role == "tool" and call.step.name in effects
            by_step.setdefault(call.key, []).append(call)
        for key, own in by_step.items():
            _convert_calls([call for call in own if not call.is_failed], key, observed, aliases)
    values = list(_values(observed, document.size)) if document.version > 1 else [{}] * document.size
    usage = Usage(**{name: getattr(observed, name) for name in Usage.__struct_fields__})
    document = replace(document, usage=usage, setups=observed.setups)
    return assembled(document, paths, values, lens, edits, source)


def _still_there(stable: dict[str, int], table: Any) -> dict[str, int]:
    """Leave out the fields that hold an empty list or table, which only those versions counted."""
    empty = {name for call in (table.arguments if table else ()) for name in _empty_fields(call, "")}
    return {name: count for name, count in stable.items() if name not in empty}


def _empty_fields(value: Any, name: str) -> Iterator[str]:
    if value in ([], {}):
        yield name
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _empty_fields(item, f"{name}.{key}".removeprefix("."))
    elif isinstance(value, list):
        for item in value:
            yield from _empty_fields(item, name)


def _convert_calls(
    calls: Sequence[Call], key: str, observed: Observed, aliases: dict[str, tuple[str]]
) -> None:
    """Fill in one golden's successful calls of one step."""
    step, results = observed.steps.get(key, _Step()), observed.results.get(key, _Results())
    varying = {
        name: observed.values.get(key, {}).get(name, _Field()) for name in (*step.varies, *step.wording)
    }
    for index, call in enumerate(calls):
        call.is_again = 0 < index < observed.repeats.get(key, len(calls))
        if results.expects_error and not (results.recovers and index):
            call.returned_error, call.is_again = RETURNED_ERROR, False
        if not call.is_choice and isinstance(call.step.arguments, str):
            # Its digest was only there to show a repeat.
            call.step = replace(call.step, arguments=None)
        elif call.step.arguments is not None or varying:
            # A call that differed from the one before only in what varies was written with no arguments.
            if call.step.arguments is None and index:
                call.step = replace(call.step, arguments=calls[index - 1].step.arguments)
            leaves = [_with_source(leaf) for leaf in read_leaves(call.step.arguments, aliases)]
            for name, known in varying.items():
                leaves += _varying(name, known, is_first=not index)
            call.leaves, call.defaults = tuple(leaves), observed.defaults.get(key, {})


def _with_source(leaf: Leaf) -> Leaf:
    if isinstance(leaf.value, str) and leaf.value.startswith(SOURCE):
        return plain_leaf(leaf.path, leaf.field, without_call(leaf.value))
    return leaf


def _varying(name: str, known: _Field, *, is_first: bool) -> Iterator[Leaf]:
    """Make the leaves that stand for a field in which the goldens differ."""
    path = tuple(name.split(".")) if name else ()
    types = [(_TYPES.get(spelled.replace("[]", "")), (0,) * spelled.count("[]")) for spelled in known.types]
    if not (types or known.always or known.one_of) or any(type_ is None for type_, _ in types):
        yield Leaf(path, name, Type.ANY, "")
        return
    indexes = types[0][1] if types else ()
    choices = [_with_source(leaf) for leaf in read_leaves(known.always or known.one_of, {})]
    hidden = next((leaf for leaf in choices if leaf.type is Type.IDENTIFIER and leaf.value is None), None)
    if hidden and (is_first or known.one_of):
        # Those versions masked UUIDs and times before they took this digest, so it may be a template's.
        yield Leaf((*path, *indexes), name, Type.FRESH, "", template=hidden.key)
    if known.one_of:
        yield from (replace(leaf, path=(*path, *indexes), field=name, type=Type.CHOICE) for leaf in choices)
        return
    if is_first:
        yield from (replace(leaf, path=(*path, *indexes), field=name) for leaf in choices)
    if types:
        yield from (Leaf((*path, *indexes), name, type_ or Type.ANY, "") for type_, indexes in types)
    else:
        yield Leaf(path, name, Type.CHOICE, "")


def _values(observed: Observed, size: int) -> Iterator[dict[str, dict[str, Any]]]:
    """Yield each golden's stored values."""
    answers = answer_values(observed.answer, size)
    results = {key: known.digests for key, known in observed.results.items() if known.digests}
    for index in range(size):
        yield {
            RETURNS.name: results,
            SCORES.name: {
                name: scores[index] for name, scores in observed.scores.items() if index < len(scores)
            },
            **{name: {} if own[index] is None else {ANSWER: own[index]} for name, own in answers.items()},
        }


def answer_values(answers: Answers, size: int) -> dict[str, list[Any]]:
    """List a value or None for each golden, by feature. The file does not say which golden had which."""
    flaws = list(Counter(answers.flaws).elements())
    forms = [
        Form(tuple(flaws[index : index + 1]), index < answers.captured, read=False) for index in range(size)
    ]
    required = tuple(sorted(map(Hidden, answers.facts)))
    facts = [
        Facts(required=required, differs=("facts",) if index < answers.odd else ()) for index in range(size)
    ]
    return {FORM.name: forms, CONTENT.name: facts if required or answers.odd else [None] * size}
