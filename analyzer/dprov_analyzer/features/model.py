"""The table of evidence: a run is a row, and a feature of one subject, such as a tool, is a column.

A family is a module that defines features and their kinds of finding. It says how one run differs from
some others, and knows nothing of statistics, files or reports.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Final, Generic, NamedTuple, TypeVar

from msgspec import Struct

from dprov_analyzer.compare.findings import Affects, Change, Severity

if TYPE_CHECKING:
    from dprov_analyzer.features.calls import Call
    from dprov_analyzer.features.reading import Reading

V = TypeVar("V")

# The subject of what is said of a run as a whole.
WHOLE_RUN: Final = ""


class Proof(Enum):
    """What it takes before a difference fails the gate."""

    # One run is enough if the goldens agree. If they vary, it is only a suspect.
    USUAL = auto()
    # Goldens may agree on it by chance, so it has to recur however steady they are.
    REPEATED = auto()
    # It may do damage, so even one run with it is no pass, if the suite's goldens agree on such things.
    HARM = auto()


class Kind(Struct, frozen=True, eq=False):
    """One way in which a run can differ from its goldens. Several kinds may share a name."""

    # As reports and JSON give it, such as `removed` or `answer`.
    name: str
    severity: Severity
    affects: Affects
    # A sentence for many runs, as a format of `subject` and `detail`: "{subject} is missing".
    trend: str
    # What the evidence counts: "such an answer" in 0 of 5 golden runs, 4 of 4 now.
    counted: str
    proof: Proof = Proof.USUAL
    strength: float = 1.0
    # About how many tests one finding amounts to. The p-value is corrected for them.
    ways: int = 1


class Signal(NamedTuple):
    """The identity of a difference. The statistics count the runs that have the same signal."""

    kind: Kind
    subject: str
    detail: str = ""


class Weight(NamedTuple):
    severity: Severity
    affects: Affects
    proof: Proof


class Difference(Struct, frozen=True):
    """What a feature finds in one run."""

    kind: Kind
    subject: str
    # A whole sentence without its full stop, which names the subject.
    message: str
    # Tells apart differences of one kind and subject: an argument's field, or the other step of a swap.
    detail: str = ""
    changes: tuple[Change, ...] = ()
    # The step of the run that it is about, if there is one.
    seq: int | None = None
    # In place of the kind's own, as for a step that is not critical, or one that is an effect.
    severity: Severity | None = None
    affects: Affects | None = None
    proof: Proof | None = None
    # With `Proof.REPEATED`, two runs repeat a difference only if they share a mark, such as a lost fact, or
    # have no marks. The runs may fall into as many groups as there are `choices`.
    marks: frozenset[object] = frozenset()
    choices: int = 1
    # It breaks a limit that the user wrote into the baseline.
    is_by_hand: bool = False
    # The step's name in reports, where that is not the subject: an alias, or a model's name.
    step: str = ""

    @property
    def signal(self) -> Signal:
        return Signal(self.kind, self.subject, self.detail)

    @property
    def weight(self) -> Weight:
        """Its own `severity`, `affects` and `proof`, or else its kind's."""
        kind = self.kind
        severity = kind.severity if self.severity is None else self.severity
        return Weight(severity, self.affects or kind.affects, self.proof or kind.proof)


class Trait(NamedTuple):
    """Something that one run shows with no golden beside it. Drift compares populations by it."""

    kind: Kind
    detail: str = ""
    # A clause in place of the kind's trend. With a value, a noun: "the amount of refund".
    words: str = ""
    # An amount or one of a few choices, if it has a value. "" is a value that is not worth counting.
    value: float | str | None = None
    # Whether, for a trait with no value, more of it is worse.
    is_fault: bool = True


class Doubt(Struct, frozen=True):
    """Something that matters is missing from the run's spans, so the run cannot pass."""

    message: str


class Unchecked(Struct, frozen=True):
    """Something in the goldens of which nothing is compared."""

    # `argument`, `result` or `answer`.
    what: str
    subject: str
    field: str = ""
    # What would check it, as a phrase: "add an `answer` rule or an evaluator".
    remedy: str = ""
    is_effect: bool = False


class Edit(Struct, frozen=True):
    """What the user set by hand for one step in a baseline file. None leaves it as learned."""

    required: bool | None = None
    count: tuple[int, int] | None = None
    may_fail: bool | None = None
    after: tuple[str, ...] | None = None
    # Fields of its arguments that are not compared.
    ignore: tuple[str, ...] = ()
    # Nothing at all is asked of the step.
    unchecked: bool = False


NO_EDIT: Final = Edit()


class Cell(Struct, Generic[V], frozen=True):
    """One run's value of a feature, with the goldens' values to compare it with."""

    subject: str
    value: V
    # Never empty. To measure noise, the gate also sets goldens against each other: one against one, or,
    # for a feature with `least_goldens`, each against the rest, which is one fewer than that.
    goldens: Sequence[V]
    # The user's edits, by subject.
    edits: Mapping[str, Edit] = {}
    # The run, for the wording of a message. It is None when noise is measured, so it must not decide.
    reading: "Reading | None" = None

    @property
    def edit(self) -> Edit:
        return self.edits.get(self.subject, NO_EDIT)

    @property
    def calls(self) -> Sequence["Call"]:
        """The run's calls of the subject, for a message to point at. Empty when noise is measured."""
        return self.reading.by_subject.get(self.subject, ()) if self.reading else ()


class Feature(Struct, Generic[V], frozen=True, eq=False):
    # Its table in a baseline file, `[observed.NAME]`. In a file that lacks the table, it is unchecked.
    name: str
    # By subject. Values are compared with `==`.
    read: Callable[["Reading"], Mapping[str, V]]
    compare: Callable[[Cell[V]], Iterable[Difference | Doubt]]
    # The type of a value, by which msgspec writes it to a baseline file and reads it back: numbers, text,
    # sorted tuples, `Hidden` for the user's text, and structs that omit their defaults. TOML has no None.
    # Without a type, the feature is read again from the calls that the file outlines.
    stored_as: Any = None
    # The value of a subject that a run lacks. With None, such a run says nothing of the subject.
    absent: V | None = None
    # With fewer goldens that have a value, it is not compared.
    least_goldens: int = 1
    # Reduces the goldens' values, in their order, to what `compare` needs, so that a file stays short and
    # is the same when an unchanged agent is recorded again. A golden whose value becomes None has none.
    condense: Callable[[Sequence[V]], Sequence[V | None]] | None = None
    # Whether goldens with these values give the case an outcome that can be checked.
    checks_outcome: Callable[[Sequence[V]], bool] | None = None
    # Lists what the goldens have of a subject that is not compared.
    unchecked: Callable[[str, Sequence[V]], Iterable[Unchecked]] | None = None
    # What drift counts of a subject's value in one run, or None if the run does not tell.
    traits: Callable[[str, V], Iterable[Trait] | None] | None = None
