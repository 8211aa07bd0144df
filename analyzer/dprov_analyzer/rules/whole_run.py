"""Rules about a run as a whole: its cost, its path, and any query."""

from typing import TYPE_CHECKING, Annotated, ClassVar

from msgspec import Meta

from dprov_analyzer import figures
from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.errors import QueryError
from dprov_analyzer.rules.rule import INCOMPLETE, Breach, Count, Evidence, Issues, Name, Rule, Unknown
from dprov_otel.vocabulary import Priority

if TYPE_CHECKING:
    from dprov_analyzer.rules.queries import RuleQuery

_STEPS_SHOWN = 12


class Budget(Rule, frozen=True, tag="budget"):
    max_tokens: Count | None = None
    max_steps: Count | None = None
    max_seconds: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    # In dollars.
    max_cost: Annotated[float, Meta(gt=0, le=1e12)] | None = None

    def __post_init__(self) -> None:
        if not self.subject:
            raise ValueError("give max_tokens, max_cost, max_steps or max_seconds")

    @property
    def subject(self) -> str:
        limits = {
            "tokens": self.max_tokens,
            "steps": self.max_steps,
            "seconds": self.max_seconds,
            "cost": self.max_cost,
        }
        return ",".join(unit for unit, limit in limits.items() if limit is not None)

    @property
    def reads_cost(self) -> bool:
        return self.max_cost is not None

    def check(self, evidence: Evidence) -> Issues:
        run = evidence.run
        if self.max_tokens is not None:
            tokens, about = (run.tokens_at_least, "at least ") if run.tokens is None else (run.tokens, "")
            if tokens > self.max_tokens:
                yield Breach(f"the run used {about}{tokens:,} tokens, against {self.max_tokens:,} allowed")
            elif run.tokens is None:
                yield Unknown("token usage was not captured in full")
        if self.max_cost is not None:
            if (cost := run.cost_at_least) > self.max_cost:
                spent = ("at least " if run.cost is None else "") + figures.dollars(cost)
                yield Breach(f"the run cost {spent}, against {figures.dollars(self.max_cost)} allowed")
            elif run.cost is None:
                yield Unknown(run.why_cost_is_unknown)
        if self.max_steps is not None and len(run.steps) > self.max_steps:
            yield Breach(f"the run took {len(run.steps):,} steps, against {self.max_steps:,} allowed")
        if self.max_seconds is not None:
            if not (run.start_ns and run.end_ns):
                yield Unknown("the spans have no times")
            elif run.duration_seconds > self.max_seconds:
                yield Breach(
                    f"the run took {run.duration_seconds:g} s, against {self.max_seconds:g} s allowed"
                )


class NewPath(Rule, frozen=True, tag="new_path"):
    default_severity: ClassVar[Severity] = Severity.LOW

    def check(self, evidence: Evidence) -> Issues:
        if not evidence.complete:
            yield Unknown(INCOMPLETE)
        elif not evidence.seen_paths:
            yield Unknown("no earlier run of this context is known")
        elif evidence.run.fingerprint not in evidence.seen_paths:
            names = [step.name for step in evidence.run.steps if step.priority >= Priority.STRUCTURAL]
            path = " > ".join(names[:_STEPS_SHOWN]) + (" > ..." if len(names) > _STEPS_SHOWN else "")
            yield Breach(f"no earlier run of this context took the path {path}")


class Query(Rule, frozen=True, tag="query"):
    # Text, or the wire form as JSON.
    query: Name

    pass_is_final: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not self.query.strip():
            raise ValueError("query is blank, which every run would match")
        try:
            is_circular = "anomalous" in self._parsed.fields
        except QueryError as error:
            raise ValueError(str(error)) from None
        if is_circular:
            raise ValueError("rules decide which runs are anomalous, so a rule cannot ask that")

    @property
    def _parsed(self) -> "RuleQuery":
        # Only those who have such a rule load the query package.
        from dprov_analyzer.rules.queries import parsed_query

        return parsed_query(self.query)

    @property
    def reads_cost(self) -> bool:
        return "cost" in self._parsed.fields

    @property
    def action_names(self) -> list[str]:
        return self._parsed.action_names

    @property
    def subject(self) -> str:
        return self._parsed.text

    @property
    def names(self) -> list[str]:
        return self._parsed.names

    def check(self, evidence: Evidence) -> Issues:
        return self._parsed.check(evidence)
