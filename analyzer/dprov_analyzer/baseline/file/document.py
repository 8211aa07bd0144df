"""The tables of a baseline file, and what the user has edited in them.

The file holds the evidence, in `paths` and `observed`, and what was learned from it, in `steps`. Wherever the
two disagree, the user has edited `steps`. When the file is written again, `keep` lists the edited keys.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from dprov_analyzer.baseline.model import AgentSetUp
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.arguments.leaves import walk
from dprov_analyzer.features.calls import Call, Lens
from dprov_analyzer.features.measures import Usage
from dprov_analyzer.features.model import NO_EDIT, WHOLE_RUN, Edit
from dprov_analyzer.features.order import nearest_predecessors, read_order
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.steps import NOT_TAKEN, expectation_of, read_steps
from dprov_analyzer.runs.model import Run

Count = Annotated[int, Meta(ge=0)]
_Editable = Literal["required", "count", "may_fail", "after"]
_EDITABLE: Final[tuple[_Editable, ...]] = ("required", "count", "may_fail", "after")


class Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class PathTable(Table, frozen=True, kw_only=True):
    runs: Annotated[int, Meta(ge=1)]
    failed: bool = False
    steps: list[str]


class StepTable(Table, frozen=True):
    unchecked: bool = False
    required: bool | None = None
    count: tuple[Count, Count] | None = None
    may_fail: bool = False
    after: tuple[str, ...] = ()
    arguments: list[Any] = []
    ignore: tuple[str, ...] = ()
    keep: tuple[_Editable, ...] = ()


class ArgumentNotes(Table, frozen=True):
    """What `[observed.arguments]` says of one step."""

    # How many items of `arguments` have each field, which shows when the user deletes one.
    fields: dict[str, Count] = {}
    # By a value's digest.
    aliases: dict[str, tuple[str, ...]] = {}
    defaults: dict[str, str] = {}


class Document(Table, frozen=True, kw_only=True):
    version: Annotated[int, Meta(ge=1)]
    context: str
    strict: bool = False
    # The stored features that the goldens were read for. Any other is unchecked.
    features: tuple[str, ...] = ()
    # One golden's, line by line, if the settings ask for text.
    answer: tuple[str, ...] = ()
    paths: Annotated[list[PathTable], Meta(min_length=1)]
    steps: dict[str, StepTable] = {}
    # By feature and subject, the value that every golden has.
    observed: dict[str, dict[str, Any]] = {}
    # Where they differ, each value under the numbers of its goldens, counted along the paths: "1 2 4".
    by_golden: dict[str, dict[str, dict[str, Any]]] = {}
    setups: dict[str, AgentSetUp] = {}
    usage: Usage = Usage()

    @property
    def size(self) -> int:
        """The number of goldens."""
        return sum(path.runs for path in self.paths)


def learned_tables(goldens: Sequence[Sequence[Call]], lens: Lens) -> dict[str, StepTable]:
    """Learn each critical step's table from the paths alone. Settings never change a file."""
    readings = [Reading(Run(id=""), Policy(), lens, calls) for calls in goldens]
    rows = list(map(read_steps, readings))
    critical = (key for row in rows for key, tally in row.items() if tally.is_critical and key != WHOLE_RUN)
    expected = {
        key: expectation_of([row.get(key, NOT_TAKEN) for row in rows]) for key in dict.fromkeys(critical)
    }
    required = [key for key, expectation in expected.items() if expectation.required]
    order = nearest_predecessors([read_order(reading)[WHOLE_RUN] for reading in readings], required)
    return {
        key: StepTable(required=required, count=count, may_fail=may_fail, after=order.get(key, ()))
        for key, (required, count, may_fail) in expected.items()
    }


def field_counts(arguments: Sequence[Any]) -> dict[str, int]:
    counts = Counter(field for call in arguments for field in {field for _, field, _ in walk(call)})
    return dict(sorted(counts.items()))


def with_edit(table: StepTable, edit: Edit | None) -> StepTable:
    if edit is None:
        return table
    if edit.unchecked:
        return StepTable(unchecked=True)
    kept = tuple(key for key in _EDITABLE if getattr(edit, key) is not None)
    return replace(table, **{key: getattr(edit, key) for key in kept}, ignore=edit.ignore, keep=kept)


def edits_in(
    tables: Mapping[str, StepTable],
    goldens: Sequence[Sequence[Call]],
    lens: Lens,
    fields: Mapping[str, Mapping[str, int]],
) -> dict[str, Edit]:
    """Find where the `[steps]` tables depart from the paths. Raises ValueError for what makes no sense."""
    learned, taken = learned_tables(goldens, lens), {call.key for calls in goldens for call in calls}
    edits = {}
    for key in dict.fromkeys((*learned, *tables)):
        table = tables.get(key, StepTable(unchecked=True))
        if table.count and table.count[0] > table.count[1]:
            raise ValueError(
                f"steps.{key}: count is [fewest, most], and {list(table.count)} is the wrong way round"
            )
        for name in () if "after" in table.keep else table.after:
            if name not in tables and name not in taken:
                raise ValueError(f"steps.{key}: after names {name!r}, which is not a step of this baseline")
        edit = _edit(table, learned.get(key, StepTable()), fields.get(key, {}), is_taken=key in taken)
        if edit != NO_EDIT:
            edits[key] = edit
    return edits


def _edit(table: StepTable, usual: StepTable, fields: Mapping[str, int], *, is_taken: bool) -> Edit:
    if table.unchecked:
        return Edit(unchecked=True)
    may_skip = table.count and not table.count[0] and table.required == usual.required
    if (may_skip and "required" not in table.keep) or (not is_taken and table.required is None):
        table = replace(table, required=False)
    table = replace(table, after=tuple(sorted(set(table.after))))
    changed = {
        key: getattr(table, key)
        for key in _EDITABLE
        if key in table.keep or getattr(table, key) != getattr(usual, key)
    }
    left = field_counts(table.arguments)
    deleted = [field for field, count in fields.items() if left.get(field, 0) < count]
    return Edit(**changed, ignore=tuple(sorted({*table.ignore, *deleted})))
