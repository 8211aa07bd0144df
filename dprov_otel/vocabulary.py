"""The `dprov.*` attributes, roles and priorities that producers and the analyzer agree on."""

from enum import IntEnum, StrEnum
from typing import Final

STEP_ROLE: Final = "dprov.step.role"
STEP_NAME: Final = "dprov.step.name"
STEP_ENGINE: Final = "dprov.step.engine"
STEP_PRIORITY: Final = "dprov.step.priority"
STEP_ARGUMENTS: Final = "dprov.step.arguments"
# On a model call: the tool calls that it asked for, as a JSON list with `name`, `id` and `arguments`.
STEP_REQUESTS: Final = "dprov.step.requests"
STEP_RESULT: Final = "dprov.step.result"
# On a model call: why it stopped, where hashing hides the reply that says so.
STEP_FINISH_REASON: Final = "dprov.step.finish_reason"
# An integer that orders sibling steps where the clock is too coarse to.
STEP_SEQUENCE: Final = "dprov.step.sequence"
# True when the engine was copied from an ancestor that was still open. The analyzer sees the
# finished tree, so it prefers its own answer to such a guess.
STEP_ENGINE_INHERITED: Final = "dprov.step.engine_inherited"

RUN_ID: Final = "dprov.run.id"
# What the run was asked and what it answered, each as text or JSON.
RUN_INPUT: Final = "dprov.run.input"
RUN_ANSWER: Final = "dprov.run.answer"
CONTEXT_ID: Final = "dprov.context.id"
# The id of the row that a run was made for, on its root or its resource. That context was set on purpose.
CASE_ID: Final = "dprov.case.id"
# Beside it, the checks that the row asks for, as JSON.
CASE_CHECKS: Final = "dprov.case.checks"
# On a resource: one execution of a command or a test. No conversation reaches from one into another.
EXECUTION_ID: Final = "dprov.execution.id"
# Beside it, the `dprov run` that made the execution. A label may hold the runs of several.
INVOCATION_ID: Final = "dprov.invocation.id"
LABEL: Final = "dprov.label"
# Followed by a priority's name: how many spans of that tier the producer gave up on. The counts
# on all the spans of a run add up.
SHED_PREFIX: Final = "dprov.shed."

# The name of a span that only carries an evaluation's event for its parent, which may have ended long ago.
SCORE_SPAN: Final = "dprov.score"
# The same for a message of a model call that was sent as a log record.
CONTENT_SPAN: Final = "dprov.content"

# On a span link, which sits on the edge's target and points at its source.
EDGE_TYPE: Final = "dprov.edge.type"
# On such a link when the target had already ended and another span carries it: the target's span id.
EDGE_TARGET: Final = "dprov.edge.target"


class EdgeType(StrEnum):
    """How one step bears on another."""

    DERIVED_FROM = "derivedFrom"
    INFLUENCED_BY = "influencedBy"
    GENERATED_FROM = "generatedFrom"
    VERIFIED_BY = "verifiedBy"
    CORRECTED_BY = "correctedBy"
    INFORMED = "informed"


class Priority(IntEnum):
    """How much a step matters: to the gate, and to a producer that must shed load."""

    TELEMETRY = 0
    DIAGNOSTIC = 1
    STRUCTURAL = 2
    CRITICAL = 3

    def __str__(self) -> str:
        return self.name.lower()

    @staticmethod
    def parse(value: object) -> "Priority | None":
        """Read a name in any letter case, or a number from 0 to 3. Anything else is None."""
        return _SPELLINGS.get(str(value).strip().lower())


_SPELLINGS: Final = {spelling: tier for tier in Priority for spelling in (str(tier), str(tier.value))}

_CRITICAL: Final = Priority.CRITICAL
_BELOW_CRITICAL: Final = {
    "agent": Priority.STRUCTURAL,
    "rerank": Priority.STRUCTURAL,
    "llm": Priority.DIAGNOSTIC,
    "embedding": Priority.DIAGNOSTIC,
}


def default_priority(role: str) -> Priority:
    """The priority of a step whose producer set none. Users' own roles are critical."""
    return _BELOW_CRITICAL.get(role, _CRITICAL)
