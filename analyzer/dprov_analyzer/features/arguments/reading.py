"""Read the arguments of a run's calls into leaves."""

from collections.abc import Sequence

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.arguments.cut_off import legible
from dprov_analyzer.features.arguments.defaults import declared_defaults, is_default
from dprov_analyzer.features.arguments.leaves import Leaf, Type, is_named, typed_leaf, walk, with_facts
from dprov_analyzer.features.arguments.recipients import recipients_in
from dprov_analyzer.features.arguments.run_date import RunDate
from dprov_analyzer.features.arguments.sources import Flow, dated, with_full_paths
from dprov_analyzer.features.calls import Call, Lens, leaves_of
from dprov_analyzer.runs.model import Run


def read_arguments(calls: Sequence[Call], run: Run, policy: Policy, lens: Lens) -> None:
    """Give each call whose arguments may matter its leaves and its tool's defaults."""
    today = RunDate(run)
    for call in calls:
        call.leaves = _leaves(call, policy, today)
    choices = [call for call in calls if call.is_choice]
    flow = Flow(run, leaves_of(choices))
    defaults = declared_defaults(run) if any(call.leaves is not None for call in choices) else {}
    for call in choices:
        step, settings = call.step, policy.of(call.tool or call.step.name)
        is_effect = call.seems_effect or bool(settings.state_changing or policy.of(step.name).state_changing)
        call.defaults = defaults.get(step.name, {})
        if leaves := call.leaves:
            # Baselines from before there were actions hold recipients as they were spelled.
            if is_effect and lens.actions and not call.tool:
                leaves = tuple(part for leaf in leaves for part in recipients_in(leaf) or (leaf,))
            leaves = tuple(
                with_facts(leaf, run.start_ns)
                if is_effect and leaf.type is Type.TEXT and isinstance(leaf.value, str)
                else dated(flow.traced(leaf, is_effect=is_effect), today)
                for leaf in leaves
            )
            call.leaves = with_full_paths(leaves) if call.tool else leaves
        if step.result is not None and not step.failed:
            chosen = (
                leaf
                for leaf in call.leaves or ()
                if not (is_named(leaf.field, settings.ignore_arguments) or is_default(leaf, call.defaults))
            )
            flow.note_result(policy.name_of(step.name), chosen, step.result)


def _leaves(call: Call, policy: Policy, today: RunDate) -> tuple[Leaf, ...] | None:
    step, settings = call.step, policy.of(call.step.name)
    is_asked_for = settings.require_arguments or (settings.state_changing and step.origin != "node")
    arguments = legible(step.arguments) if call.is_choice or step.role == "event" or is_asked_for else None
    if arguments is None:
        return None
    return tuple(
        typed_leaf(*value, today, of_action=bool(call.tool)) for value in walk(arguments, decodes=True)
    )
