"""One step of a run."""

from typing import Any, Literal

from msgspec import Struct

from dprov_otel.vocabulary import Priority

Status = Literal["ok", "error"]
# A span of its own, a graph node, or a call that the model asked for and no span reports.
Origin = Literal["span", "node", "request"]
# The role of the step that stands between two runs of a conversation.
TURN_ROLE = "turn"


class Step(Struct, frozen=True, gc=False):
    """Something that the agent did. Arguments and result are None when they were not captured."""

    # The step's index in its run. A step comes just ahead of the steps inside it.
    seq: int
    # Steps with no order among them have the same number.
    turn: int
    # The step's index when every turn is read backwards. See `precedes`.
    mirror: int
    name: str
    role: str = "tool"
    engine: str = ""
    priority: Priority = Priority.CRITICAL
    status: Status = "ok"
    arguments: Any = None
    result: Any = None
    error: str = ""
    # The `seq` of the step that this one ran inside, and how many such steps there are.
    parent: int | None = None
    depth: int = 0
    span_id: str = ""
    start_ns: int = 0
    end_ns: int = 0
    call_id: str = ""
    origin: Origin = "span"
    # Further spans that report the same call.
    other_span_ids: tuple[str, ...] = ()
    # The run stopped ahead of it: the call was left to the agent's caller, or the node was interrupted.
    pending: bool = False

    @property
    def failed(self) -> bool:
        return self.status == "error"

    def precedes(self, other: "Step") -> bool:
        """Whether this step came first. Of two steps in one turn, or inside them, neither did."""
        return self.seq < other.seq and self.mirror < other.mirror
