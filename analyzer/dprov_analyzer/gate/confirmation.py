"""A second opinion on a failure that may be chance."""

from msgspec.structs import replace

from dprov_analyzer.gate.result import GateResult, Verdict


def confirmed(first: GateResult, again: GateResult) -> GateResult:
    """The verdict once a doubtful failure has been run again. `again` judges the new runs alone.

    The failure stands if the new runs fail on the same step in the same way, or cannot tell. What only the
    new runs fail on has been seen once as well, so it does not fail unless it is beyond doubt.
    """
    failures = [{(f.kind, f.step) for f in each.findings if each.fails(f)} for each in (first, again)]
    if failures[0] & failures[1] or (failures[1] and not again.doubtful):
        return replace(
            again,
            doubtful=False,
            notes=(*again.notes, "The gate failed, and so did the runs made to confirm it."),
        )
    if again.doubts:
        return replace(
            first, notes=(*first.notes, f"The runs made to confirm this cannot tell: {again.doubts[0]}.")
        )
    gone = "; ".join(dict.fromkeys(finding.message for finding in first.findings if first.fails(finding)))
    contexts = tuple(
        replace(
            context,
            verdict=Verdict.PASS,
            findings=tuple(
                replace(each, within_noise=True) if again.fails(each) else each for each in context.findings
            ),
        )
        for context in again.contexts
    )
    return replace(
        again,
        verdict=Verdict.PASS,
        contexts=contexts,
        suite_findings=tuple(replace(each, within_noise=True) for each in again.suite_findings),
        doubtful=False,
        notes=(*again.notes, f"This did not happen again, and is put down to chance: {gone}."),
        advice=(),
    )
