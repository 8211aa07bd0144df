"""The calls that the gate judges: a run's steps and their actions, with what the settings say of each."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Final

from msgspec import Struct
from msgspec.structs import replace

from dprov_analyzer.compare.policy import Policy, StepPolicy
from dprov_analyzer.features.digests import canonical
from dprov_analyzer.features.failures import reported_failures, with_flags_as_results
from dprov_analyzer.features.verbs import names_a_write
from dprov_analyzer.runs.model import TURN_ROLE, Run, Step
from dprov_otel.vocabulary import Priority

if TYPE_CHECKING:
    from dprov_analyzer.features.arguments.leaves import Leaf
    from dprov_analyzer.features.arguments.parsers import Parsed

ACTION_ROLE: Final = "action"
MODEL_CALL: Final = "model call"
# What these steps are given is a conversation or a note, not a choice that the agent made.
_DESCRIPTIVE_ROLES: Final = ("agent", "llm", "embedding", "event")
_NO_SETTINGS: Final = StepPolicy()


class Lens(Struct, frozen=True):
    """How much of a run is read. A candidate is read just as far as its baseline was."""

    # Without these two, reading is cheap enough for ingest.
    actions: bool = True
    arguments: bool = True
    returned_errors: bool = True
    # Model calls are judged where the goldens have nothing else to show what they did.
    model_calls: bool = False


class Call(Struct, gc=False):
    """A step, or one action of a step. An action has the `seq` of the tool call that it is part of."""

    step: Step
    # Of an action: the name of its tool.
    tool: str = ""
    # Its actions are judged in its place.
    has_actions: bool = False
    seems_effect: bool = False
    # What its result says, if that reports a failure.
    returned_error: str = ""
    # An earlier call of this step had the same arguments.
    is_again: bool = False
    # It is the same as the call just before it.
    is_repeat: bool = False
    # None if its arguments are unknown, or are not read.
    leaves: "tuple[Leaf, ...] | None" = None
    # The keys of its tool's declared defaults, by field.
    defaults: Mapping[str, str] = {}
    # `apply_settings` fills in the rest.
    key: str = ""
    policy: StepPolicy = _NO_SETTINGS
    is_critical: bool = False
    is_effect: bool = False
    # A candidate need not make it: it failed and was tried again, or repeated the call before.
    is_optional: bool = False

    @property
    def is_failed(self) -> bool:
        return not self.has_actions and (self.step.status == "error" or bool(self.returned_error))

    @property
    def is_choice(self) -> bool:
        """Whether its arguments are a choice that the agent made. A graph node is given the whole state."""
        return self.step.origin != "node" and self.step.role not in _DESCRIPTIVE_ROLES


def leaves_of(calls: Iterable[Call]) -> Iterator["Leaf"]:
    return (leaf for call in calls for leaf in call.leaves or ())


def step_key(step: Step, policy: Policy) -> str:
    """Name a step's subject. All models share one, and an agent's differs from a tool's of the same name."""
    if step.role == "llm":
        return MODEL_CALL
    name = policy.name_of(step.name)
    return f"{name} (agent)" if step.role == "agent" else name


def has_only_model_calls(run: Run, policy: Policy) -> bool:
    return all(policy.priority_of(step) < Priority.CRITICAL or step.role == TURN_ROLE for step in run.steps)


def calls_of(run: Run, policy: Policy, lens: Lens) -> list[Call]:
    """Read the steps of structural priority and above, in order, each followed by its actions."""
    errors: Mapping[int, str] = {}
    if lens.returned_errors:
        run = with_flags_as_results(run)
        errors = reported_failures(run, policy)
    least = Priority.STRUCTURAL
    calls = [
        Call(step, returned_error=errors.get(step.seq, ""))
        for step in run.steps
        if step.priority >= least
        or (policy.steps and policy.priority_of(step) >= least)
        or (lens.model_calls and step.role == "llm")
    ]
    if lens.arguments:
        calls = list(_with_actions(calls, run, policy, lens))
        _clear_earlier_commands(calls)
        mark_repeats(calls)
    return calls


def _with_actions(calls: Sequence[Call], run: Run, policy: Policy, lens: Lens) -> Iterator[Call]:
    """Yield each call and then its actions, and mark those that seem to be effects."""
    from dprov_analyzer.features.arguments.leaves import is_named
    from dprov_analyzer.features.arguments.parsers import parse_call
    from dprov_analyzer.features.effects import writing_tools

    effects = writing_tools([run])
    for call in calls:
        yield call
        settings = policy.of(call.step.name)
        parsed = parse_call(call.step, settings) if lens.actions else None
        if parsed and not is_named(parsed.keys[0], settings.ignore_arguments):
            replaced = [key for key in parsed.keys if not is_named(key, settings.require_arguments)]
            yield from _actions(call, parsed, replaced)
        else:
            call.seems_effect = call.step.role == "tool" and call.step.name in effects


