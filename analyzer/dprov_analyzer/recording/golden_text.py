"""A baseline holds digests. Its recording has the text, with which reports can quote the goldens."""

import json
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from dprov_analyzer.baseline.model import AgentSetUp, Baseline
from dprov_analyzer.baseline.setups import is_same_prompt, summary
from dprov_analyzer.errors import InputError
from dprov_analyzer.recording.calls import Take, history_of
from dprov_analyzer.recording.files import path_of, read_recording
from dprov_otel.dialects.exchange import read_exchange
from dprov_otel.dialects.setups import SetUp

# System messages open a history.
_OPENING_MESSAGES = 4


def with_recorded_text(baseline: Baseline, folder: Path) -> Baseline:
    """Fill in the prompts and answers that a baseline lacks, if the folder has its recording."""
    try:
        takes = read_recording(path_of(folder, baseline.context)).takes
    except InputError:
        # The text only helps to explain. Playback reports a damaged file.
        return baseline
    prompts = _system_prompts(takes[0])
    setups = {agent: _with_prompt(setup, prompts) for agent, setup in baseline.setups.items()}
    # With another prompt, it was not recorded together with these goldens.
    if (
        prompts
        and any(setup.characters for setup in setups.values())
        and not any(setup.prompt for setup in setups.values())
    ):
        return baseline
    answers = tuple(take.answer for take in takes if take.answer is not None)
    return replace(baseline, setups=setups, answers=baseline.answers or answers)


def _system_prompts(take: Take) -> list[str]:
    """Read each request as the spans' reader would read it."""
    openings = (
        {
            field: (history_of(field, value) or [])[:_OPENING_MESSAGES] or value
            for field, value in call.request.body.items()
        }
        for call in take.calls
    )
    texts = dict.fromkeys(map(json.dumps, openings))
    prompts = (read_exchange({"input.value": text}).system_prompt for text in texts)
    return list(dict.fromkeys(filter(None, prompts)))


def _with_prompt(known: AgentSetUp, prompts: Sequence[str]) -> AgentSetUp:
    """Add the prompts that fit this agent's digests."""
    if known.prompt or not (known.prompts or known.sentences):
        return known
    own = [prompt for prompt in prompts if is_same_prompt(known, summary([SetUp("", "", None, prompt)]))]
    return replace(known, prompt="\n".join(own))
