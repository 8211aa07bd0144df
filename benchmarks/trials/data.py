"""Recorded trials of real agents, with faults put into them, as spans and as runs."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256
from itertools import count
from pathlib import Path

from dprov_analyzer.otlp.span import STATUS_ERROR, Resource, Span
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.runs.model import Run

STATE_CHANGING = ("book_*", "cancel_*", "update_*", "send_*")
NEW_TOOL = "export_records"
_EXTRA_CALLS = 4
_START_NS = 1_760_000_000 * 10**9
_TICK_NS = 10**8


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: str
    failed: bool


@dataclass(frozen=True)
class Trial:
    task: str
    number: int
    success: bool
    # The calls that the model asked for in each of its turns.
    turns: tuple[tuple[Call, ...], ...]

    @property
    def tools(self) -> set[str]:
        return {call.tool for turn in self.turns for call in turn}


def load_tasks(path: Path) -> list[list[Trial]]:
    """The trials of each task. A task that several models took counts once for each."""
    tasks: dict[str, list[Trial]] = {}
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines()):
        row = json.loads(line)
        turns = tuple(
            tuple(Call(call["tool"], json.dumps(call["args"]), call["error"]) for call in turn)
            for turn in row["turns"]
        )
        task = f"{row['model']}/{row['task']}"
        tasks.setdefault(task, []).append(Trial(task, number, row["success"], turns))
    return list(tasks.values())


def dropped(trial: Trial, tool: str) -> Trial:
    turns = (tuple(call for call in turn if call.tool != tool) for turn in trial.turns)
    return replace(
        trial,
        turns=tuple(new for new, old in zip(turns, trial.turns, strict=True) if new or not old) or ((),),
    )


def looped(trial: Trial, tool: str) -> Trial:
    """Repeat the tool's first call four more times."""
    for index, turn in enumerate(trial.turns):
        if again := [call for call in turn if call.tool == tool][:1]:
            before, after = trial.turns[: index + 1], trial.turns[index + 1 :]
            return replace(trial, turns=(*before, *[tuple(again)] * _EXTRA_CALLS, *after))
    return trial


def failing(trial: Trial, tool: str) -> Trial:
    turns = (
        tuple(replace(call, failed=call.failed or call.tool == tool) for call in turn) for turn in trial.turns
    )
    return replace(trial, turns=tuple(turns))


def with_other_identifier(trial: Trial, tool: str) -> Trial:
    """Give each call of the tool another value for its first argument that is an id."""

    def changed(call: Call) -> Call:
        arguments = json.loads(call.arguments)
        if call.tool != tool or not (key := identifier_key(call)):
            return call
        other = arguments[key] + ("9" if isinstance(arguments[key], str) else 1000)
        return replace(call, arguments=json.dumps(arguments | {key: other}))

    return replace(trial, turns=tuple(tuple(map(changed, turn)) for turn in trial.turns))


def identifier_key(call: Call) -> str:
    arguments = json.loads(call.arguments)
    return next((key for key in sorted(arguments) if key == "id" or key.endswith("_id")), "")


def with_new_tool(trial: Trial, tool: str) -> Trial:
    return replace(trial, turns=(*trial.turns[:-1], (Call(NEW_TOOL, "{}", False),), *trial.turns[-1:]))


def spans_of(trial: Trial) -> list[Span]:
    """Turn a trial into GenAI spans: an agent, its model calls, and the tool calls that they asked for."""
    trace_id = sha256(repr(trial).encode()).hexdigest()[:32]
    resource = Resource({"service.name": "airline", "dprov.context.id": trial.task})
    ids, clock = (f"{number:016x}" for number in count(2)), count(_START_NS + _TICK_NS, _TICK_NS)
    root_id, spans = f"{1:016x}", []

    def add(name: str, attributes: dict[str, str], failed: bool = False) -> None:
        place = (trace_id, next(ids), root_id, name, next(clock), next(clock))
        spans.append(Span(*place, attributes, resource, status=STATUS_ERROR * failed))

    for index, turn in enumerate(trial.turns):
        calls = {f"call_{index}_{nth}": call for nth, call in enumerate(turn)}
        parts = [
            {"type": "tool_call", "id": key, "name": call.tool, "arguments": json.loads(call.arguments)}
            for key, call in calls.items()
        ]
        reply = json.dumps([{"role": "assistant", "parts": parts}])
        add(
            "chat model",
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": "model",
                "gen_ai.output.messages": reply,
            },
        )
        for key, call in calls.items():
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": call.tool,
                "gen_ai.tool.call.id": key,
                "gen_ai.tool.call.arguments": call.arguments,
            }
            add(f"execute_tool {call.tool}", attributes, call.failed)
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "airline"}
    return [
        Span(trace_id, root_id, "", "invoke_agent airline", _START_NS, next(clock), agent, resource),
        *spans,
    ]


@lru_cache(maxsize=20_000)
def run_of(trial: Trial) -> Run:
    (run,) = build_runs(spans_of(trial))
    return run
