"""Where the steps on one side of an alignment stand: inside which others, and in a turn with which."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from dprov_analyzer.runs.model import Run, Step

# Steps deeper than this are drawn at this depth.
MAX_DEPTH = 12


class Place(Struct, frozen=True, gc=False):
    step: Step
    # The nearest steps around this one, outermost first. Those that have no row do not count.
    inside: tuple[int, ...]
    # How many steps share its turn, and where it stands among them: "first", "middle", "last" or "".
    turn_size: int
    in_turn: str


def places(run: Run, column: Sequence[Step | None]) -> list[Place | None]:
    """A place for each step of the column. An empty cell has none."""
    drawn = {step.seq for step in column if step}
    around: dict[int | None, tuple[int, ...]] = {}
    for each in run.steps:
        outer = around.get(each.parent, ())
        around[each.seq] = (*outer, each.seq)[-MAX_DEPTH:] if each.seq in drawn else outer
    sizes = Counter((step.parent, step.turn) for step in column if step)
    seen: Counter[tuple[int | None, int]] = Counter()

    def place(step: Step) -> Place:
        turn = step.parent, step.turn
        seen[turn] += 1
        in_turn = "first" if seen[turn] == 1 else "last" if seen[turn] == sizes[turn] else "middle"
        return Place(step, around.get(step.parent, ()), sizes[turn], in_turn if sizes[turn] > 1 else "")

    return [place(step) if step else None for step in column]
