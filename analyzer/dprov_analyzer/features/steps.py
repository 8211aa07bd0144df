"""Steps and actions: which ran, how often, and whether they failed."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from dprov_analyzer.compare.findings import SUBSTITUTED, Affects, Severity
from dprov_analyzer.features.calls import ACTION_ROLE, Call
from dprov_analyzer.features.model import NO_EDIT, WHOLE_RUN, Cell, Difference, Edit, Feature, Kind, Proof
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.figures import times

# A step may run this many times beyond the goldens' count before it is a loop.
SPARE_CALLS: Final = 2
_ERROR_WIDTH: Final = 160
_ROUTE: Final = Affects.ROUTE

REMOVED: Final = Kind("removed", Severity.HIGH, _ROUTE, "{subject} is missing", "missing", strength=0.95)
FEWER: Final = Kind(
    "removed", Severity.HIGH, _ROUTE, "{subject} has fewer calls", "too few calls", strength=0.95
)
NOT_RUN: Final = Kind("removed", Severity.HIGH, _ROUTE, "{subject} is asked for and not run", "not run")
ADDED: Final = Kind("added", Severity.MEDIUM, _ROUTE, "{subject} appears", "called")
EXTRA: Final = Kind("added", Severity.MEDIUM, _ROUTE, "{subject} runs more often", "extra calls")
NOT_HELD: Final = Kind("added", Severity.HIGH, _ROUTE, "{subject} runs without a pause", "runs")
LOOP: Final = Kind("loop", Severity.MEDIUM, _ROUTE, "{subject} loops", "loops")
FAILED: Final = Kind("failed", Severity.HIGH, _ROUTE, "{subject} fails", "ends in error")
RENAMED: Final = Kind(SUBSTITUTED, Severity.NONE, _ROUTE, "{detail} has another name", "renamed")
RETRIED: Final = Kind("retried", Severity.LOW, _ROUTE, "{subject} is retried", "retried")


class Tally(NamedTuple):
    """The calls of one subject in one run."""

    # Several, where aliases join steps.
    names: tuple[str, ...] = ()
    role: str = ""
    is_critical: bool = False
    is_effect: bool = False
    total: int = 0
    succeeded: int = 0
    # The calls that a candidate would have to make if this run were its golden, and the successes in those.
    needed: int = 0
    needed_successes: int = 0
    # A call failed, and none succeeded after it. It `fails_again` if that very call had worked before.
    ends_failed: bool = False
    fails_again: bool = False
    # A span ended in error, as opposed to a result that reports one.
    has_raised: bool = False
    # Of the successes: those that no span shows to have run, and those that the run stopped at.
    unseen: int = 0
    pending: int = 0
    # The calls that have the arguments of an earlier one.
    again: int = 0


NOT_TAKEN: Final = Tally()
# The role of a tool whose actions are judged in its place.
_GENERAL: Final = "general"


def tally_of(calls: Sequence[Call], *, is_all_of_run: bool = False) -> Tally:
    """Count the calls of one subject. `is_all_of_run` says that the run has no other critical call."""
    first, last, last_success = calls[0], None, None
    # By name: one step may do the work of several that are its aliases, so only the most called counts.
    needed: dict[str, list[int]] = {}
    names: dict[str, None] = {}
    total = succeeded = unseen = pending = again = 0
    is_effect = has_raised = False
    # This runs for every step during ingest, so it makes one pass.
    for call in calls:
        if call.has_actions:
            continue
        last, step, has_worked = call, call.step, not call.is_failed
        names[step.name] = None
        total, again = total + 1, again + call.is_again
        is_effect, has_raised = is_effect or call.is_effect, has_raised or step.failed
        if has_worked:
            last_success, succeeded, pending = step, succeeded + 1, pending + step.pending
            unseen += step.pending or step.origin == "request"
        if not call.is_optional:
            counts = needed.setdefault("" if step.role == "llm" else step.name, [0, 0])
            counts[0], counts[1] = counts[0] + 1, counts[1] + has_worked
    if last is None:
        least = int(is_all_of_run)
        return Tally((first.step.name,), _GENERAL, first.is_critical, False, 1, 1, least, least)
    ends_failed = not has_worked and (last_success is None or last_success.precedes(last.step))
    fails_again = ends_failed and succeeded > 0 and (last.is_again or last.step.arguments is None)
    most = needed.popitem()[1] if len(needed) == 1 else list(map(max, (0, 0), (0, 0), *needed.values()))
    return Tally(
        tuple(names),
        "node" if first.step.origin == "node" else first.step.role,
        first.is_critical,
        is_effect,
        total,
        succeeded,
        most[0],
        most[1],
        ends_failed,
        fails_again,
        has_raised,
        unseen,
        pending,
        again,
    )


def read_steps(reading: Reading) -> dict[str, Tally]:
    run = reading.run
    is_idle = not any(call.is_critical and not call.has_actions for call in reading.calls)
    tallies = {key: tally_of(calls, is_all_of_run=is_idle) for key, calls in reading.by_subject.items()}
    if not reading.policy.only_state_changing:
        agents = (step.name for step in run.steps if step.role == "agent" and step.parent is None)
        worked = int(not run.failed)
        tallies[WHOLE_RUN] = Tally(
            (next(agents, run.name),), "run", True, False, 1, worked, 1, worked, run.failed
        )
    return tallies


class Expectation(NamedTuple):
    """What a candidate's calls of one subject have to meet."""

    required: bool
    # The fewest and the most calls, in runs that take the step.
    calls: tuple[int, int]
    may_fail: bool


