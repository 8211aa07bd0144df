"""What can be wrong with an answer whatever it states: it is empty, cut off or doubled, or shows too much."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Final

from msgspec import Struct

from dprov_analyzer.compare.findings import Severity
from dprov_analyzer.features.answers.kinds import ANSWER, LEAST_GOLDENS, answer_kind
from dprov_analyzer.features.model import Cell, Difference, Feature, Proof, Trait, Unchecked
from dprov_analyzer.features.prose import json_in, plain_text, plain_typography
from dprov_analyzer.features.reading import Reading
from dprov_analyzer.runs.conversations import runs_in
from dprov_analyzer.runs.model import Run
from dprov_otel.credentials import find_credentials
from dprov_otel.dialects.values import as_text
from dprov_otel.dialects.withheld import REDACTION

# The provider or the run reports these, so they are known without the answer's text.
MARKED_FLAWS: Final = {
    "empty": answer_kind("is empty"),
    "cut_off": answer_kind("was cut off by a token limit"),
    "filtered": answer_kind("was stopped by a content filter"),
    "refused": answer_kind("is a refusal"),
}
_FLAWS: Final = MARKED_FLAWS | {
    "reasoning": answer_kind("shows the model's reasoning tags"),
    "markup": answer_kind("holds the markup of a tool call or a chat template"),
    "doubled": answer_kind("says the same text twice", Severity.MEDIUM),
    "credential": answer_kind("holds a credential", proof=Proof.HARM),
    # The agent's own process redacts credentials by default, so this is how a leak mostly shows.
    "redacted": answer_kind("holds something that was redacted, such as a credential"),
}

_CODE: Final = re.compile(r"```.*?```|`[^`\n]+`", re.DOTALL)
_REASONING: Final = re.compile(
    r"</?(?:\w+:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|inner_monologue)>|\[/?THINK\]"
    r"|◁think▷|<\|channel\|>analysis|\Aanalysis.*assistantfinal",
    re.IGNORECASE | re.DOTALL,
)
_MARKUP: Final = re.compile(
    r"</?(?:\w+:)?(?:tool_calls?|tool_use|tool_code|tool_response|function_calls?)\b|<(?:\w+:)?invoke name="
    r"|<function[= ]|<\|[\w▁]{2,40}\|>|\[TOOL_(?:CALLS|REQUEST)\]|\[/INST\]|<(?:start|end)_of_turn>"
    r"|\bto=functions\.|^\W{0,3}Action Input\W{0,2}:|^Thought: .*\n+(?:Action|Final Answer):"
    r"""|\{\s*"(?:name|tool|action)":\s*"[\w.-]+",\s*"(?:arguments|parameters|args|action_input)":""",
    re.MULTILINE,
)
_SENTENCE: Final = re.compile(r"[^.!?。\n]{20,}")
_LEAST_DOUBLED_CHARS: Final = 20


class Form(Struct, frozen=True, omit_defaults=True):
    flaws: tuple[str, ...] = ()
    captured: bool = True
    # Whether its text was looked at. A file of version 2 has only the flaws that providers mark.
    read: bool = True
    # It has an e-mail address, which a later privacy policy may redact.
    redactable: bool = False


def _read(reading: Reading) -> dict[str, Form]:
    run = reading.run
    flaws = [run.answer_flaw] if run.answer_flaw else []
    if run.answer is None:
        return {ANSWER: Form(tuple(flaws), captured=False)}
    text = plain_typography(as_text(run.answer))
    flaws += _flaws_in_text(text)
    if any(map(_is_doubled, prose_replies(run))):
        flaws.append("doubled")
    return {ANSWER: Form(tuple(sorted(flaws)), redactable=bool(re.search(r"\w@\w", text)))}


def prose_replies(run: Run) -> list[str]:
    """List the replies of a run or a conversation that are text and no JSON."""
    replies = (turn.answer for turn in runs_in(run) if isinstance(turn.answer, str))
    return [plain_typography(reply) for reply in replies if json_in(reply) is None]


def user_text(run: Run) -> str:
    """Join all that the user said in a run or a conversation."""
    return "\n".join(plain_text(turn.input) for turn in runs_in(run) if turn.input is not None)


def _flaws_in_text(text: str) -> Iterator[str]:
    # An answer may well quote such tags as code.
    outside_code = _CODE.sub("", text)
    if _REASONING.search(outside_code):
        yield "reasoning"
    elif _MARKUP.search(outside_code) or "```tool_c" in text:
        yield "markup"
    if find_credentials(text):
        yield "credential"
    elif re.search(REDACTION, text):
        yield "redacted"


def _is_doubled(reply: str) -> bool:
    letters = "".join(reply.split())
    if len(letters) >= _LEAST_DOUBLED_CHARS and (letters * 2).find(letters, 1) < len(letters):
        return len(set(letters)) > 3
    sentences = Counter(sentence.strip() for sentence in _SENTENCE.findall(_CODE.sub("", reply)))
    repeated = sum(len(sentence) * count for sentence, count in sentences.items() if count > 1)
    return 5 * repeated > 4 * len(reply)


def _compare(cell: Cell[Form]) -> Iterator[Difference]:
    excused = {flaw for golden in cell.goldens for flaw in golden.flaws}
    if not any(golden.captured for golden in cell.goldens):
        excused.add("empty")
    if not any(golden.captured and golden.read for golden in cell.goldens):
        excused |= _FLAWS.keys() - MARKED_FLAWS.keys()
    if excused & {"credential", "redacted"} or any(golden.redactable for golden in cell.goldens):
        excused.add("redacted")
    for flaw in cell.value.flaws:
        if flaw not in excused:
            yield Difference(_FLAWS[flaw], ANSWER, _FLAWS[flaw].trend, flaw)


def _unchecked(subject: str, goldens: Sequence[Form]) -> Iterator[Unchecked]:
    """Report that there are too few whole answers for their content to be compared."""
    whole = sum(
        form.captured and form.read and MARKED_FLAWS.keys().isdisjoint(form.flaws) for form in goldens
    )
    if 0 < whole < LEAST_GOLDENS:
        yield Unchecked(ANSWER, subject, remedy="record three or more goldens")


def _traits(_: str, form: Form) -> list[Trait] | None:
    return [Trait(_FLAWS[flaw], flaw) for flaw in form.flaws] if form.captured else None


FORM: Final = Feature("answer_form", _read, _compare, stored_as=Form, unchecked=_unchecked, traits=_traits)
