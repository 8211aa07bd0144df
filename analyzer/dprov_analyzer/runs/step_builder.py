"""A mutable builder for a step."""

from collections.abc import Sequence

from msgspec import Struct

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.step import Origin
from dprov_otel.dialects import Content, Identity
from dprov_otel.dialects.model import Hold


class StepBuilder(Struct, gc=False):
    """Gathers what is known of one call, however many spans report it, until it is numbered as a step.

    With an empty role it is a branch: no step itself, but calls in their own order that ran beside others.
    """

    identity: Identity
    content: Content
    span: Span
    start: int
    end: int
    # Where it sorts among its siblings.
    place: tuple[int, ...]
    error: str | None = None
    origin: Origin = "span"
    # The calls directly inside it: as found, and then in order.
    members: list["StepBuilder"] | None = None
    turns: Sequence[list["StepBuilder"]] = ()
    asked_by: "StepBuilder | None" = None
    # The id under which it was asked for, which its own span may not have.
    request_id: str = ""
    other_spans: list[Span] | None = None
    # The error is that of another span of this call, which ended at this time.
    borrowed_error_end: int | None = None
    # The nearest agent around it.
    agent: "StepBuilder | None" = None
    # Why it did not run.
    hold: Hold | None = None
    # Steps with no call of their own: a pause ahead of this one, and what a model call asked for.
    pause: "StepBuilder | None" = None
    stand_ins: list["StepBuilder"] | None = None
    # It shares its turn for want of a finer clock.
    is_tied: bool = False
    # How many steps it and its members are, and a digest of their names.
    size: int = 1
    shape: str = ""


BRANCH = Identity("", "")


def unlink(calls: list[StepBuilder]) -> None:
    """Break the cycles among builders, which the garbage collector does not follow."""
    for call in calls:
        call.agent = call.asked_by = call.stand_ins = None
