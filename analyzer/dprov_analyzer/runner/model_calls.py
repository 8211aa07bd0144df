"""Record or play back the model calls of one execution, if that is asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from dprov_analyzer.gate.result import Diagnostic
from dprov_analyzer.otlp.span import Span
from dprov_analyzer.recording.attribution import model_calls
from dprov_analyzer.runs.model import Run

if TYPE_CHECKING:
    from dprov_analyzer.recording.execution import Execution
    from dprov_analyzer.recording.traffic import Traffic

_REFUSAL = re.compile(
    r"\b(?:40[123]|429|50[0234]|529)\b|rate.?limit|authentication|unauthori[sz]ed|quota|overloaded",
    re.IGNORECASE,
)
_TRY_AGAIN = "Check the key, the quota and the provider's status, and run it again."


@dataclass(frozen=True)
class Proxied:
    """An execution and the variables that lead to its proxy. With no traffic, it changes nothing."""

    traffic: "Traffic | None" = None
    execution: "Execution | None" = None
    variables: Mapping[str, str] = field(default_factory=dict)

    def finish(
        self,
        spans: Sequence[Span],
        runs: Sequence[Run],
        diagnostics: Sequence[Diagnostic],
        *,
        keeps_failures: bool,
    ) -> tuple[list[Span], list[Diagnostic]]:
        """Keep the calls if recording. Returns the marked spans, and the diagnostics with any miss named.

        A failed execution is worth recording where it is to be reproduced, and not as a golden.
        """
        if not (self.traffic and self.execution):
            return list(spans), list(diagnostics)
        if (keeps_failures or not diagnostics) and (failure := self.traffic.keep(self.execution, runs)):
            diagnostics = [*diagnostics, Diagnostic(f"{failure}, so this run is not recorded", (_TRY_AGAIN,))]
        miss = self.execution.first_miss() if diagnostics else None
        if miss and miss.is_refused:
            why = "a request was refused" if runs else f"a request was refused ({miss.message})"
            diagnostics = [Diagnostic(f"{diagnostic.what} after {why}") for diagnostic in diagnostics]
        return self.traffic.marked(self.execution, spans, runs), list(diagnostics)


def provider_failure(run: Run) -> str:
    """Explain why the provider refused the run's last model call, if its spans show that it did."""
    calls = model_calls(run)
    if calls and calls[-1].failed and (reason := _REFUSAL.search(calls[-1].error)):
        return f"the provider turned a model call away ({reason[0]}), so the agent ran without its model"
    return ""


@contextmanager
def proxied(traffic: "Traffic | None", context: str | None) -> Iterator[Proxied]:
    if traffic is None:
        yield Proxied()
        return
    with traffic.execution(context) as (execution, variables):
        yield Proxied(traffic, execution, variables)
