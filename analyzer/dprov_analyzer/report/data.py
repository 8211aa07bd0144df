"""Runs and verdicts as JSON. These fields are part of the interface: add to them, and rename none."""

from typing import Any

import msgspec

from dprov_analyzer.compare.findings import Change, Comparison, Finding, Row
from dprov_analyzer.gate.result import CaseChange, ContextResult, GateResult
from dprov_analyzer.report.redaction import redacted_verdict
from dprov_analyzer.runs.model import Run, RunSummary, Step
from dprov_analyzer.runs.playback import is_marked, mark_of

Data = dict[str, Any]


def json_bytes(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2)


def summary_data(run: RunSummary) -> Data:
    fields = {field: getattr(run, field) for field in RunSummary.__struct_fields__}
    return fields | {"model": run.models[0] if run.models else ""}


def step_data(step: Step) -> Data:
    return msgspec.structs.asdict(step) | {"priority": str(step.priority)}


def run_data(run: Run) -> Data:
    return summary_data(run) | {
        "error": run.error,
        "gaps": run.gaps,
        "warnings": run.warnings,
        "shed": run.shed,
        "tokens_at_least": run.tokens_at_least,
        "cost_at_least": run.cost_at_least,
        "recorded_fingerprint": run.recorded_fingerprint or None,
        "input": run.input,
        "answer": run.answer,
        "answer_flaw": run.answer_flaw or None,
        "scores": run.scores,
        **({"playback": msgspec.structs.asdict(mark_of(run))} if is_marked(run) else {}),
        "setups": [msgspec.structs.asdict(setup) for setup in run.setups],
        "steps": [step_data(step) | {"cost": run.cost_of_step(step)} for step in run.steps],
    }


def _change_data(change: Change) -> Data:
    return msgspec.structs.asdict(change) | {"severity": str(change.severity)}


def finding_data(finding: Finding) -> Data:
    changes = [_change_data(change) for change in finding.changes]
    own = {"severity": str(finding.severity), "changes": changes, "within_noise": finding.within_noise}
    return msgspec.structs.asdict(finding) | own


def _row_data(row: Row) -> Data:
    step = row.candidate or row.golden
    assert step is not None
    return {
        "state": row.mark.name.lower(),
        "step": step.name,
        "engine": step.engine,
        "golden_seq": row.golden.seq if row.golden else None,
        "candidate_seq": row.candidate.seq if row.candidate else None,
        "changes": [_change_data(change) for change in row.changes],
    }


def comparison_data(comparison: Comparison) -> Data:
    return {
        "golden": summary_data(comparison.golden),
        "candidate": summary_data(comparison.candidate),
        "edits": comparison.edits,
        "rows": [_row_data(row) for row in comparison.rows],
        "findings": [finding_data(finding) for finding in comparison.findings],
        "doubts": comparison.doubts,
    }


def _context_data(context: ContextResult) -> Data:
    pair = context.comparison
    return {
        "context": context.context,
        "verdict": context.verdict,
        "golden_runs": context.golden_runs,
        "candidate_runs": context.candidate_runs,
        "golden_id": pair.golden.id if pair else None,
        "candidate_id": pair.candidate.id if pair else None,
        "doubts": context.doubts,
        "divergence": context.divergence,
        "change": context.change,
        "judged_by_route": context.is_judged_by_route,
        "unchecked": context.unchecked,
    }


def gate_data(result: GateResult) -> Data:
    result = redacted_verdict(result)
    return {
        "verdict": result.verdict,
        "severity": str(result.severity),
        "strength": result.strength,
        "fail_on": str(result.fail_on),
        "findings": [finding_data(finding) | {"fails": finding.fails} for finding in result.findings],
        "suspects": [finding_data(finding) for finding in result.suspects],
        "causes": result.causes,
        "doubts": result.doubts,
        "contexts": [_context_data(context) for context in result.contexts],
        "changes": {change.value: len(result.cases_with(change)) for change in CaseChange},
        "metrics": result.metrics,
        "rises": result.rises,
        "notes": result.notes,
        "advice": result.advice,
        **({"playback": result.playback} if result.playback else {}),
    }
