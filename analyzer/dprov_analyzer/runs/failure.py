"""Which step a failed run failed in."""

from dprov_analyzer.runs.model import Run, Step
from dprov_analyzer.runs.replay import finish_seqs

_ERROR_CHARS = 2000


def failing_step(run: Run) -> Step | None:
    """Find the step whose error ended the run, else the last failed one that was not retried with success."""
    failed = [step for step in run.steps if step.failed]
    if not failed:
        return None
    names = {step.name for step in failed}
    successes = [step for step in run.steps if step.name in names and not step.failed]
    successes.sort(key=lambda step: step.start_ns)
    last_success = {step.name: step.start_ns for step in successes}
    retries = {_call(step): step.start_ns for step in successes}
    told = run.error[:_ERROR_CHARS] + run.error[-_ERROR_CHARS:]
    standing = [step for step in failed if retries.get(_call(step), -1) <= step.start_ns] or failed
    ends = finish_seqs(run)
    # Steps come ahead of those inside them, so the next one tells whether a failure has another inside it.
    innermost = [
        step
        for step, following in zip(standing, [*standing[1:], None], strict=True)
        if following is None or following.seq > ends[step.seq]
    ]

    def weight(step: Step) -> tuple[object, ...]:
        reason = step.error.strip().partition("\n")[0][:200]
        is_passed_on = step.parent is None or run.steps[step.parent].failed
        is_last_try = last_success.get(step.name, -1) <= step.start_ns
        return is_passed_on, bool(reason) and reason in told, is_last_try, step.end_ns

    return max(innermost, key=weight)


def _call(step: Step) -> tuple[str, str]:
    return step.name, repr(step.arguments)
