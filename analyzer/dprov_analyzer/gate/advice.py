"""What to do next, as data, which each front end words in its own commands."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from shlex import join

from msgspec import Struct

from dprov_analyzer.baseline.file.text import toml_key, toml_value
from dprov_analyzer.compare.findings import Affects, Finding
from dprov_analyzer.features.measures import OVER_BUDGET
from dprov_analyzer.gate.case import Case
from dprov_analyzer.gate.causes import renames
from dprov_analyzer.gate.result import CaseChange, GateResult, Verdict
from dprov_analyzer.gate.suite import Rulings, Suite
from dprov_analyzer.rules.rows import row_rules
from dprov_analyzer.runs.playback import mark_of
from dprov_analyzer.settings import DEFAULT_GOLDENS
from dprov_analyzer.stats.sequential import DEFAULT_MAX_RERUNS


class Action(Enum):
    ACCEPT = auto()
    ACCEPT_ROUTES = auto()
    ONLY_OUTCOMES = auto()
    RECORD_GOLDENS = auto()
    # Run the suspects again, up to `runs` times each.
    SETTLE = auto()
    SEE_VARIATION = auto()
    GO_LIVE = auto()


class Advice(Struct, frozen=True):
    """A sentence, and the action whose command ends it, with what that command needs."""

    text: str
    action: Action | None = None
    # The folder of the baseline files, if the goldens are such files.
    folder: str = ""
    # The cases that it is about. None of them is all of them.
    contexts: tuple[str, ...] = ()
    # How many runs the command asks for. With ACCEPT, 0 means that the candidates are enough.
    runs: int = 0


@dataclass(frozen=True)
class Commands:
    """How `dprov gate` words each action. Other front ends have subclasses."""

    golden: Sequence[str] = ()
    candidate: Sequence[str] = ()

    def of(self, advice: Advice) -> str:
        """Give the command between backticks, or nothing if this front end has none."""
        return command(*self.words(advice))

    def words(self, advice: Advice) -> list[str]:
        goldens, candidates = self.golden or [advice.folder or "GOLDEN"], self.candidate or ["CANDIDATE"]
        golden_options = _repeated("--golden", goldens)

        def run(*options: str) -> list[str]:
            return ["dprov", "run", *options, "--", "COMMAND"]

        match advice.action:
            case Action.ACCEPT if not advice.runs:
                cases = _repeated("--case", advice.contexts if advice.folder else ())
                return ["dprov", "baseline", *candidates, *cases, "--out", advice.folder or "baselines"]
            case Action.ACCEPT if advice.folder:
                return run("--golden", advice.folder, "--accept")
            case Action.ACCEPT | Action.RECORD_GOLDENS:
                return run("--label", "NEW_LABEL", "--repeat", str(advice.runs or DEFAULT_GOLDENS))
            case Action.ACCEPT_ROUTES:
                return run("--golden", advice.folder, "--accept-routes")
            case Action.ONLY_OUTCOMES:
                sides = *golden_options, *_repeated("--candidate", candidates)
                return ["dprov", "gate", *sides, "--only", "outcomes"]
            case Action.SETTLE:
                return run(*golden_options, "--max-reruns", str(advice.runs))
            case Action.GO_LIVE:
                return run(*golden_options, "--playback", "DIR", "--on-miss", "live")
            case _:
                return ["dprov", "stability", *goldens]

    def sentences(self, advice: Iterable[Advice]) -> Iterator[str]:
        for item in advice:
            if not item.action:
                yield item.text
            elif words := self.of(item):
                yield f"{item.text}: {words}"


def _repeated(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def command(*words: str) -> str:
    """Quote a command for a shell, with a placeholder for any word that a report could not show."""
    return f"`{join(word if word.isprintable() and '`' not in word else 'NAME' for word in words)}`"


def advice(result: GateResult, suite: Suite, rulings: Rulings) -> Iterator[Advice]:
    cases = list(suite.cases.values())
    sources = (case.baseline.source for case in cases if case.baseline and case.baseline.source)
    folder = next((Path(source).parent.as_posix() for source in sources), "")
    yield from map(Advice, dict.fromkeys(check for found in suite.diagnostics for check in found.checks))
    # Otherwise the advice would be about runs that are missing for a reason that is known.
    if result.verdict is Verdict.REGRESSION or not suite.diagnostics:
        yield from _on_failures(result, cases, folder)
        yield from _on_suspects(result, suite, rulings, folder)
        new = tuple(case.name for case in cases if is_unjudged_row(case))
        # Accepting the change would give the new cases their goldens too.
        if new and not (folder and any(can_be_accepted(finding) for finding in result.findings)):
            yield Advice("To give the new cases their goldens", Action.ACCEPT, folder, new, DEFAULT_GOLDENS)
        if len(cases) > 1 and any(case.golden_count and not case.runs for case in cases):
            yield Advice("If a case is gone for good, remove its goldens or its baseline file.")
    if any(mark_of(run).is_cut_off for case in cases for run in case.runs):
        yield Advice("To judge what the recordings lack, let those runs go on live", Action.GO_LIVE)


def is_unjudged_row(case: Case) -> bool:
    """Whether the case is a row of a cases file that has nothing to be judged by."""
    return case.is_row and not (case.golden_count or case.extra_run or any(map(row_rules, case.runs)))


def can_be_accepted(finding: Finding) -> bool:
    """Whether it fails, and new goldens would end that."""
    return finding.fails and (not finding.rule or finding.kind == OVER_BUDGET.name)


def _on_failures(result: GateResult, cases: Sequence[Case], folder: str) -> Iterator[Advice]:
    failing = [finding for finding in result.findings if finding.fails]
    if changed := {finding.context for finding in failing if can_be_accepted(finding)}:
        where = ", in every case" if len(cases) > 1 else ""
        for old, new in renames(cases):
            setting = _setting(old, "aliases", new)
            yield Advice(f"{old} seems to be called {new} now{where}. If so, add a setting: {setting}")
        is_of_route = any(finding.affects is Affects.ROUTE for finding in failing)
        has_other_setup = any(cause.kind in ("model", "tool") for cause in result.causes)
        if is_of_route and has_other_setup and not result.only_outcomes:
            text = "Another model or other tools often take another route. To fail only on outcomes"
            yield Advice(text, Action.ONLY_OUTCOMES, folder)
        yield from _on_accepting(changed, cases, folder)
    if not all(map(can_be_accepted, failing)):
        yield Advice("Your own rules and edits to a baseline fail the gate whatever the noise.")
    is_mixed = result.only_outcomes or result.cases_with(CaseChange.OUTCOME)
    if folder and is_mixed and result.other_routes:
        yield Advice("To accept just the cases whose outcome held", Action.ACCEPT_ROUTES, folder)


def _on_suspects(result: GateResult, suite: Suite, rulings: Rulings, folder: str) -> Iterator[Advice]:
    if not result.suspects:
        return
    every = (ruling for own in rulings.by_case.values() for ruling in own)
    harm = [ruling for ruling in every if ruling.claim.is_new_harm and ruling.decision.doubt]
    if harm and suite.plan.max_reruns and result.verdict is Verdict.INCONCLUSIVE:
        # More runs could not clear it, and no setting should quiet it.
        look = command("dprov", "show", harm[0].showing[0].run.id)
        yield Advice(f"The agent did this once, so it can do it again. Look at that run: {look}")
        return
    if not suite.plan.max_reruns:
        yield Advice(
            "To settle the suspects, let them be run again", Action.SETTLE, folder, runs=DEFAULT_MAX_RERUNS
        )
    elif result.verdict is Verdict.REGRESSION:
        yield Advice("The verdict is certain without the remaining suspects, which may be noise.")
    else:
        names = tuple(dict.fromkeys(finding.context for finding in result.suspects))
        text = "To settle the suspects, record more goldens, or allow more re-runs"
        runs = max(DEFAULT_MAX_RERUNS, 2 * suite.plan.max_reruns)
        yield Advice(text, Action.SETTLE, folder, () if "" in names else names, runs)
    if result.verdict is Verdict.INCONCLUSIVE:
        yield Advice("See what varies, and which settings would quiet it", Action.SEE_VARIATION, folder)
        yield Advice(
            "To fail on any finding in a case whatever its noise, put `strict = true` in its baseline."
        )


def _setting(step: str, key: str, item: str) -> str:
    """Quote a setting between backticks.

    A backtick in a name would end the quotation, so it is escaped as TOML allows.
    """
    parts = f"{key} = [{toml_value(item)}]", f"[steps.{toml_key(step)}]"
    return " under ".join("`" + part.replace("`", "\\u0060") + "`" for part in parts)


def _on_accepting(changed: set[str], cases: Sequence[Case], folder: str) -> Iterator[Advice]:
    """Advise on accepting the change.

    A baseline that is learned from fewer runs than before would fail the agent's own noise.
    """
    chosen = [case for case in cases if case.baseline and (case.name in changed or "" in changed)]
    lacking = [
        case.golden_count
        for case in (chosen if folder else cases)
        if len(case.compared_runs) < case.golden_count
    ]
    names = tuple(case.name for case in chosen) if len(chosen) < len(cases) else ()
    how = "record new goldens" if lacking else "make the candidate your golden, or accept it"
    text = f"If the change is intended, {'accept it' if folder else how}"
    yield Advice(text, Action.ACCEPT, folder, names, max(lacking, default=0))
    if any(case.golden_count == 1 for case in chosen):
        yield Advice(
            "One golden shows nothing of the agent's noise. If the agent varies, record more",
            Action.RECORD_GOLDENS,
        )
