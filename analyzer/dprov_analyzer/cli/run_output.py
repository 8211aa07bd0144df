"""What `dprov run` prints when it has recorded runs, or accepted a change."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from dprov_analyzer.cli.gating import GateOptions
from dprov_analyzer.cli.options import current_settings, echo_json, warn
from dprov_analyzer.gate.causes import merged
from dprov_analyzer.gate.playback import call_counts, miss_causes
from dprov_analyzer.report.data import summary_data
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.report.view import playback_lines
from dprov_analyzer.store.opening import StoreLocation

if TYPE_CHECKING:
    from dprov_analyzer.runner.accept import Acceptance
    from dprov_analyzer.runner.session import Batch, Judged

_MAX_CONTEXTS = 20


def report_recording(batch: "Batch", broken: Mapping[str, str], db: StoreLocation, *, as_json: bool) -> None:
    """Print what was recorded. `broken` maps each case that broke a check of its row to the reason."""
    runs = batch.runs
    doubts = [diagnostic.what for diagnostic in batch.diagnostics]
    advice = list(dict.fromkeys(check for diagnostic in batch.diagnostics for check in diagnostic.checks))
    if incomplete := [run for run in runs if not run.complete]:
        warn(f"{len(incomplete)} of {counted(len(runs), 'run')} incomplete: {incomplete[0].gaps[0]}")
    calls, misses = call_counts(runs), merged(list(miss_causes(runs)))
    if as_json:
        playback = {"playback": calls, "causes": misses} if calls else {}
        listed = [summary_data(replace(run, prices=current_settings().prices)) for run in runs]
        faults = [{"context": case, "message": fault} for case, fault in broken.items()]
        echo_json({"runs": listed, "broken_checks": faults, "doubts": doubts, "advice": advice, **playback})
        return
    lines = [f"Recorded {counted(len(runs), 'run')} in {db}"] if runs else []
    counts = Counter(run.context for run in runs)
    paths = Counter(context for context, _ in {(run.context, run.fingerprint) for run in runs})
    for context in sorted(counts)[:_MAX_CONTEXTS]:
        lines.append(f"  {context}: {counted(counts[context], 'run')}, {counted(paths[context], 'path')}")
    if len(counts) > _MAX_CONTEXTS:
        lines.append(f"  ... and {counted(len(counts) - _MAX_CONTEXTS, 'more context')}")
    lines += [f"Model calls: {line}" for line in playback_lines(calls)]
    lines += [line for miss in misses for line in (miss.message, *(f"  {line}" for line in miss.diff))]
    lines += [f"FAILED  {case}: {fault}" for case, fault in broken.items()]
    if broken:
        lines.append(
            "  A run that breaks a check of its row is kept out of the label, and becomes no golden."
        )
    lines += [f"INCONCLUSIVE  {doubt}" for doubt in doubts]
    lines += [f"  - {check}" for check in advice]
    click.echo("\n".join(map(printable, lines)))


def report_recordings(written: Mapping[Path, int], unused: Iterable[Path]) -> None:
    """Say which recordings were written or unused: on standard error, since standard output may be JSON."""
    for path in unused:
        warn(f"unused recording: {path}")
    if written:
        what = f"{counted(sum(written.values()), 'call')} in {counted(len(written), 'recording')}"
        where = printable(os.path.relpath(next(iter(written)).parent))
        click.echo(f"Saved {what} in {where}. They hold prompts and replies as plain text.", err=True)


def report_acceptance(acceptance: "Acceptance", judged: "Judged", options: GateOptions) -> None:
    """Print the verdict by the old baselines, and then which of them were rewritten."""
    from dprov_analyzer.report.stability import plan_data, plan_lines

    plan, refused = acceptance.plan, acceptance.refused
    for warning in plan.warnings:
        warn(warning)
    reasons = [{"context": context, "reason": reason} for context, reason in refused.items()]
    options.report(judged.result, judged.runs, accepted=plan_data(plan)["baselines"], not_accepted=reasons)
    if options.as_json:
        return
    lines = ["", *plan_lines(plan)]
    if plan.updates:
        lines.append(
            f"ACCEPTED  {counted(len(plan.updates), 'baseline')}. Review the files, and commit them."
        )
    elif not refused:
        lines.append("There is nothing to accept, and no file was changed.")
    for context, reason in refused.items():
        lines.append(
            printable(f"NOT ACCEPTED  {context}: {reason}" if context else f"INCONCLUSIVE  {reason}")
        )
    click.echo("\n".join(lines))
