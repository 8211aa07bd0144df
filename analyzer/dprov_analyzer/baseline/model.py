"""A baseline, whether it was learned from runs just now or read from a file."""

from collections.abc import Mapping, Sequence
from typing import Any, Final

from msgspec import Struct

from dprov_analyzer.features.calls import Call, Lens
from dprov_analyzer.features.measures import Usage
from dprov_analyzer.features.model import Edit
from dprov_analyzer.runs.model import Run

# The version of the file's format that is written.
VERSION: Final = 3
MAX_GOLDENS: Final = 10_000


class AgentSetUp(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What one agent's model was given. None is unknown. Prompts and tools' definitions are digests."""

    models: tuple[str, ...] = ()
    parameters: dict[str, str] | None = None
    tools: dict[str, str] | None = None
    prompts: tuple[str, ...] = ()
    characters: int = 0
    # Of a prompt that differs from run to run: the sentences that do not, and how many do.
    sentences: tuple[str, ...] = ()
    filled_in: int = 0
    # One golden's prompt as text, where that is at hand.
    prompt: str = ""


class Golden(Struct, frozen=True):
    # As it was recorded or, from a file, an outline: steps with no spans, results or times.
    run: Run
    # With their arguments reduced to what recurs among the goldens.
    calls: Sequence[Call]
    # The values of the features that are stored, by their name and subject. One that is missing is unchecked.
    values: Mapping[str, Mapping[str, Any]] = {}


class Baseline(Struct, frozen=True):
    """The goldens of one case."""

    context: str
    # The most typical first, in an order that does not depend on ids or times.
    goldens: tuple[Golden, ...]
    lens: Lens = Lens()
    usage: Usage = Usage()
    setups: Mapping[str, AgentSetUp] = {}
    # The goldens' answers, as far as their text is at hand.
    answers: tuple[Any, ...] = ()
    edits: Mapping[str, Edit] = {}
    # The user vouches that the case is deterministic, so no finding in it is put down to noise.
    strict: bool = False
    # The file that it was read from, and the version of that file's format.
    source: str = ""
    version: int = VERSION

    @property
    def runs(self) -> list[Run]:
        return [golden.run for golden in self.goldens]