def _actions(call: Call, parsed: "Parsed", replaced: Sequence[str]) -> Iterator[Call]:
    """Yield the call's actions, and take the keys that they replace out of its own arguments."""
    step = call.step
    for action in parsed.actions:
        if action.is_free:
            continue
        action_step = replace(
            step,
            name=f"{step.name}: {action.name}",
            role=ACTION_ROLE,
            status=step.status if action.may_have_failed else "ok",
            arguments=dict(action.held),
            result=None,
            parent=step.seq,
            depth=step.depth + 1,
        )
        error = call.returned_error if action.may_have_failed else ""
        yield Call(action_step, step.name, seems_effect=action.is_effect, returned_error=error)
    given = step.arguments if isinstance(step.arguments, dict) and "" not in parsed.keys else {}
    call.step = replace(step, arguments={key: value for key, value in given.items() if key not in replaced})
    call.has_actions = True


def _clear_earlier_commands(calls: Sequence[Call]) -> None:
    """Mark `a` as succeeded when `a && b` failed and the agent then ran only `b` again.

    It may instead be skipping a check that failed. So for a check, the error also has to name b and not a.
    """
    last_seqs = {call.step.name: call.step.seq for call in calls if call.tool}
    results = {call.step.seq: call.step.result for call in calls if call.has_actions}
    retried: Step | None = None
    for call in reversed([call for call in calls if call.tool and call.is_failed]):
        step = call.step
        if last_seqs[step.name] > step.seq:
            retried = step
        elif retried and retried.seq == step.seq:
            error = f"{step.error} {results[step.seq]}"
            own, later = (name.rpartition(" ")[2] for name in (step.name, retried.name))
            if call.seems_effect or names_a_write([own]) or (later in error and own not in error):
                call.step, call.returned_error = replace(step, status="ok"), ""


def mark_repeats(calls: Sequence[Call]) -> None:
    """Set `is_again` and `is_repeat`."""
    counts = Counter(call.step.name for call in calls)
    made: set[tuple[str, bytes]] = set()
    # By the step that they ran inside. An action counts as inside what its tool is inside.
    previous: dict[int | None, Step] = {}
    place = None
    for call in calls:
        step = call.step
        if not call.tool:
            place = step.parent
        if call.has_actions:
            continue
        if counts[step.name] > 1 and step.arguments is not None:
            before = previous.get(place)
            call.is_repeat = bool(before and (before.name, before.arguments) == (step.name, step.arguments))
            call.is_again = (identity := (step.name, canonical(step.arguments))) in made
            made.add(identity)
        if not call.is_failed:
            previous[place] = step


def apply_settings(
    calls: Sequence[Call], policy: Policy, lens: Lens, *, keeps_all: bool = False
) -> list[Call]:
    """Fill in what the settings say of each call, in place, and list those that are to be judged."""
    judged = []
    for call in calls:
        call.key, call.policy, priority = _settings_of(call, policy)
        is_model_judged = lens.model_calls and call.step.role == "llm" and call.policy.priority is None
        if is_model_judged and priority is Priority.DIAGNOSTIC:
            priority = Priority.CRITICAL
        is_effect = call.seems_effect if call.policy.state_changing is None else call.policy.state_changing
        call.is_effect = is_effect and not call.has_actions
        call.is_critical, call.is_optional = priority is Priority.CRITICAL, False
        is_wanted = call.is_effect or not policy.only_state_changing
        if keeps_all or (is_wanted and priority >= Priority.STRUCTURAL):
            judged.append(call)
    _mark_optional(judged)
    return judged


def _settings_of(call: Call, policy: Policy) -> tuple[str, StepPolicy, Priority]:
    """Find a call's subject, settings and priority. An action's own settings outrank its tool's."""
    step = call.step
    if not policy.steps:
        return step_key(step, policy), _NO_SETTINGS, step.priority
    if not call.tool:
        return step_key(step, policy), policy.of(step.name), policy.priority_of(step)
    key = policy.name_of(policy.name_of(call.tool) + step.name.removeprefix(call.tool))
    settings = policy.of(key).over(policy.of(call.tool))
    return key, settings, step.priority if settings.priority is None else settings.priority


def _mark_optional(calls: Sequence[Call]) -> None:
    """Mark failed attempts and repeats, and all that ran inside a repeat or an attempt that was retried.

    A call that returns an error and is not retried stays required: "no such order" may be what the case is
    about.
    """
    if not any(call.is_repeat or call.returned_error or call.step.status == "error" for call in calls):
        return
    last_success = {call.key: index for index, call in enumerate(calls) if not call.is_failed}
    excused_depth = None
    for index, call in enumerate(calls):
        if excused_depth is not None and call.step.depth > excused_depth:
            call.is_optional = True
            continue
        is_retried = call.is_failed and last_success.get(call.key, -1) > index
        is_answered = bool(call.returned_error) and not call.is_again
        call.is_optional = call.is_repeat or is_retried or (call.is_failed and not is_answered)
        excused_depth = call.step.depth if call.is_repeat or is_retried else None


def mirror_ranks(calls: Sequence[Call]) -> dict[int, int]:
    """Map each call's index to its rank when every turn is read backwards. See `Step.precedes`."""
    mirrored = sorted(range(len(calls)), key=lambda index: calls[index].step.mirror)
    return {index: rank for rank, index in enumerate(mirrored)}
