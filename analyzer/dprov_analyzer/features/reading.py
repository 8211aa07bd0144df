"""A run as the families read it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Final

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.calls import Call, Lens, calls_of, under_settings
from dprov_analyzer.runs.model import Run

_WHOLE: Final = Lens()


class Reading:
    """A run with its calls. `recorded` replaces the run's own calls, as for a golden in a baseline."""

    def __init__(
        self, run: Run, policy: Policy, lens: Lens = _WHOLE, recorded: Sequence[Call] | None = None
    ) -> None:
        self.run, self.policy, self.lens = run, policy, lens
        if recorded is not None:
            self.recorded = recorded

    @cached_property
    def recorded(self) -> Sequence[Call]:
        """The calls as the spans give them, which is how a baseline keeps them."""
        calls = calls_of(self.run, self.policy, self.lens)
        if self.lens.arguments:
            _read_arguments(calls, self.run, self.policy, self.lens)
        return calls

    @cached_property
    def calls(self) -> list[Call]:
        """The calls that are judged, in order."""
        return under_settings(self.recorded, self.policy, self.lens)

    @cached_property
    def by_subject(self) -> dict[str, list[Call]]:
        found: dict[str, list[Call]] = {}
        for call in self.calls:
            found.setdefault(call.key, []).append(call)
        return found

    def quote(self, digest: str) -> str:
        """Find the number or identifier with this digest in what the run was given and passed on."""
        return self._words.get(digest, "")

    @cached_property
    def returned(self) -> dict[str, str]:
        """The numbers and identifiers in the tools' results, by their digests."""
        return _facts_in([step.result for step in self.run.steps if step.role == "tool"])

    @cached_property
    def _words(self) -> dict[str, str]:
        passed_on = (step.arguments for step in self.run.steps if step.role == "tool")
        return _facts_in([self.run.input, *passed_on]) | self.returned


def _facts_in(values: Sequence[object]) -> dict[str, str]:
    from dprov_analyzer.features.prose import lasting_facts
    from dprov_otel.dialects.values import as_text

    texts = (as_text(value) for value in values if value is not None)
    return {fact.digest: fact.text for text in texts for fact in lasting_facts(text, 0)}


def _read_arguments(calls: Sequence[Call], run: Run, policy: Policy, lens: Lens) -> None:
    """Give each call whose arguments may matter its leaves and its tool's defaults."""
    from dprov_analyzer.features.arguments.cut_off import legible
    from dprov_analyzer.features.arguments.defaults import declared_defaults, default_key
    from dprov_analyzer.features.arguments.leaves import Type, is_named, typed_leaf, walk, with_facts
    from dprov_analyzer.features.arguments.recipients import recipients_in
    from dprov_analyzer.features.arguments.run_date import RunDate
    from dprov_analyzer.features.arguments.sources import Flow, dated, with_full_paths

    today = RunDate(run)
    for call in calls:
        step, own = call.step, policy.of(call.step.name)
        is_asked_for = own.require_arguments or (own.state_changing and step.origin != "node")
        if (call.is_choice or step.role == "event" or is_asked_for) and (
            arguments := legible(step.arguments)
        ) is not None:
            values = walk(arguments, decodes=True)
            call.leaves = tuple(typed_leaf(*value, today, is_held=bool(call.tool)) for value in values)
    choices = [call for call in calls if call.is_choice]
    flow = Flow(run, (leaf for call in choices for leaf in call.leaves or ()))
    defaults = declared_defaults(run) if any(call.leaves is not None for call in choices) else {}
    for call in choices:
        step, own = call.step, policy.of(call.tool or call.step.name)
        is_effect = call.seems_effect or bool(own.state_changing or policy.of(step.name).state_changing)
        call.defaults = defaults.get(step.name, {})
        # Baselines from before there were actions hold recipients as they were spelled.
        if call.leaves and is_effect and lens.actions and not call.tool:
            call.leaves = tuple(own for leaf in call.leaves for own in recipients_in(leaf) or (leaf,))
        if call.leaves:
            call.leaves = tuple(
                with_facts(leaf, run.start_ns)
                if is_effect and leaf.type is Type.TEXT and isinstance(leaf.value, str)
                else dated(flow.traced(leaf, is_effect=is_effect), today)
                for leaf in call.leaves
            )
            if call.tool:
                call.leaves = with_full_paths(call.leaves)
        if step.result is not None and not step.failed:
            chosen = (
                leaf
                for leaf in call.leaves or ()
                if not is_named(leaf.field, own.ignore_arguments)
                and (
                    leaf.field not in call.defaults or call.defaults[leaf.field] != default_key([leaf.value])
                )
            )
            flow.note_result(policy.name_of(step.name), chosen, step.result)
