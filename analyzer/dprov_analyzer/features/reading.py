"""A run, with what several features need to read from it."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Final

from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.calls import Call, Lens, apply_settings, calls_of
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.values import as_text

_EVERYTHING: Final = Lens()


class Reading:
    """A run with its calls. `recorded` replaces the run's own calls, as for a golden in a baseline."""

    def __init__(
        self, run: Run, policy: Policy, lens: Lens = _EVERYTHING, recorded: Sequence[Call] | None = None
    ) -> None:
        self.run, self.policy, self.lens = run, policy, lens
        if recorded is not None:
            # A baseline's calls may be read under other settings too.
            self.recorded = list(map(copy, recorded))

    @cached_property
    def recorded(self) -> Sequence[Call]:
        """All the calls, also those that the settings leave out. A baseline keeps these."""
        calls = calls_of(self.run, self.policy, self.lens)
        if self.lens.arguments:
            from dprov_analyzer.features.arguments.reading import read_arguments

            read_arguments(calls, self.run, self.policy, self.lens)
        return calls

    @cached_property
    def calls(self) -> list[Call]:
        """The calls that are judged, in order."""
        return apply_settings(self.recorded, self.policy, self.lens)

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

    texts = (as_text(value) for value in values if value is not None)
    return {fact.digest: fact.text for text in texts for fact in lasting_facts(text, 0)}
