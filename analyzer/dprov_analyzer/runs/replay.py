"""A run as it stood at one of its steps. It goes by the order of steps, never by the clock."""

from typing import Any, Literal

from msgspec import Struct

from dprov_analyzer.errors import RefError
from dprov_analyzer.runs.model import Run, Step

State = Literal["running", "ok", "error"]


class ReplayedStep(Struct, frozen=True):
    """A step that has begun. Its result and error are held back while it is running."""

    seq: int
    turn: int
    parent: int | None
    depth: int
    name: str
    role: str
    engine: str
    priority: str
    span_id: str
    state: State
    arguments: Any
    result: Any
    error: str


class Manifest(Struct, frozen=True):
    """How far the replay can be trusted. It is about the whole run."""

    complete: bool
    span_count: int
    # The ids of spans whose parent should be here and is not.
    orphans: tuple[str, ...]
    # Copies of spans beyond the first.
    duplicates: int
    gaps: tuple[str, ...]
    # How many spans the producer gave up on, by priority.
    shed: dict[str, int]


class Replay(Struct, frozen=True):
    run_id: str
    context: str
    at: int
    # Each step ahead of those inside it.
    steps: tuple[ReplayedStep, ...]
    # How many steps are still to come.
    pending: int
    manifest: Manifest


def replay(run: Run, at: int | None = None, *, duplicates: int = 0) -> Replay:
    """The run just after step `at`, or at its end.

    A run is the same however often its spans were sent, so whoever read them gives `duplicates`.
    """
    last = len(run.steps) - 1
    if at is None:
        at = last
    elif not 0 <= at <= last:
        raise RefError(f"Run {run.id} has no step {at}. Its steps are numbered 0 to {last}.")
    ends = finish_seqs(run)
    steps = tuple(_replayed(step, ends[step.seq] <= at) for step in run.steps[: at + 1])
    shed = dict(sorted(run.shed.items()))
    manifest = Manifest(run.complete, run.span_count, tuple(sorted(run.orphans)), duplicates, run.gaps, shed)
    return Replay(run.id, run.context, at, steps, last - at, manifest)


def finish_seqs(run: Run) -> list[int]:
    """For each step, the `at` from which it is finished: the `seq` of the last step inside it."""
    ends = [step.seq for step in run.steps]
    for step in reversed(run.steps):
        if step.parent is not None and ends[step.parent] < ends[step.seq]:
            ends[step.parent] = ends[step.seq]
    return ends


def _replayed(step: Step, finished: bool) -> ReplayedStep:
    return ReplayedStep(
        step.seq,
        step.turn,
        step.parent,
        step.depth,
        step.name,
        step.role,
        step.engine,
        str(step.priority),
        step.span_id,
        step.status if finished else "running",
        step.arguments,
        step.result if finished else None,
        step.error if finished else "",
    )
