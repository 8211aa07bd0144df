"""What `dprov stability` and `dprov baseline` print."""

from collections.abc import Iterator
from difflib import unified_diff
from typing import Any

import msgspec

from dprov_analyzer.baseline.file.text import toml_key, toml_value
from dprov_analyzer.compare.policy import StepPolicy
from dprov_analyzer.figures import first_few
from dprov_analyzer.gate.baseline_writing import Updates
from dprov_analyzer.gate.stability import CaseStability, Stability, StepVariation
from dprov_analyzer.report.text import counted, printable

_MAX_DIFF_LINES = 60
_CASES_SHOWN = 3


def stability_data(stability: Stability) -> dict[str, Any]:
    return {
        "contexts": msgspec.to_builtins(stability.contexts),
        "suggestions": {name: _settings(policy) for name, policy in stability.suggestions.items()},
        "unchecked": [
            msgspec.to_builtins(unchecked) | {"contexts": cases} for unchecked, cases in stability.unchecked
        ],
        "uncalled_tools": stability.uncalled_tools,
    }


def _settings(policy: StepPolicy) -> dict[str, Any]:
    values = {
        "priority": "" if policy.priority is None else str(policy.priority),
        "aliases": list(policy.aliases),
        "ignore_arguments": list(policy.ignore_arguments),
    }
    return {key: value for key, value in values.items() if value}


def stability_text(stability: Stability) -> str:
    return "\n".join(map(printable, _stability_lines(stability)))


def _stability_lines(stability: Stability) -> Iterator[str]:
    for context in stability.contexts:
        yield from _context_lines(context)
    yield from _unchecked_lines(stability)
    measured = [case for case in stability.contexts if case.pairs]
    if not measured:
        yield ""
        yield "Record more goldens: `dprov run --label golden --repeat 5 -- COMMAND`"
        return
    pairs, failing = sum(case.pairs for case in measured), sum(case.failing_pairs for case in measured)
    steady = sum(case.is_steady for case in measured)
    yield ""
    yield f"Steady: {steady:,} of {counted(len(measured), 'case')}."
    yield f"One golden fails another in {failing / pairs:.0%} of pairs."
    if failing:
        yield "A baseline of them all allows what varies: `dprov baseline REF --out baselines`"
        yield "To judge only what the agent comes to, and not how, gate with `--only outcomes`"
    if stability.suggestions:
        quieted = sum(case.failing_pairs_if_quieted for case in measured)
        yield f"These settings in dprov.toml would bring that share to {quieted / pairs:.0%}."
        yield "Each also hides real changes to its step, so take only those that you do not mind."
        for name, policy in stability.suggestions.items():
            yield from ("", f"[steps.{toml_key(name)}]")
            yield from (f"{key} = {toml_value(value)}" for key, value in _settings(policy).items())


def _unchecked_lines(stability: Stability) -> Iterator[str]:
    if stability.unchecked:
        yield from ("", "Not checked, effects first:")
    for unchecked, cases in stability.unchecked:
        if unchecked.what == "answer":
            what = "the answer"
        elif unchecked.what == "result":
            what = f"the result of {unchecked.subject}"
        else:
            what = f"{unchecked.field or 'the arguments'} of {unchecked.subject}"
        effect = ", an effect" if unchecked.is_effect else ""
        yield f"  {what}{effect} (in {first_few(cases, _CASES_SHOWN)}): {unchecked.remedy}"
    if stability.uncalled_tools:
        yield from ("", f"Offered to the model, and called in no case: {', '.join(stability.uncalled_tools)}")


def _context_lines(context: CaseStability) -> Iterator[str]:
    if not context.pairs:
        yield f"{context.context}: 1 golden, which shows nothing of the agent's noise"
        return
    state = "steady" if context.is_steady else "noisy"
    runs = f"{counted(context.goldens, 'golden')} on {counted(context.paths, 'path')}"
    yield f"{context.context}: {state}, {runs}"
    if context.failing_pairs or context.outliers:
        outliers = f"{context.outliers:,} would fail the baseline of the others"
        rest = outliers if context.outliers else "a baseline of them allows that"
        yield f"  they fail each other in {context.failing_pairs:,} of {context.pairs:,} pairs; {rest}"
    if context.is_unrelated:
        yield "  they share no critical step, so they are probably different cases under one context"
    for step in context.varies:
        yield f"  {step.step}: {'; '.join(_ways(step, context.goldens)) or 'retries or repeats'}"


def _ways(step: StepVariation, goldens: int) -> Iterator[str]:
    if step.runs < goldens:
        yield f"in {step.runs:,} of {goldens:,} runs"
    if step.count[0] != step.count[1]:
        yield f"{step.count[0]:,} to {step.count[1]:,} calls"
    if step.failures:
        yield f"ends in error in {step.failures:,}"
    if step.swaps_with:
        yield f"swaps places with {', '.join(step.swaps_with)}"
    if step.arguments:
        yield f"arguments vary: {', '.join(field or 'all' for field in step.arguments)}"


def plan_data(plan: Updates) -> dict[str, Any]:
    baselines = [
        {
            "context": update.context,
            "path": str(update.path),
            "goldens": update.goldens,
            "status": update.status,
        }
        for update in plan.updates
    ]
    return {"baselines": baselines, "untouched": list(map(str, plan.untouched))}


def plan_lines(plan: Updates) -> list[str]:
    """List each file, and how it changed."""
    lines = []
    for update in plan.updates:
        lines.append(
            f"{update.status:<9} {update.path} ({update.context}, {counted(update.goldens, 'golden')})"
        )
        if update.status == "updated":
            diff = list(
                unified_diff(update.before.splitlines(), update.after.splitlines(), lineterm="", n=2)
            )[2:]
            lines += [
                f"  {'...' if line.startswith('@@') else line}".rstrip() for line in diff[:_MAX_DIFF_LINES]
            ]
            if len(diff) > _MAX_DIFF_LINES:
                lines.append(f"  ... and {counted(len(diff) - _MAX_DIFF_LINES, 'more line')}")
    return list(map(printable, lines))
