"""What each agent's model was given, reduced to what a baseline file may hold."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Final

from dprov_analyzer.baseline.model import AgentSetUp
from dprov_analyzer.features.digests import canonical, digest
from dprov_analyzer.features.prose import sentences_of, without_dates
from dprov_analyzer.runs.model import Run
from dprov_otel.dialects.setups import SetUp

# In place of a parameter's value or a tool's digest, where the goldens differ in it or only some have it.
VARIES: Final = "*"


def setups_by_agent(run: Run) -> dict[str, list[SetUp]]:
    found: dict[str, list[SetUp]] = {}
    for setup in run.setups:
        found.setdefault(setup.agent, []).append(setup)
    return found


def prompts_of(setups: Iterable[SetUp]) -> list[str]:
    return list(dict.fromkeys(setup.system_prompt for setup in setups if setup.system_prompt is not None))


def summary(setups: Sequence[SetUp]) -> AgentSetUp:
    """Summarise the set-ups of one agent in one run."""
    prompts = prompts_of(setups)
    templates = list(map(sentences_of, prompts))
    return AgentSetUp(
        models=tuple(sorted({setup.model for setup in setups if setup.model})),
        parameters=_by_name([setup.parameters for setup in setups], _parameter),
        tools=_by_name([setup.tools for setup in setups], _tool_digest),
        prompts=tuple(sorted(set(map(digest, templates)))),
        characters=sum(map(len, prompts)),
        sentences=tuple(sorted({digest(sentence) for template in templates for sentence in template})),
        prompt="\n".join(prompts),
    )


def _tool_digest(definition: Any) -> str:
    return digest(without_dates(canonical(definition).decode()))


def _parameter(value: Any) -> str:
    """Spell a parameter's value, but hide stop sequences and the like, which are the user's text."""
    is_plain = isinstance(value, int | float) or (isinstance(value, str) and value.isidentifier())
    if isinstance(value, float):
        return f"{value:g}"
    return str(value) if is_plain else f"<text {digest(value)}>"


def _by_name(tables: Sequence[Mapping[str, Any] | None], word: Callable[[Any], str]) -> dict[str, str] | None:
    known = [table for table in tables if table is not None]
    names = sorted({name for table in known for name in table})
    found = {
        name: " / ".join(sorted({word(table[name]) for table in known if name in table})) for name in names
    }
    return found if known else None


def learn_setups(goldens: Iterable[Run]) -> dict[str, AgentSetUp]:
    seen: dict[str, list[AgentSetUp]] = {}
    for run in goldens:
        for agent, setups in setups_by_agent(run).items():
            seen.setdefault(agent, []).append(summary(setups))
    return {agent: _merged(seen[agent]) for agent in sorted(seen)}


def _merged(runs: Sequence[AgentSetUp]) -> AgentSetUp:
    """Merge the goldens' set-ups. A prompt that only one had is a template, known by its fixed sentences."""
    prompted = [run for run in runs if run.prompts]
    counts = Counter(prompt for run in prompted for prompt in run.prompts)
    is_filled_in = len(prompted) > 1 and 1 in counts.values()
    fixed = set.intersection(*(set(run.sentences) for run in prompted)) if is_filled_in else set()
    return AgentSetUp(
        models=tuple(sorted({model for run in runs for model in run.models})),
        parameters=_agreed([run.parameters for run in runs]),
        tools=_agreed([run.tools for run in runs]),
        prompts=tuple(sorted(prompt for prompt, count in counts.items() if count > 1 or not is_filled_in)),
        characters=min((run.characters for run in prompted), default=0),
        sentences=tuple(sorted(fixed)),
        filled_in=max(len(run.sentences) - len(fixed) for run in prompted) if is_filled_in else 0,
        prompt=min((run.prompt for run in prompted), default=""),
    )


def _agreed(tables: Sequence[Mapping[str, str] | None]) -> dict[str, str] | None:
    known = [table for table in tables if table is not None]
    values = {name: {table.get(name, VARIES) for table in known} for names in known for name in names}
    agreed = {name: seen.pop() if len(seen) == 1 else VARIES for name, seen in sorted(values.items())}
    return agreed if known else None


def is_same_prompt(known: AgentSetUp, now: AgentSetUp) -> bool:
    """Whether the prompt is the goldens', or either side's is unknown."""
    is_filled_in = bool(known.sentences or known.filled_in)
    if set(now.prompts) <= set(known.prompts) or not (known.prompts or is_filled_in):
        return True
    has_fixed_sentences = bool(now.sentences) and set(known.sentences) <= set(now.sentences)
    return (
        is_filled_in and has_fixed_sentences and len(now.sentences) <= len(known.sentences) + known.filled_in
    )
