"""Why the agent may have changed. Causes explain findings, and never fail the gate."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import unified_diff
from itertools import islice
from typing import Final, NamedTuple

from msgspec.structs import replace

from dprov_analyzer.baseline.model import AgentSetUp
from dprov_analyzer.baseline.rows import GoldenRows
from dprov_analyzer.baseline.setups import VARIES, is_same_prompt, prompts_of, setups_by_agent, summary
from dprov_analyzer.compare.findings import Comparison, Mark, Row
from dprov_analyzer.features.arguments.leaves import Type
from dprov_analyzer.features.measures import OVER_BUDGET
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.features.returns import RETURNS, result_digest
from dprov_analyzer.gate.case import Case
from dprov_analyzer.gate.result import Cause
from dprov_analyzer.runs.model import Run, Step
from dprov_otel.dialects.setups import SetUp
from dprov_otel.dialects.values import as_text
from dprov_otel.sharing import redact_text

_MAX_DIFF_LINES: Final = 40
# Longer texts are not compared line by line, which can take the square of their length.
_MAX_LINES_COMPARED: Final = 2000
# With more steps gone or new than this, it is another agent.
_MAX_RENAMES: Final = 20


def merged(causes: Sequence[Cause]) -> tuple[Cause, ...]:
    """Merge the causes that several cases share."""
    groups: dict[tuple[str, str, str], list[Cause]] = {}
    for cause in causes:
        groups.setdefault(cause.key, []).append(cause)
    return tuple(
        replace(group[0], contexts=tuple(name for cause in group for name in cause.contexts))
        for group in groups.values()
    )


def setup_causes(cases: Sequence[Case]) -> Iterator[Cause]:
    """Find what differs from the goldens in every candidate of a case."""
    known = [(case, case.baseline) for case in cases if case.baseline]
    has_several = len({agent for _, baseline in known for agent in baseline.setups}) > 1
    for case, baseline in known:
        runs = (run for run in case.compared_runs if run.setups)
        found = [list(run_causes(run, baseline.setups, baseline.runs, has_several)) for run in runs]
        yield from (replace(cause, contexts=(case.name,)) for cause in shared_causes(found))


def shared_causes(by_run: Sequence[Sequence[Cause]]) -> list[Cause]:
    """Keep the causes that every run has."""
    keyed = [{cause.key: cause for cause in causes} for causes in by_run]
    return [cause for first in keyed[:1] for key, cause in first.items() if all(key in own for own in keyed)]


def run_causes(
    run: Run, agents: Mapping[str, AgentSetUp], goldens: Sequence[Run], has_several: bool
) -> Iterator[Cause]:
    """Find how a run's set-ups differ from the goldens'. Among several agents, each is named."""
    now = setups_by_agent(run)
    for agent, setups in now.items():
        # An only agent is the same one under a new name.
        name = next(iter(agents)) if len(agents) == len(now) == 1 else agent
        if name in agents:
            # A baseline file's goldens have no spans, and so no text to compare.
            before = next(filter(None, (setups_by_agent(golden).get(name) for golden in goldens)), [])
            whose = f" ({agent})" if has_several and agent else ""
            yield from _of_agent(agent, agents[name], before, setups, whose)


def _of_agent(
    agent: str, known: AgentSetUp, before: list[SetUp], setups: list[SetUp], whose: str
) -> Iterator[Cause]:
    now = summary(setups)
    if not is_same_prompt(known, now):
        sizes = f"{known.characters:,} -> {now.characters:,} characters"
        old = "\n".join(prompts_of(before)) or known.prompt
        diff = line_diff(old, now.prompt) if old else ()
        yield Cause("prompt", f"system prompt{f' of {agent}' if agent else ''} ({sizes})", agent, diff=diff)
    for name, old, new in _differences(known.tools, now.tools):
        if old and new:
            diff = line_diff(_definition(before, name), _definition(setups, name)) if before else ()
            yield Cause("tool", f"definition of {name}{whose}", agent, name, diff=diff)
        else:
            yield Cause("tool", f"{name} is {'no longer' if old else 'newly'} offered{whose}", agent, name)
    if known.models and not set(now.models) <= set(known.models):
        yield Cause("model", f"model {', '.join(known.models)} -> {', '.join(now.models)}{whose}", agent)
    for name, old, new in _differences(known.parameters, now.parameters):
        if new.startswith("<"):
            # The summary has a digest in place of text, which only a baseline has to hide.
            given = (setup.parameters or {} for setup in setups)
            new = as_text(next(parameters[name] for parameters in given if name in parameters))
        yield Cause("parameter", f"{name} {old or 'unset'} -> {new or 'unset'}{whose}", agent, name)


def _differences(known: dict[str, str] | None, now: dict[str, str] | None) -> Iterator[tuple[str, str, str]]:
    if known is not None and now is not None:
        for name in dict.fromkeys((*known, *now)):
            if (old := known.get(name, "")) not in (VARIES, now.get(name, "")):
                yield name, old, now.get(name, "")


def _definition(setups: Sequence[SetUp], name: str) -> str:
    definition: dict[str, object] = next(
        (setup.tools[name] for setup in setups if setup.tools and name in setup.tools), {}
    )
    return "\n".join(f"{key}: {as_text(value)}" for key, value in definition.items())


def line_diff(old: str, new: str) -> tuple[str, ...]:
    before, after = (redact_text(text).splitlines()[:_MAX_LINES_COMPARED] for text in (old, new))
    lines = islice(unified_diff(before, after, lineterm="", n=0), 2, None)
    return tuple(islice((line for line in lines if not line.startswith("@@")), _MAX_DIFF_LINES))


def divergence(comparison: Comparison, goldens: GoldenRows) -> tuple[str, list[Cause]]:
    """Say where a failing run first left the goldens, and find the last odd result before that."""
    own = [finding for finding in comparison.findings if finding.fails and finding.kind != OVER_BUDGET.name]
    golden_seqs = {finding.golden_seq for finding in own}
    candidate_seqs = {finding.candidate_seq for finding in own}

    def has_finding(row: Row) -> bool:
        sides = (row.golden, golden_seqs), (row.candidate, candidate_seqs)
        return row.mark is not Mark.SAME and any(step and step.seq in seqs for step, seqs in sides)

    rows = comparison.rows
    at = next((index for index, row in enumerate(rows) if has_finding(row)), len(rows))
    earlier = [row.candidate for row in rows[:at] if row.candidate]
    if at < len(rows) and (step := rows[at].golden or rows[at].candidate):
        # An action does not come after the call that it is part of.
        names = [other.name for other in earlier if not step.name.startswith(f"{other.name}: ")]
        where = f"at {step.name}" + (f", after {names[-1]}" if names else "")
    elif own:
        where = "at its end"
    else:
        return "", []
    odd = next((step for step in reversed(earlier) if _has_other_result(step, goldens)), None)
    sentence = f"The run left the goldens {where}."
    if odd:
        sentence += f" Before that, {odd.name} gave another result."
    elif at == len(rows):
        return "", []
    elif rows[at].mark is Mark.FAILED and (failed := rows[at].candidate) and failed.result is not None:
        odd = failed
    else:
        return sentence, []
    golden = next((row.golden for row in rows if row.candidate is odd), None)
    before = "" if golden is None or golden.result is None else as_text(golden.result)
    contexts, diff = (comparison.candidate.context,), line_diff(before, as_text(odd.result))
    return sentence, [Cause("result", f"result of {odd.name}", odd.engine, odd.name, contexts, diff)]


def _has_other_result(step: Step, goldens: GoldenRows) -> bool:
    known = [row.get(RETURNS, {}).get(goldens.policy.name_of(step.name)) for row in goldens.rows]
    digests = next(filter(None, known), ())
    has_result = step.role == "tool" and step.result is not None
    return bool(digests) and has_result and result_digest(step) not in digests


class _Use(NamedTuple):
    """How one case uses a step: in how many runs, and with which fields and values, prose aside."""

    runs: int
    arguments: frozenset[tuple[str, str]]


def renames(cases: Sequence[Case]) -> list[tuple[str, str]]:
    """Pair steps that are gone from every case with the new step that has their place and arguments."""
    compared = {case: case.rows.readings for case in cases if case.rows and case.candidates}
    before = _uses(compared)
    now = _uses({case: [candidate.reading for candidate in case.candidates] for case in compared})
    gone, new = sorted(before.keys() - now.keys()), sorted(now.keys() - before.keys())
    if max(len(gone), len(new)) > _MAX_RENAMES:
        return []
    fitting = {old: [name for name in new if _could_replace(before[old], now[name])] for old in gone}
    lists = list(fitting.values())
    return [(old, names[0]) for old, names in fitting.items() if len(names) == lists.count(names) == 1]


def _could_replace(old: Mapping[Case, _Use], new: Mapping[Case, _Use]) -> bool:
    always = {case for case, use in old.items() if use.runs == case.golden_rows}
    if not (always and always <= new.keys() <= old.keys()):
        return False
    pairs = [(old[case].arguments, use.arguments) for case, use in new.items()]
    if len(pairs) == 1:
        # One case is evidence only if the new step gets just what the old one did.
        return bool(pairs[0][0]) and pairs[0][0] == pairs[0][1]
    return all(not (was and given) or dict(was).keys() & dict(given).keys() for was, given in pairs)


def _uses(cases: Mapping[Case, Sequence[Reading]]) -> dict[str, dict[Case, _Use]]:
    """Find how each case uses each critical step."""
    found: dict[str, dict[Case, _Use]] = {}
    for case, readings in cases.items():
        for key, calls in (item for reading in readings for item in reading.by_subject.items()):
            if calls[0].is_critical and not calls[0].tool:
                use = found.setdefault(key, {}).get(case, _Use(0, frozenset()))
                leaves = (leaf for call in calls for leaf in call.leaves or ())
                given = {(leaf.field, "" if leaf.type is Type.TEXT else leaf.key) for leaf in leaves}
                found[key][case] = _Use(use.runs + 1, use.arguments | given)
    return found