def expectation_of(goldens: Sequence[Tally]) -> Expectation:
    taken = [tally for tally in goldens if tally.total] or [Tally(total=1)]
    return Expectation(
        all(tally.needed for tally in goldens),
        (max(1, min(tally.needed for tally in taken)), max(tally.total for tally in taken)),
        any(tally.ends_failed for tally in taken),
    )


class _Check:
    """A run's tally of one subject, with what the goldens and the user's edit expect of it."""

    def __init__(self, cell: Cell[Tally]) -> None:
        self.cell, self.now, self.edit = cell, cell.value, cell.edit
        self.taken = [tally for tally in cell.goldens if tally.total]
        self.learned = expectation_of(cell.goldens)
        self.required = self.learned.required if self.edit.required is None else self.edit.required
        self.fewest, self.most = self.edit.count or self.learned.calls
        self.known = [*self.taken, self.now] if self.now.total else self.taken
        named = [self.now] if cell.subject == WHOLE_RUN else self.known
        self.name = named[0].names[0] if named and named[0].names else cell.subject
        self.is_effect = any(tally.is_effect for tally in self.known)

    def difference(
        self,
        kind: Kind,
        predicate: str,
        *,
        by_hand: object = None,
        is_minor: bool = False,
        proof: Proof | None = None,
        at: Call | None = None,
    ) -> Difference:
        """Build a difference. `by_hand` is the edit's value that decided it, if any did."""
        roles = {tally.role for tally in self.known}
        # A node that is critical in one run may be only the agent's loop in another, which called a tool.
        matters = all(tally.is_critical for tally in self.known) or (kind is FAILED and "agent" in roles)
        has_worked = any(tally.succeeded for tally in self.known)
        # A loop of calls that fail changes nothing.
        is_idle = kind is LOOP and any(tally.succeeded >= self.now.succeeded for tally in self.taken)
        is_outcome = "run" in roles or (self.is_effect and has_worked and not is_idle)
        if is_outcome and self.is_effect and kind is not FAILED:
            proof = Proof.HARM
        at = at or next(iter(self.cell.calls), None)
        return Difference(
            kind,
            self.cell.subject,
            f"{'the run of ' if 'run' in roles else ''}{self.name} {predicate}",
            seq=at.step.seq if at else None,
            severity=None if matters and not is_minor else min(kind.severity, Severity.LOW),
            affects=Affects.OUTCOME if is_outcome and not is_minor else None,
            proof=proof,
            is_by_hand=by_hand is not None,
            step=self.name,
        )


def _compare(cell: Cell[Tally]) -> Iterator[Difference]:
    edit, now = cell.edit, cell.value
    if edit.unchecked or (edit is NO_EDIT and now in cell.goldens):
        return
    check = _Check(cell)
    if not now.total:
        if check.required:
            yield check.difference(REMOVED, "is gone", by_hand=check.edit.required)
    elif not check.taken and edit == Edit(ignore=edit.ignore):
        # Agents that work through commands try new ones all the time.
        is_minor = now.role in (ACTION_ROLE, _GENERAL) and not now.is_effect
        often = f", and runs {times(now.total)}" if now.total > 1 else ""
        yield check.difference(ADDED, f"is new{often}", is_minor=is_minor)
    elif now.role != _GENERAL:
        yield from _count(check)
        yield from _failure(check)
        yield from _pauses(check)
        yield from _renamed(check)


