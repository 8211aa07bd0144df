"""One execution's model calls, where they are recorded or played back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from dprov_analyzer.gate.result import Diagnostic
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.recording.execution import Execution
from dprov_analyzer.recording.traffic import Traffic, first_miss
from dprov_analyzer.runs.build import build_runs

_TRY_AGAIN = "Check the key, the quota and the provider's status, and run it again."


@dataclass(frozen=True)
class Proxied:
    """An execution and the variables that lead to its proxy. With no traffic, it changes nothing."""

    traffic: Traffic | None = None
    execution: Execution | None = None
    variables: Mapping[str, str] = field(default_factory=dict)

    def finish(
        self, spans: Sequence[Span], diagnostics: Sequence[Diagnostic], keeps_failures: bool
    ) -> tuple[list[Span], list[Diagnostic]]:
        """Keep the calls if recording. Returns the marked spans, and the diagnostics with any miss named."""
        if not (self.traffic and self.execution):
            return list(spans), list(diagnostics)
        runs = build_runs(spans)
        if (keeps_failures or not diagnostics) and (failure := self.traffic.keep(self.execution, runs)):
            diagnostics = [*diagnostics, Diagnostic(f"{failure}, so this run is not recorded", (_TRY_AGAIN,))]
        miss = first_miss(self.execution, self.execution.exchanges()) if diagnostics else None
        if miss and miss.is_refused:
            why = "a request was refused" if runs else f"a request was refused ({miss.message})"
            diagnostics = [Diagnostic(f"{diagnostic.what} after {why}") for diagnostic in diagnostics]
        return self.traffic.marked(self.execution, spans, runs), list(diagnostics)


@contextmanager
def proxied(traffic: Traffic | None, context: str | None) -> Iterator[Proxied]:
    if traffic is None:
        yield Proxied()
        return
    with traffic.execution(context) as (execution, variables):
        yield Proxied(traffic, execution, variables)
