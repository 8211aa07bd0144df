"""A run and its steps."""

from functools import cached_property
from typing import Any

from msgspec import Struct

from dprov_analyzer.otlp.span import Span
from dprov_analyzer.runs.answers import Dialogue
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_analyzer.runs.prices import LIST_PRICES, Charge, Prices, total_cost
from dprov_analyzer.runs.scores import scores_of
from dprov_analyzer.runs.step import TURN_ROLE, Origin, Status, Step
from dprov_otel.dialects.setups import SetUp

__all__ = ["TURN_ROLE", "Origin", "Run", "RunSummary", "Status", "Step"]


class RunSummary(Struct, frozen=True, kw_only=True, gc=False):
    """What a list of runs shows. Token totals and the cost are None when any part of them is unknown."""

    id: str
    trace_id: str = ""
    context: str = ""
    label: str = ""
    revision: str = ""
    complete: bool = True
    # The root span ended in error.
    failed: bool = False
    span_count: int = 0
    step_count: int = 0
    start_ns: int = 0
    end_ns: int = 0
    fingerprint: str = ""
    tool_fingerprint: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    service: str = ""
    version: str = ""
    environment: str = ""
    session: str = ""
    user: str = ""
    models: tuple[str, ...] = ()
    # In dollars.
    cost: float | None = None
    # A rule found something in it. Only a store knows.
    anomalous: bool = False
    # The short values of the resource and the root span: text, numbers, booleans and lists of those.
    attributes: dict[str, Any] = {}

    def __hash__(self) -> int:
        return hash((self.id, self.trace_id))

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @property
    def duration_seconds(self) -> float:
        return max(0, self.end_ns - self.start_ns) / 1e9


class Run(RunSummary, frozen=True, kw_only=True, gc=True, dict=True):
    """One execution of an agent. It depends on the set of its spans, never on how they arrived.

    Its input, answer, set-ups, scores and cost are worked out when they are first asked for.
    """

    steps: tuple[Step, ...] = ()
    # Each span ahead of its children, and siblings by start time; `span_depths` gives the nesting.
    spans: tuple[Span, ...] = ()
    span_depths: tuple[int, ...] = ()
    # The root's name, and its error if it failed.
    name: str = ""
    error: str = ""
    # Why the run is incomplete, and oddities that do not make it so.
    gaps: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Spans whose parent should be here and is not.
    orphans: tuple[str, ...] = ()
    # How many spans the producer gave up on, by the name of their priority.
    shed: dict[str, int] = {}
    # Input and output tokens that are known, even when the totals are not.
    tokens_at_least: int = 0
    # The fingerprint that an imported v1 store held for the run.
    recorded_fingerprint: str = ""
    charges: tuple[Charge, ...] = ()
    prices: Prices = LIST_PRICES
    # See `runs/released.py`.
    is_read_as_version_2: bool = False

    @cached_property  # type: ignore[misc]
    def cost(self) -> float | None:
        """The cost in dollars. It overrides the summary's field, so that prices load only when asked for."""
        return self.prices.cost_of(self.charges)

    @property
    def cost_at_least(self) -> float:
        """The part of the cost that is known."""
        return (
            total_cost(self.prices.cost_of_call(charge) for charge in self.charges if charge.counts).dollars
            or 0.0
        )

    @property
    def why_cost_is_unknown(self) -> str:
        return self.prices.what_is_lacking(self.charges)

    @cached_property
    def call_costs(self) -> dict[str, float | None]:
        """By span id: the cost of each model call, and of each span that states a total."""
        return {charge.span_id: self.prices.cost_of_call(charge) for charge in self.charges}

    def cost_of_step(self, step: Step) -> float | None:
        """The step's cost. A call with no span has none, though it borrows its model call's span id."""
        return None if step.origin == "request" else self.call_costs.get(step.span_id)

    @property
    def run_id(self) -> str:
        return self.id

    @property
    def context_id(self) -> str:
        return self.context

    @cached_property
    def _dialogue(self) -> Dialogue:
        return Dialogue(self.steps, self.spans)

    @cached_property
    def input(self) -> Any:
        """What it was asked: text or a JSON value. None if that was not captured."""
        return self._dialogue.input()

    @cached_property
    def answer(self) -> Any:
        """Its final reply: text, or a JSON value. None if that was not captured, and "" if it was empty."""
        return self._dialogue.answer()

    @cached_property
    def answer_flaw(self) -> str:
        """`refused`, `cut_off`, `filtered` or `empty`; else "", also when nothing is known."""
        dialogue = self._dialogue
        if flaw := dialogue.flaw():
            return flaw
        if self.answer is None and dialogue.returned_nothing():
            return "empty"
        return "empty" if isinstance(self.answer, str) and not self.answer.strip() else ""

    @cached_property
    def setups(self) -> tuple[SetUp, ...]:
        """The distinct set-ups of its model calls, in order."""
        return ModelCalls(self.steps, self.spans).setups()

    @cached_property
    def scores(self) -> dict[str, float]:
        return scores_of(self.spans)

    def summary(self) -> RunSummary:
        return RunSummary(**{field: getattr(self, field) for field in RunSummary.__struct_fields__})
