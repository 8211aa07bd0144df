"""What `dprov init` says of each tool, and the settings that the runs support."""

import glob
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Final

from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.calls import Call, Lens, calls_of
from dprov_analyzer.features.effects import writing_tools
from dprov_analyzer.features.verbs import CHECKING
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.rules.presence import RequiredOrder
from dprov_analyzer.runs.model import Run
from dprov_otel.wording import words_of

# With fewer runs of a case, their spread says little.
_REPEATS: Final = 3
_RUNS_FOR_A_RULE: Final = 5
_LEAST_BUDGET_PERCENT: Final = 20
_DEVIATIONS: Final = 4
_CHECKS: Final = CHECKING | {"jest", "pytest", "test", "vitest"}
# The settings refuse a space at either end of a name, and TOML has no half of a surrogate pair.
_UNWRITABLE: Final = re.compile(r"^\s|\s\Z|[\ud800-\udfff]")

_RunCalls = tuple[Run, Sequence[Call]]


@dataclass(frozen=True)
class Tool:
    """A tool, or an action of one, and how the gate takes it with no settings."""

    pattern: str
    # Why it is taken for an effect. Empty if it is not.
    evidence: str = ""
    # Its actions are judged in its place.
    has_actions: bool = False
    # The model is offered it, but no run calls it.
    is_unused: bool = False


@dataclass(frozen=True)
class Order:
    rule: RequiredOrder
    runs: int
    # Here and below: why it is not switched on, if it is not.
    doubt: str


@dataclass(frozen=True)
class TokenBudget:
    percent: int = _LEAST_BUDGET_PERCENT
    doubt: str = ""


@dataclass(frozen=True)
class Proposals:
    runs: int
    cases: int
    tools: list[Tool]
    orders: list[Order]
    tokens: TokenBudget
    # A folder of recordings, which hold the text that `baseline_text` would add to baselines.
    recordings: str = ""


def propose(runs: Sequence[Run], files: Sequence[Baseline], recordings: str = "") -> Proposals:
    read: list[_RunCalls] = [(run, calls_of(run, Policy(), Lens())) for run in runs]
    read += [(golden.run, golden.calls) for baseline in files for golden in baseline.goldens]
    effects = sorted({call.step.name for _, calls in read for call in calls if call.seems_effect})
    return Proposals(
        len(read),
        len({run.context for run in runs} | {baseline.context for baseline in files}),
        list(_tools(read)),
        [order for name in effects if (order := _order(name, read))],
        TokenBudget(doubt="a baseline file does not say how much tokens vary")
        if files
        else _token_budget(runs),
        recordings,
    )


def _pattern(name: str) -> str:
    """Write the glob that matches just this name."""
    return _UNWRITABLE.sub("?", glob.escape(name))


def _tools(read: Sequence[_RunCalls]) -> Iterator[Tool]:
    evidence = writing_tools([run for run, _ in read])
    by_name: dict[str, list[Call]] = {
        name: [] for run, _ in read for setup in run.setups for name in setup.tools or ()
    }
    for call in (call for _, calls in read for call in calls if call.tool or call.step.role == "tool"):
        by_name.setdefault(call.step.name, []).append(call)
    for name, calls in sorted(by_name.items()):
        is_effect = any(call.seems_effect for call in calls)
        reason = "its verb" if calls and calls[0].tool else evidence.get(name, "the baseline's note")
        if name:
            has_actions = any(call.has_actions for call in calls)
            yield Tool(_pattern(name), reason if is_effect else "", has_actions, is_unused=not calls)


def _order(effect: str, read: Sequence[_RunCalls]) -> Order | None:
    """Find the last check that always precedes the effect, or else the last tool that does."""
    taking = [(run, calls) for run, calls in read if any(call.step.name == effect for call in calls)]
    for earlier in _possible_guards(effect, taking[0][1]):
        rule = RequiredOrder(step=_pattern(effect), preceded_by=_pattern(earlier))
        outcomes = (RuleSet((rule,), defaults=()).check(run) for run, _ in taking)
        if any(outcome.findings or outcome.unchecked for outcome in outcomes):
            continue
        doubt = ""
        if len(taking) < _RUNS_FOR_A_RULE:
            doubt = f"it takes {_RUNS_FOR_A_RULE} runs to tell a habit from chance"
        elif not _is_check(earlier) and _comes_and_goes(earlier, read):
            doubt = f"{earlier} is no check, and some runs without {effect} skip it, so it may be chance"
        return Order(rule, len(taking), doubt)
    return None


def _possible_guards(effect: str, calls: Sequence[Call]) -> list[str]:
    """List the checks, then the other tools, latest first. Commands come in any order, so need a check."""
    is_action = any(call.tool and call.step.name == effect for call in calls)
    names = (
        call.step.name
        for call in reversed(calls)
        if not call.has_actions and (call.tool or call.step.role in ("tool", "retrieval", "guardrail"))
        if (_is_check(call.step.name) if is_action else not call.tool)
    )
    others = [name for name in dict.fromkeys(names) if name and _pattern(name) != _pattern(effect)]
    return sorted(others, key=lambda name: not _is_check(name))


def _is_check(name: str) -> bool:
    return not _CHECKS.isdisjoint(words_of(name))


def _comes_and_goes(name: str, read: Sequence[_RunCalls]) -> bool:
    """Whether some repeats of one case take the step and others do not."""
    taken: dict[tuple[str, str, str], set[bool]] = {}
    for run, calls in read:
        taken.setdefault(_repeat_key(run), set()).add(any(call.step.name == name for call in calls))
    return any(len(answers) > 1 for answers in taken.values())


def _repeat_key(run: Run) -> tuple[str, str, str]:
    """Give a key that is equal for repeats of a case. Only runs of one build count."""
    return run.context, run.label, run.revision


def _token_budget(runs: Sequence[Run]) -> TokenBudget:
    """Find a budget that is wide enough for one run of each case against the goldens' mean."""
    if not runs or not all(run.tokens for run in runs):
        return TokenBudget(doubt="not every run records its tokens")
    repeats: dict[tuple[str, str, str], list[int]] = {}
    for run in runs:
        repeats.setdefault(_repeat_key(run), []).append(run.tokens or 0)
    repeated = [tokens for tokens in repeats.values() if len(tokens) >= _REPEATS]
    cases = len({run.context for run in runs})
    if 2 * len(repeated) < cases:
        return TokenBudget(doubt=f"it takes {_REPEATS} runs of each case to see how much tokens vary")
    spread = math.sqrt(fmean(variance(tokens) * (1 + 1 / len(tokens)) for tokens in repeated) / cases)
    percent = 10 * math.ceil(10 * _DEVIATIONS * spread / fmean(map(fmean, repeated)))
    return TokenBudget(max(percent, _LEAST_BUDGET_PERCENT), "tokens vary too much" if percent > 100 else "")
