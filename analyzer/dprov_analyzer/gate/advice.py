"""What the gate tells the reader beside its findings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice
from pathlib import Path
from shlex import join

from msgspec import Struct

from dprov_analyzer.baseline.file.text import toml_key, toml_value
from dprov_analyzer.compare.findings import Finding
from dprov_analyzer.compare.kinds import CHANGED
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.prose import is_date
from dprov_analyzer.figures import first_few
from dprov_analyzer.gate.assess import SuiteAssessment
from dprov_analyzer.gate.causes import renames
from dprov_analyzer.gate.contexts import Context
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.gate.suspects import Reruns
from dprov_analyzer.noise.sequential import DEFAULT_MAX_RERUNS
from dprov_analyzer.rules.rows import row_rules
from dprov_analyzer.rules.rule import Rule, is_named
from dprov_analyzer.rules.ruleset import idle_notes
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import DEFAULT_GOLDENS, Settings

_NAMES_SHOWN = 5


def notes(
    contexts: Sequence[Context], suite: SuiteAssessment, false_alarm_rate: float, reruns: Reruns | None
) -> Iterator[str]:
    if new := [each.name for each in contexts if not each.golden_count]:
        what = "A new context has" if len(new) == 1 else f"{len(new):,} new contexts have"
        yield f"{what} no golden, so only rules apply there: {first_few(new, _NAMES_SHOWN)}."
    warnings = dict.fromkeys(
        each for context in contexts for run in context.candidates for each in run.warnings
    )
    yield from (f"In a candidate run, {each}" for each in list(warnings)[:_NAMES_SHOWN])
    if reruns and (made := [count for each in contexts if (count := reruns.made.get(each.name))]):
        more = f"{sum(made):,} more {'run' if sum(made) == 1 else 'runs'}"
        yield f"Suspects were run again: {more}, of {len(made):,} of the contexts."
    if old := [each.name for each in contexts if each.baseline and not each.baseline.observed]:
        yield (
            f"{len(old):,} of the baselines have format version 1. Updating them adds checks on answers, "
            "tools' results and scores, and tells what changed in prompts, tools and models."
        )
    if lost := list(dict.fromkeys(name for each in contexts for name in _unchecked_outcomes(each))):
        names = first_few(lost, _NAMES_SHOWN)
        yield f"Not checked in some contexts, where every golden has it and no candidate does: {names}."
    if suite.noisy:
        yield (
            f"The goldens vary in {suite.noisy:,} of {len(suite.contexts):,} contexts. "
            f"Findings there were weighed against that noise, at {false_alarm_rate * 100:g}% false alarms."
        )
    if suite.test.is_widespread and suite.noisy:
        yield (
            "The candidates differ from the goldens more than that noise explains, and no one step "
            "accounts for it. So every finding fails, though some may be noise."
        )
    if any(each.is_presumed for each in suite.contexts):
        runs = suite.test.runs_needed
        yield (
            "A step that every golden takes is required, but there are too few runs to rule out chance: "
            f"it would take re-runs, or about {runs} golden runs and {runs} candidate runs."
        )


def _unchecked_outcomes(context: Context) -> Iterator[str]:
    """An evaluator that broke, or content that is no longer captured, would pass without a word."""
    runs = context.candidates
    if runs and context.baseline and (observed := context.baseline.observed):
        count = len(context.baseline.goldens)
        if observed.answer.captured == count and all(r.answer is None and not r.answer_flaw for r in runs):
            yield "the answer"
        for name, values in observed.scores.items():
            if len(values) == count and not any(name in run.scores for run in runs):
                yield f"the score {name}"


def unused_settings(settings: Settings, candidates: Sequence[Run]) -> Iterator[str]:
    """A misspelt name would pass for a check. These are notes, as one file may serve several gates."""
    if not candidates:
        return
    rules, policy = settings.rules, settings.policy
    runs_of: dict[Rule, list[Run]] = {}
    for run in candidates:
        for rule in row_rules(run):
            runs_of.setdefault(rule, []).append(run)
    asked = [*((rule, candidates) for rule in rules.rules), *runs_of.items()]
    yield from idle_notes(
        [rule for rule, runs in asked if not any(rules.bears_on(rule, run) for run in runs)]
    )
    names = sorted({step.name for run in candidates for step in run.steps}) if policy.steps else []
    for pattern in policy.steps:
        alike = [name for name in names if is_named(name.lower(), pattern.lower())]
        if alike and not any(is_named(name, pattern) or policy.name_of(name) == pattern for name in alike):
            yield f"The settings for {pattern} do not apply to {alike[0]}, which differs in letter case."
    if policy.only_state_changing and not any(policy.of(name).state_changing for name in names):
        yield "No candidate calls a tool that is marked as changing state."


class Action(Enum):
    ACCEPT = auto()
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
    # The contexts that it is about. None of them is all of them.
    contexts: tuple[str, ...] = ()
    # For ACCEPT: the goldens that they had, unless there are as many candidates.
    runs: int = 0


@dataclass(frozen=True)
class Commands:
    """How `dprov gate` words each action. Other front ends have subclasses."""

    golden: Sequence[str] = ()
    candidate: Sequence[str] = ()

    def of(self, advice: Advice) -> str:
        """The command between backticks, or nothing if this front end has none."""
        goldens = [word for ref in self.golden or [advice.folder or "GOLDEN"] for word in ("--golden", ref)]
        match advice.action:
            case Action.ACCEPT if not advice.runs:
                cases = [word for name in advice.contexts if advice.folder for word in ("--case", name)]
                out = advice.folder or "baselines"
                return command("dprov", "baseline", *self.candidate or ["CANDIDATE"], *cases, "--out", out)
            case Action.ACCEPT if advice.folder:
                return command("dprov", "run", "--golden", advice.folder, "--accept", "--", "COMMAND")
            case Action.ACCEPT | Action.RECORD_GOLDENS:
                repeat = str(advice.runs or DEFAULT_GOLDENS)
                return command("dprov", "run", "--label", "NEW_LABEL", "--repeat", repeat, "--", "COMMAND")
            case Action.SETTLE:
                return command("dprov", "run", *goldens, "--max-reruns", str(advice.runs), "--", "COMMAND")
            case Action.GO_LIVE:
                return command(
                    "dprov", "run", *goldens, "--playback", "DIR", "--on-miss", "live", "--", "COMMAND"
                )
            case _:
                return command("dprov", "stability", *goldens[1::2])

    def sentences(self, advice: Iterable[Advice]) -> Iterator[str]:
        for each in advice:
            if not each.action:
                yield each.text
            elif words := self.of(each):
                yield f"{each.text}: {words}"


def command(*words: str) -> str:
    """Quoted for a shell. A word that a report could not show as it is gives way to a placeholder."""
    return f"`{join(word if word.isprintable() and '`' not in word else 'NAME' for word in words)}`"


def advice(
    result: GateResult, contexts: Sequence[Context], policy: Policy, reruns: Reruns | None
) -> Iterator[Advice]:
    failing = [finding for finding in result.findings if result.fails(finding)]
    sources = (each.baseline.source for each in contexts if each.baseline and each.baseline.source)
    folder = next((Path(source).parent.as_posix() for source in sources), "")
    if changed := {finding.context for finding in failing if not finding.rule}:
        for old, new in renames(contexts, policy):
            setting = _setting(old, "aliases", new)
            yield Advice(
                f"{old} seems to be called {new} now, in every context. If so, add a setting: {setting}"
            )
        yield from islice(_on_dates(failing), _NAMES_SHOWN)
        yield from _on_accepting(changed, contexts, folder)
    if any(finding.rule for finding in failing):
        yield Advice("Your own rules, budgets and edits to a baseline fail the gate whatever the noise.")
    suspect = tuple(dict.fromkeys(each.context for each in result.suspects))
    if result.suspects and not reruns:
        yield Advice(
            "To settle the suspects, let them be run again", Action.SETTLE, folder, runs=DEFAULT_MAX_RERUNS
        )
    elif result.suspects and reruns and not failing:
        more = max(DEFAULT_MAX_RERUNS, 2 * reruns.limit)
        yield Advice(
            "To settle the suspects, record more goldens, or allow more re-runs",
            Action.SETTLE,
            folder,
            () if "" in suspect else suspect,
            more,
        )
    elif result.suspects:
        yield Advice("The verdict is certain without the remaining suspects, which may be noise.")
    if result.suspects and result.verdict is Verdict.INCONCLUSIVE:
        yield Advice("See what varies, and which settings would quiet it", Action.SEE_VARIATION, folder)
        yield Advice(
            "To fail on any finding in a context whatever its noise, put `strict = true` in its baseline."
        )
    if any(each.golden_count and not each.all_candidates for each in contexts) and len(contexts) > 1:
        yield Advice("If a context is gone for good, remove its goldens or its baseline file.")


def _setting(step: str, key: str, item: str) -> str:
    """A backtick in a name would end the quotation, so it is escaped as TOML allows."""
    parts = f"{key} = [{toml_value(item)}]", f"[steps.{toml_key(step)}]"
    return " under ".join("`" + each.replace("`", "\\u0060") + "`" for each in parts)


def _on_dates(failing: Sequence[Finding]) -> Iterator[Advice]:
    """Goldens of one day cannot show that an argument is today's date, and re-runs only repeat it."""
    fields = dict.fromkeys(
        (finding.step, re.sub(r"\[\d+]", "", change.path) or "*")
        for finding in failing
        for change in finding.changes
        if finding.kind == CHANGED.name and not (finding.rule or change.in_result)
        if all(isinstance(each, str) and is_date(each) for each in (change.old, change.new))
    )
    for step, field in fields:
        yield Advice(
            f"{step} gets another date. If that follows the calendar, fix the date that the agent sees in "
            f"tests, or add a setting: {_setting(step, 'ignore_arguments', field)}"
        )


def _on_accepting(changed: set[str], contexts: Sequence[Context], folder: str) -> Iterator[Advice]:
    """A baseline that is learned from fewer runs than before would fail the agent's own noise."""
    chosen = [each for each in contexts if each.baseline and (each.name in changed or "" in changed)]
    lacking = [
        each.golden_count
        for each in (chosen if folder else contexts)
        if len(each.candidates) < each.golden_count
    ]
    names = tuple(each.name for each in chosen) if len(chosen) < len(contexts) else ()
    how = (
        "accept it"
        if folder
        else "record new goldens"
        if lacking
        else "make the candidate your golden, or accept it"
    )
    yield Advice(f"If the change is intended, {how}", Action.ACCEPT, folder, names, max(lacking, default=0))
    if any(each.golden_count == 1 for each in chosen):
        yield Advice(
            "One golden shows nothing of the agent's noise. If the agent varies, record more",
            Action.RECORD_GOLDENS,
        )
