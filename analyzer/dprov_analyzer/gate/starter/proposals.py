"""Settings that the goldens support, and for each of the others why they do not."""

import glob
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, variance
from typing import Final

from dprov_analyzer.baseline.learn import learn
from dprov_analyzer.baseline.model import Baseline
from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.compare.policy import Policy
from dprov_analyzer.features.arguments.comparing import CHANGED
from dprov_analyzer.features.arguments.leaves import walk
from dprov_analyzer.features.effects import writing_tools
from dprov_analyzer.features.verbs import CHECKING
from dprov_analyzer.rules import RuleSet
from dprov_analyzer.rules.presence import RequiredOrder
from dprov_analyzer.runs.model import Run
from dprov_otel.wording import is_free_text, masked, words_of

# With fewer goldens of a context, agreement among them says little.
_REPEATS: Final = 3
_RUNS_FOR_A_RULE: Final = 5
_LEAST_BUDGET_PERCENT: Final = 20
_DEVIATIONS: Final = 4
_PER_RUN_KEY: Final = re.compile(r"idempoten|nonce|(?:request|correlation|trace).?id", re.IGNORECASE)
# The settings refuse a space at either end of a name, and TOML has no half of a surrogate pair.
_UNWRITABLE: Final = re.compile(r"^\s|\s\Z|[\ud800-\udfff]")


@dataclass(frozen=True)
class Tool:
    pattern: str
    # What suggests that it changes state.
    sign: str
    ignore_arguments: tuple[str, ...]
    # Here and below: why it is not switched on, if it is not.
    doubt: str


@dataclass(frozen=True)
class Order:
    rule: RequiredOrder
    runs: int
    doubt: str


@dataclass(frozen=True)
class TokenBudget:
    percent: int = _LEAST_BUDGET_PERCENT
    doubt: str = ""


@dataclass(frozen=True)
class Proposals:
    runs: int
    contexts: int
    tools: list[Tool]
    orders: list[Order]
    tokens: TokenBudget


def propose(runs: Sequence[Run], files: Sequence[Baseline]) -> Proposals:
    """Only runs of one build count as repeats of each other."""
    groups: dict[tuple[str, str, str], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.context, run.label, run.revision), []).append(run)
    baselines = [*files, *(learn(key[0], each, Policy()) for key, each in groups.items())]
    every = [*runs, *(run for each in files for run in each.runs)]
    unsteady, writing = _unsteady_steps(baselines), writing_tools(every)
    tools = [_tool(name, sign, baselines, unsteady) for name, sign in writing.items()]
    if 2 * sum(bool(each.doubt) for each in tools) > len(tools):
        tools = [replace(each, doubt=each.doubt or "most of the agent's other writes vary") for each in tools]
    return Proposals(
        len(every),
        len({each.context for each in baselines}),
        tools,
        [order for name in writing for order in _orders(name, every, unsteady)],
        TokenBudget(doubt="a baseline file does not say how much tokens vary")
        if files
        else _token_budget(list(groups.values())),
    )


def _pattern(name: str) -> str:
    """The glob for just this name."""
    return _UNWRITABLE.sub("?", glob.escape(name))


def _unsteady_steps(baselines: Sequence[Baseline]) -> dict[str, tuple[int, int]]:
    """Those that some context's goldens do not call equally often, with the fewest and most calls."""
    found: dict[str, tuple[int, int]] = {}
    for baseline in baselines:
        calls = [Counter(step.name for step in run.steps if not step.failed) for run in baseline.runs]
        for name in set().union(*calls):
            counts = [each[name] for each in calls]
            if (span := (min(counts), max(counts)))[0] < span[1]:
                found[name] = min(span, found.get(name, span))
    return found


def _tool(name: str, sign: str, baselines: Sequence[Baseline], unsteady: dict[str, tuple[int, int]]) -> Tool:
    takers = [each for each in baselines if any(s.name == name for run in each.runs for s in run.steps)]
    calls = [call for each in takers for golden in each.goldens for call in golden.calls if call.key == name]
    ignored = {leaf.field for call in calls for leaf in call.leaves or () if not leaf.key}
    ignored.update(*(_loose_fields(name, each) for each in takers))
    signals = (signal for each in takers for signal in GoldenRows(each, Policy()).variation)
    fields = {signal.detail for signal in signals if signal.kind is CHANGED and signal.subject == name}
    doubt = ""
    if name in unsteady:
        doubt = "runs of one context call it from {} to {} times".format(*unsteady[name])
    elif varying := sorted(fields - ignored):
        doubt = f"runs of one context disagree on {varying[0] or 'its argument'}"
    return Tool(_pattern(name), sign, tuple(_pattern(field) or "*" for field in sorted(ignored)), doubt)


def _loose_fields(name: str, baseline: Baseline) -> Iterator[str]:
    """Those that may differ next time. Text that several goldens repeat, such as an address, counts."""
    is_repeated = len(baseline.goldens) >= _REPEATS
    for step in (step for run in baseline.runs for step in run.steps if step.name == name):
        for _, field, value in walk(step.arguments):
            key = field.rpartition(".")[2]
            is_for_prose = is_free_text(key, "word")
            is_loose = is_free_text(key, value) or masked(key, value) != value
            if _PER_RUN_KEY.search(key) or (is_loose and (is_for_prose or not is_repeated)):
                yield field


def _orders(name: str, runs: Sequence[Run], unsteady: dict[str, tuple[int, int]]) -> Iterator[Order]:
    """The last check that always comes first, or else the last tool. One rule a tool is enough to read."""
    taking = [run for run in runs if any(step.name == name for step in run.steps)]
    tools = (
        step.name for step in reversed(taking[0].steps) if step.role in ("tool", "retrieval", "guardrail")
    )
    earlier = [each for each in dict.fromkeys(tools) if each and _pattern(each) != _pattern(name)]

    def is_optional(step: str) -> bool:
        return step in unsteady and not unsteady[step][0]

    for guard in sorted(earlier, key=lambda each: (CHECKING.isdisjoint(words_of(each)), is_optional(each))):
        rule = RequiredOrder(step=_pattern(name), preceded_by=_pattern(guard))
        outcomes = map(RuleSet((rule,), defaults=()).check, [*taking, *runs])
        if not any(each.findings or each.unchecked for each in outcomes):
            doubt = "the agent sometimes skips the earlier step" if is_optional(guard) else ""
            if len(taking) < _RUNS_FOR_A_RULE:
                doubt = f"it takes {_RUNS_FOR_A_RULE} runs to tell a habit from chance"
            yield Order(rule, len(taking), doubt)
            return


def _token_budget(groups: Sequence[Sequence[Run]]) -> TokenBudget:
    """Wide enough for one run of each context against the goldens' mean."""
    if not groups or not all(run.tokens for runs in groups for run in runs):
        return TokenBudget(doubt="not every run records its tokens")
    repeated = [[run.tokens or 0 for run in runs] for runs in groups if len(runs) >= _REPEATS]
    contexts = {runs[0].context for runs in groups}
    if 2 * len(repeated) < len(contexts):
        return TokenBudget(doubt=f"it takes {_REPEATS} runs of each context to see how much tokens vary")
    spread = math.sqrt(fmean(variance(each) * (1 + 1 / len(each)) for each in repeated) / len(contexts))
    percent = 10 * math.ceil(10 * _DEVIATIONS * spread / fmean(map(fmean, repeated)))
    return TokenBudget(max(percent, _LEAST_BUDGET_PERCENT), "tokens vary too much" * (percent > 100))
