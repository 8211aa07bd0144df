"""Replays, lineage and anomalies, for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from dprov_analyzer.figures import first_few, shorten
from dprov_analyzer.gate.anomalies import Anomalies
from dprov_analyzer.report.text import brief, counted, printable
from dprov_analyzer.runs.lineage import Edge, Endpoint, Explanation
from dprov_analyzer.runs.replay import Manifest, Replay, ReplayedStep

# Past this depth a number takes the place of more indentation.
_MAX_INDENT = 16
_ORPHANS_SHOWN = 5


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def replay_text(replay: Replay) -> str:
    lines = [f"Run {replay.run_id} ({replay.context}) at seq {replay.at} of {replay.at + replay.pending}", ""]
    width = len(str(replay.at))
    for step in replay.steps:
        indent = "  " * min(step.depth, _MAX_INDENT) + (
            f"[{step.depth}] " if step.depth > _MAX_INDENT else ""
        )
        lines.append(f"  {step.seq:>{width}}  {step.state:<7}  {indent}{_step_words(step)}")
    if replay.pending:
        lines.append(f"  and {counted(replay.pending, 'step')} still to come")
    return _lines([*lines, "", *_manifest_lines(replay.manifest)])


def _step_words(step: ReplayedStep) -> str:
    words = [_with_engine(step.name, step.engine)]
    if step.arguments is not None:
        words.append(brief(step.arguments))
    if step.error:
        words.append(f"-> {shorten(step.error, 60)}")
    elif step.result is not None:
        words.append(f"-> {brief(step.result)}")
    return " ".join(words)


def _manifest_lines(manifest: Manifest) -> Iterator[str]:
    orphans = first_few(manifest.orphans, _ORPHANS_SHOWN)
    state = "complete" if manifest.complete else "incomplete"
    yield f"Manifest: {counted(manifest.span_count, 'span')}, {state}"
    yield f"  orphans     {orphans or 'none'}"
    yield f"  duplicates  {manifest.duplicates or 'none'}"
    yield f"  gaps        {'; '.join(manifest.gaps) or 'none'}"
    yield f"  shed        {', '.join(f'{count:,} {tier}' for tier, count in manifest.shed.items()) or 'none'}"


def explanation_text(explanation: Explanation) -> str:
    lines = [f"{_endpoint_words(explanation.step)} in run {explanation.run_id}"]
    for title, edges in (
        ("Lineage (what led to it)", explanation.lineage),
        ("Impact (what it led to)", explanation.impact),
    ):
        lines += ["", f"{title}:" if edges else f"{title}: none found", *map(_edge_line, edges)]
    return _lines(lines)


def edges_text(run_id: str, edges: Sequence[Edge]) -> str:
    if not edges:
        why = "No span link has a dprov.edge.type attribute, and no argument holds what a step returned."
        return _lines([f"Run {run_id} has no edges.", why])
    return _lines([f"Run {run_id} has {counted(len(edges), 'edge')}:", *map(_edge_line, edges)])


def _edge_line(edge: Edge) -> str:
    line = f"  {_endpoint_words(edge.source)} --{edge.type}--> {_endpoint_words(edge.target)}"
    if not edge.inferred:
        return line
    return f"{line}  (inferred: {shorten(edge.argument, 40) or 'the argument'} holds {brief(edge.value)})"


def _endpoint_words(end: Endpoint) -> str:
    if end.seq is not None:
        return f"{_with_engine(end.name, end.engine)} @seq {end.seq}"
    return f"span {end.name} ({end.span_id})" if end.name else f"span {end.span_id} of trace {end.trace_id}"


def _with_engine(name: str, engine: str) -> str:
    return f"{name} ({engine})" if engine and engine != name else name


def anomalies_text(found: Anomalies) -> str:
    return _lines(_anomaly_lines(found))


def _anomaly_lines(found: Anomalies) -> Iterator[str]:
    anomalies, run_count = found.findings, found.run_count
    by_run = defaultdict(list)
    for finding in anomalies:
        by_run[finding.run_id, finding.context].append(finding)
    for (run_id, context), findings in by_run.items():
        yield f"{context}  (run {run_id})"
        yield from (f"  {finding.severity!s:<6}  [{finding.rule}] {finding.message}" for finding in findings)
        yield ""
    for message, count in Counter(note.message for note in found.unchecked).items():
        yield f"In {counted(count, 'run')}, {message}."
    if not run_count:
        yield "There are no runs to check."
    elif anomalies:
        noun = "anomaly" if len(anomalies) == 1 else "anomalies"
        yield f"{len(anomalies):,} {noun} in {len(by_run):,} of {counted(run_count, 'run')}."
    else:
        yield f"No anomalies in {counted(run_count, 'run')}."
    if found.saved and run_count:
        yield "These are the store's saved results. --evaluate also lists rules that could not be checked."
