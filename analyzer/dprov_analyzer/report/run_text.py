"""One run, step by step."""

from collections import Counter
from collections.abc import Iterator, Mapping

from dprov_analyzer import figures
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.failures import reported_failures
from dprov_analyzer.figures import left_out, shorten
from dprov_analyzer.report.console import Paint, plain
from dprov_analyzer.report.diff_text import step_label
from dprov_analyzer.report.text import brief, counted, printable, short_line
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.dialects.setups import SetUp
from dprov_otel.vocabulary import Priority

_VALUE_CHARS = 200
_SETUPS_SHOWN = 8

# By `Run.answer_flaw`, what to say of the answer.
FLAWS = {
    "empty": "is empty",
    "cut_off": "was cut off by a token limit",
    "filtered": "was stopped by a content filter",
    "refused": "is a refusal",
}


def run_text(run: Run, paint: Paint = plain, policy: Policy | None = None) -> str:
    returned = reported_failures(run, policy or Policy())
    return "\n".join([*_header(run, paint), "", *_step_lines(run, paint, returned)])


def _header(run: Run, paint: Paint) -> Iterator[str]:
    yield paint(f"Run {printable(run.id)}", "bold")
    if run.tokens is not None:
        tokens = f"{run.input_tokens:,} in, {run.output_tokens:,} out"
    else:
        tokens = f"unknown, at least {run.tokens_at_least:,}" if run.tokens_at_least else "unknown"
    facts = [
        ("context", run.context),
        ("label", " at ".join(filter(None, (run.label, run.revision)))),
        ("service", " ".join(filter(None, (run.service, run.version)))),
        ("environment", run.environment),
        ("session", run.session),
        ("user", run.user),
        ("size", f"{counted(run.step_count, 'step')}, {counted(run.span_count, 'span')}"),
        ("duration", figures.metric("duration", run.duration_seconds)),
        ("tokens", tokens),
        ("cost", _cost_line(run)),
        ("fingerprint", f"{run.fingerprint[:12]} (tools alone: {run.tool_fingerprint[:12]})"),
        ("input", "" if run.input is None else brief(run.input, _VALUE_CHARS)),
        ("answer", "" if run.answer is None else brief(run.answer, _VALUE_CHARS)),
        ("ANSWER", FLAWS.get(run.answer_flaw, "")),
        ("scores", ", ".join(f"{shorten(name, 60)} {value:g}" for name, value in run.scores.items())),
        *(("set-up", _setup_line(setup)) for setup in run.setups[:_SETUPS_SHOWN]),
        *(("set-up", line) for line in left_out(run.setups, _SETUPS_SHOWN)),
        ("FAILED", (_first_line(run.error) or "with no reason given") if run.failed else ""),
        *(("INCOMPLETE", gap) for gap in run.gaps),
        *(("warning", warning) for warning in run.warnings),
    ]
    yield from (f"  {name:<12} {printable(value)}" for name, value in facts if value)


def _cost_line(run: Run) -> str:
    if run.cost is not None:
        return figures.dollars(run.cost)
    known = f", at least {figures.dollars(run.cost_at_least)}" if run.cost_at_least else ""
    return f"unknown{known}: {run.why_cost_is_unknown}" if run.charges else ""


def _setup_line(setup: SetUp) -> str:
    parts = [f"{setup.agent}: {setup.model}" if setup.agent else setup.model]
    parts += [f"{name} {brief(value, 40)}" for name, value in (setup.parameters or {}).items()]
    if (prompt := setup.system_prompt) is not None:
        parts.append(
            f"system prompt of {counted(len(prompt), 'character')}" if prompt else "no system prompt"
        )
    if (tools := setup.tools) is not None:
        parts.append(
            f"{counted(len(tools), 'tool')} ({shorten(', '.join(tools), 100)})" if tools else "no tools"
        )
    return ", ".join(parts)


def _step_lines(run: Run, paint: Paint, returned: Mapping[int, str]) -> Iterator[str]:
    labels = [step_label(step) for step in run.steps]
    width = min(52, max(map(len, labels), default=0))
    sizes = Counter(step.turn for step in run.steps)
    yield paint(f"  {'seq':>4} {'turn':>4}   {'role':<9}  {'step (engine)':<{width}}  arguments", "dim")
    for step, label in zip(run.steps, labels, strict=True):
        shared = "|" if sizes[step.turn] > 1 else " "
        role = short_line(step.role, 20)
        line = f"  {step.seq:>4} {step.turn:>4} {shared} {role:<9}  {label:<{width}}  {_detail(step, run)}"
        if step.seq in returned:
            line += f"  RETURNED AN ERROR {printable(_first_line(returned[step.seq]))}"
        is_red = step.failed or step.seq in returned
        style = "red" if is_red else "dim" if step.priority < Priority.STRUCTURAL else ""
        yield paint(line.rstrip(), style)


def _detail(step: Step, run: Run) -> str:
    parts = [] if step.arguments is None else [brief(step.arguments)]
    if (cost := run.cost_of_step(step)) is not None:
        parts.append(f"({figures.dollars(cost)})")
    if step.pending:
        parts.append("(pending: the run stopped here)")
    elif step.origin == "request":
        parts.append("(asked for; no span)")
    if step.failed:
        parts.append(f"FAILED {printable(_first_line(step.error))}")
    return "  ".join(parts)


def _first_line(error: str) -> str:
    return shorten(error.strip().partition("\n")[0], 100)
