"""What went wrong with an execution of the command, and what its user should check."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dprov_analyzer.gate.result import Diagnostic
from dprov_analyzer.report.text import counted
from dprov_analyzer.runner.process import Ending, describe_failure
from dprov_analyzer.runner.receiver import ReceivedSpans

_IS_TRACED = (
    "Check that the agent is traced: it needs a tracer provider with an OTLP exporter. In Python, call "
    "dprov_otel.configure() or start it with opentelemetry-instrument."
)
_READS_ENVIRONMENT = (
    "Check that its exporter takes OTEL_EXPORTER_OTLP_ENDPOINT from the environment, and not an endpoint "
    "from code or from a .env file. A container or tox does not pass the OTEL_* variables on unless told to."
)
_FLUSHES = (
    "Check that it shuts its tracer provider down before it exits. Node and Go do not flush on their own."
)
_NO_TLS = "Its exporter spoke TLS. The private receiver is plain http:// on loopback: give it no credentials."
_HAS_STEPS = (
    "Check that the agent's framework is instrumented, or mark its steps with @traced or the attribute "
    "dprov.step.role. HTTP and database spans alone are not steps."
)


def diagnose(ending: Ending, delivery: ReceivedSpans, *, has_runs: bool) -> Iterator[Diagnostic]:
    status, stats = ending.status, delivery.stats
    if ending.timed_out_after:
        yield Diagnostic(
            f"the command was stopped at its time limit of {ending.timed_out_after:g} s",
            ("If the case needs longer, raise --case-timeout.",),
        )
        return
    if ending.interrupted_by and not status:
        yield Diagnostic("the command was interrupted")
    if status:
        yield Diagnostic(
            f"the command {describe_failure(status)}", ("Check the command's own output for why.",)
        )
    if stats.spans_refused or stats.requests_refused:
        yield Diagnostic(f"some of what the command sent was refused: {stats.last_refusal}")
    elif stats.spans_accepted and not has_runs:
        sent = counted(stats.spans_accepted, "span")
        yield Diagnostic(f"the command sent {sent}, with no step of an agent among them", (_HAS_STEPS,))
    elif not has_runs and not status:
        what = "logs or metrics, but no spans" if stats.logs_and_metrics else "no spans"
        checks: tuple[str, ...] = (
            (_NO_TLS,) if delivery.saw_tls else (_IS_TRACED, _READS_ENVIRONMENT, _FLUSHES)
        )
        yield Diagnostic(f"the command sent {what}", checks)
    if not delivery.settled:
        checks = ("Have the command wait for the processes that it starts, or give a longer --wait.",)
        yield Diagnostic("spans were still arriving when the wait for them ended", checks)


def sent_nothing(case: str, other_contexts: Sequence[str]) -> Diagnostic:
    """Report that a command that loops sent no run for a wanted case."""
    check = "Check that the command runs each row in $DPROV_CASES, with the row's id as dprov.context.id."
    if other_contexts:
        check += f" It sent runs of {', '.join(other_contexts[:3])}, which were not wanted."
    return Diagnostic("the command sent no run", (check,), case)


def located(diagnostic: Diagnostic, where: str) -> Diagnostic:
    return replace(diagnostic, what=f"in {where}, {diagnostic.what}")


def past_the_limit(refused: int) -> list[Diagnostic]:
    """Report the spans that the store refused, since their trace had too many."""
    return [Diagnostic(f"{counted(refused, 'span')} went past the limit for one trace")] if refused else []
