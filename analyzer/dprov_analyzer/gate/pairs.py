"""How one run differs from another, with no verdict."""

from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.compare.findings import Comparison
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.errors import RefError
from dprov_analyzer.gate.findings import unjudged_comparison
from dprov_analyzer.gate.refs import Side
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run

_NO_SETTINGS = Policy()


def compare_runs(golden: Run, candidate: Run, policy: Policy = _NO_SETTINGS) -> Comparison:
    """Align the steps of structural priority and above, and say what the differences mean.

    Whether either run is complete is for the caller to weigh.
    """
    rows = GoldenRows.from_runs(golden.context, [golden], policy)
    return unjudged_comparison(rows, rows.compared(candidate))


def diff_sides(golden: Side, candidate: Side, policy: Policy) -> list[Comparison]:
    """Compare the newest run or conversation of each shared case. With one case each, names do not matter."""
    before = {run.context: run for run in conversations(golden.runs)}
    now = {run.context: run for run in conversations(candidate.runs)}
    if len(before) == len(now) == 1:
        return [compare_runs(before.popitem()[1], now.popitem()[1], policy)]
    shared = sorted(before.keys() & now.keys())
    if not shared:
        raise RefError(f"{golden.refs[0]} and {candidate.refs[0]} have no context in common")
    return [compare_runs(before[context], now[context], policy) for context in shared]