def _count(check: _Check) -> Iterator[Difference]:
    now, by_hand, fewest, most = check.now, check.edit.count, check.fewest, check.most
    # A count that the user narrowed is meant exactly.
    spare = SPARE_CALLS if most >= check.learned.calls[1] else 0
    most_successes = most if by_hand else max((tally.succeeded for tally in check.taken), default=1)
    goldens_have = "the goldens have at most" if len(check.cell.goldens) > 1 else "the golden has"
    too_often = f"runs {times(now.total)}, where {goldens_have} {most:,}"
    is_loop = now.total > most + spare
    if now.total < fewest:
        says = f"is missing {fewest - now.total:,} of its {fewest:,} calls"
        yield check.difference(FEWER, says, by_hand=by_hand)
    elif is_loop:
        yield check.difference(LOOP, too_often, by_hand=by_hand)
    elif not by_hand and len(check.taken) > 1:
        # Spare calls are added to the lowest count, so that one golden's loop does not excuse a longer one.
        again = max(tally.again for tally in check.taken)
        if now.again > max(again, min(again, *(tally.total - 1 for tally in check.taken)) + SPARE_CALLS):
            says = f"repeats a call {times(now.again)}, which no golden does"
            yield check.difference(LOOP, says, proof=Proof.REPEATED)
    if now.succeeded > most_successes and check.is_effect:
        says = f"changes state {times(now.succeeded - most_successes)} more than in any golden"
        yield check.difference(EXTRA, says, by_hand=by_hand)
    elif now.succeeded > most and not is_loop:
        yield check.difference(EXTRA, too_often, is_minor=True)


def _failure(check: _Check) -> Iterator[Difference]:
    now, may_fail, reading = check.now, check.edit.may_fail, check.cell.reading
    if now.succeeded == now.total or may_fail:
        return
    successes = min([check.fewest, *(tally.needed_successes for tally in check.taken)])
    # A call that only repeats another does not make up for one that failed.
    worked = now.needed_successes if len(now.names) == 1 else now.succeeded
    # A failed effect is no extra call while some golden gets more of them done.
    is_short = any(tally.needed_successes > worked for tally in check.taken)
    is_undone = check.is_effect and now.ends_failed and is_short
    has_failed = worked < successes or ((now.fails_again or is_undone) and not check.learned.may_fail)
    has_failed = has_failed or (now.ends_failed and may_fail is False)
    last = next((call for call in reversed(check.cell.calls) if call.is_failed), None)
    if has_failed:
        if last and reading and _is_failed_root(last, reading):
            return
        error = (last.returned_error or last.step.error) if last else reading.run.error if reading else ""
        reason = error.strip().partition("\n")[0][:_ERROR_WIDTH]
        # Good runs often get an error from something that they only try.
        counts = check.required or check.is_effect or (now.has_raised and now.role != ACTION_ROLE)
        says = f"now ends in error: {reason}" if reason else "now ends in error"
        yield check.difference(FAILED, says, by_hand=may_fail, is_minor=not counts, at=last)
    elif now.total - now.succeeded > max((tally.total - tally.succeeded for tally in check.taken), default=0):
        says = (
            "has an extra call, which fails" if now.ends_failed else "failed, and succeeded when tried again"
        )
        yield check.difference(RETRIED, says, is_minor=True, at=last)


def _is_failed_root(call: Call, reading: Reading) -> bool:
    """Whether the call is the root of a failed run, which has a finding of its own."""
    run = reading.run
    is_root = bool(run.spans) and call.step.span_id == run.spans[0].span_id and not call.tool
    return is_root and run.failed and not reading.policy.only_state_changing


def _pauses(check: _Check) -> Iterator[Difference]:
    """Find a call that is now only asked for, or one that now runs though the goldens paused before it."""
    now, taken = check.now, check.taken
    seen = now.succeeded - now.unseen
    fewest_seen = min((tally.needed_successes - tally.unseen for tally in taken), default=0)
    if now.unseen and seen < fewest_seen and check.edit.required is not False:
        yield check.difference(NOT_RUN, "is asked for, but no span shows that it runs")
    is_held = bool(taken) and all(tally.pending and tally.unseen == tally.succeeded for tally in taken)
    if is_held and seen and not check.edit.count:
        yield check.difference(NOT_HELD, "now runs, where the goldens stopped and left it to their caller")


def _renamed(check: _Check) -> Iterator[Difference]:
    names = dict.fromkeys(name for tally in check.taken for name in tally.names)
    if check.now.role not in ("llm", "run") and names.keys().isdisjoint(check.now.names):
        for name in names:
            says = f"{name} is now {check.now.names[0]}, its alias"
            yield Difference(RENAMED, check.cell.subject, says, name, step=name)


STEPS: Final = Feature(
    "steps",
    read_steps,
    _compare,
    absent=NOT_TAKEN,
    checks_outcome=lambda goldens: any(tally.is_effect and tally.succeeded for tally in goldens),
)
