"""A case that makes more runs than its goldens did."""

from dprov_analyzer.compare.findings import Affects, Finding, Severity
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.steps import ADDED
from dprov_analyzer.figures import first_few
from dprov_analyzer.gate.goldens import Goldens
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.numbering import unnumbered
from dprov_otel.vocabulary import CASE_ID

_NAMES_SHOWN = 3


def extra_run(run: Run, goldens: Goldens) -> Finding | None:
    """Make the finding on a run such as `a # 2` that has no goldens, though `a` has."""
    case = unnumbered(run.context)
    if case == run.context or goldens.of(run.context).count or not goldens.of(case).count:
        return None
    # A test that loops over `cases()` numbers its rows so, and a new row is a new case.
    if any(CASE_ID in root.attributes for root in run.spans[:1]):
        return None
    calls = [call for call in Reading(run, goldens.settings.policy).calls if call.is_critical]
    effects = [call for call in calls if call.is_effect and not call.is_failed]
    if goldens.settings.policy.only_state_changing and not effects:
        return None
    shown = effects or calls
    names = first_few(list(dict.fromkeys(call.step.name for call in shown)), _NAMES_SHOWN)
    does = f"changes state with {names}" if effects else f"calls {names}"
    return Finding(
        ADDED.name,
        Severity.HIGH if effects else ADDED.severity,
        shown[0].step.name if shown else case,
        f"{case} makes a run that no golden made" + (f", which {does}" if shown else ""),
        run.context,
        run_id=run.id,
        candidate_seq=shown[0].step.seq if shown else None,
        affects=Affects.OUTCOME if effects else Affects.ROUTE,
    )
