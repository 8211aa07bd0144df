"""Joins the runs of one thread into a conversation, which is judged as one run.

A thread's id is weak evidence: tests hard-code it, and some tools put one on everything. So it joins runs
only within one context and execution, and only until the exchange starts over.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from statistics import mean
from typing import Any, Final

from msgspec.structs import replace

from dprov_analyzer.runs.dimensions import THREAD_KEYS
from dprov_analyzer.runs.fingerprint import path_fingerprint, tool_fingerprint
from dprov_analyzer.runs.model import TURN_ROLE, Run, Step
from dprov_analyzer.runs.model_calls import ModelCalls
from dprov_analyzer.runs.outcomes import with_resumed
from dprov_otel.dialects.setups import SetUp
from dprov_otel.dialects.values import as_text, first, text
from dprov_otel.vocabulary import CASE_ID, EXECUTION_ID, Priority
from dprov_otel.wording import is_free_text, masked

_ANY_THREAD_KEY: Final = frozenset(THREAD_KEYS)
_PROCESS_KEYS: Final = ("service.instance.id", "process.pid")
# Runs whose inputs are unknown are repeats if this share of them begins with the same step.
_SHARE_OF_REPEATS: Final = 3 / 4
# So many runs in a thread are taken for repeats even if each took another path.
_USUAL_REPEATS: Final = 5


class Conversation(Run, frozen=True, kw_only=True):
    """Several runs under the first one's id. A step named `turn 2`, and so on, opens each later run."""

    runs: tuple[Run, ...] = ()

    @property
    def duration_seconds(self) -> float:
        """The time that its runs took, without the waits for the user."""
        return sum(run.duration_seconds for run in self.runs)

    @cached_property
    def input(self) -> Any:
        return self.runs[0].input

    @cached_property
    def answer(self) -> Any:
        """All its replies as one text, unless the last is a JSON value."""
        known = [run.answer for run in self.runs if run.answer is not None]
        if known and isinstance(known[-1], str):
            return "\n\n".join(filter(None, map(as_text, known)))
        return known[-1] if known else None

    @cached_property
    def answer_flaw(self) -> str:
        return next(filter(None, (run.answer_flaw for run in self.runs)), "")

    @cached_property
    def setups(self) -> tuple[SetUp, ...]:
        return tuple({repr(setup): setup for run in self.runs for setup in run.setups}.values())

    @cached_property
    def scores(self) -> dict[str, float]:
        names = sorted({name for run in self.runs for name in run.scores})
        return {name: mean(run.scores[name] for run in self.runs if name in run.scores) for name in names}


def conversations(runs: Iterable[Run], like: Iterable[Run] = ()) -> list[Run]:
    """Put each conversation in the place of its runs, where its first run stood. Other runs stay as they are.

    `like` are the goldens of the runs' case. Their number of turns decides where the spans leave that open.
    """
    runs = list(runs)
    cases: dict[Hashable, dict[Hashable, list[Run]]] = {}
    for run in sorted(runs, key=lambda run: (run.start_ns, run.end_ns)):
        if thread := _thread_of(run):
            threads = cases.setdefault((run.context, run.label, run.revision), {})
            threads.setdefault((thread, _resource(run, EXECUTION_ID)), []).append(run)
    known_turns = min(map(_turn_count, like), default=0) if cases else 0
    joined: dict[int, Run | None] = {}
    for threads in cases.values():
        for turns in _conversations_in(list(threads.values()), known_turns):
            if len(turns) > 1:
                joined |= dict.fromkeys(map(id, turns)) | {id(turns[0]): joined_runs(turns)}
    return [kept for run in runs if (kept := joined.get(id(run), run))]


def _turn_count(run: Run) -> int:
    return 1 + sum(step.role == TURN_ROLE for step in run.steps)


def runs_in(run: Run) -> Sequence[Run]:
    return run.runs if isinstance(run, Conversation) else (run,)


def _thread_of(run: Run) -> str:
    """The run's thread id, from the outermost span, since an agent inside a tool may have another."""
    if isinstance(run, Conversation):
        return ""
    named = [
        (depth, index)
        for index, (span, depth) in enumerate(zip(run.spans, run.span_depths, strict=False))
        if not _ANY_THREAD_KEY.isdisjoint(span.attributes)
    ]
    ids = (text(first(run.spans[index].attributes, *THREAD_KEYS)) for _, index in sorted(named))
    return next(filter(None, ids), "") or _resource(run, *THREAD_KEYS)


def _resource(run: Run, *keys: str) -> str:
    return text(first(run.spans[0].resource.attributes, *keys)) if run.spans else ""


class _Turn:
    """What a run shows of its place in a thread."""

    def __init__(self, run: Run) -> None:
        self.run, self._calls = run, ModelCalls(run.steps, run.spans)
        self._models = [step for step in run.steps if step.role == "llm"]
        request = self._calls.exchange(self._models[0]) if self._models else None
        roles = [message.role for message in request.sent] if request and request.has_request else []
        # Whether its model was shown earlier replies. None is unknown.
        self.has_history = "assistant" in roles if roles else None
        # A resumed run has no question of its own, though the last one is still among its messages.
        self.is_resumed = bool(self.has_history) and roles[-1] != "user"
        self.question = None if self.is_resumed or run.input is None else masked("", as_text(run.input))
        self.opening = next((step.name for step in run.steps if _is_action(step)), "")
        self.first_role = next((step.role for step in run.steps if step.role in ("llm", "tool")), "")

    @property
    def path(self) -> Hashable:
        """Its critical steps, and the arguments of the first that are not a matter of wording."""
        actions = [step for step in self.run.steps if _is_action(step)]
        arguments = actions[0].arguments if actions and isinstance(actions[0].arguments, dict) else {}
        chosen = {key: masked(key, value) for key, value in arguments.items() if not is_free_text(key, value)}
        return frozenset(step.name for step in actions), repr(sorted(chosen.items()))

    def follows(self, previous: "_Turn") -> bool:
        """Whether it visibly builds on what came before."""
        if self.has_history is not None:
            return self.has_history
        if (self.first_role, previous.first_role) == ("tool", "llm"):
            return True
        # With content capture off, a history still shows in the size of the first request.
        (asked, _), before = self._tokens(0), previous._tokens(-1)
        return all(before) and asked >= sum(before)

    def _tokens(self, index: int) -> tuple[int, int]:
        return self._calls.tokens(self._models[index]) if self._models else (0, 0)


def _is_action(step: Step) -> bool:
    return step.priority is Priority.CRITICAL and step.origin != "node"


def _conversations_in(threads: list[list[Run]], known_turns: int) -> Iterator[list[Run]]:
    """Split the threads of one case, whose runs are oldest first, into conversations."""
    unsettled = []
    for runs in threads:
        # One execution of one test case holds no repeats.
        if len(runs) == 1 or (_resource(runs[0], EXECUTION_ID) and _resource(runs[0], CASE_ID)):
            yield runs
        else:
            unsettled.append(_by_process(list(map(_Turn, runs))))
    length = known_turns or _scripted_turns([turns for processes in unsettled for turns in processes])
    for processes in unsettled:
        pieces = [piece for turns in processes for piece in _split_repeats(turns)]
        yield from ([turn.run for turn in turns] for turns in _filled_up(pieces, length))


def _scripted_turns(threads: list[list[_Turn]]) -> int:
    """How many turns a conversation has, going by what its runs did, where no question was captured.

    Repeats differ at random, but turns differ by their place. The result is 1 if nothing shows that.
    """
    if not threads or any(turn.question is not None for turns in threads for turn in turns):
        return 1
    paths = [[turn.path for turn in turns] for turns in threads]
    if len(paths) > 1:
        firsts, *later = map(set, zip(*paths, strict=False))
        return len(later) + 1 if any(map(firsts.isdisjoint, later)) else 1
    (own,) = paths
    return _period(own) or (len(own) if len(set(own)) == len(own) < _USUAL_REPEATS else 1)


def _filled_up(pieces: list[list[_Turn]], length: int) -> list[list[_Turn]]:
    """Join pieces that are shorter than a conversation's `length`, unless one visibly starts over."""
    joined = pieces[:1]
    for piece in pieces[1:]:
        last, opener = joined[-1], piece[0]
        is_repeat = opener.question is not None and opener.question == last[0].question
        if len(last) + len(piece) > length or is_repeat or opener.run.start_ns < last[-1].run.end_ns:
            joined.append(piece)
        else:
            last += piece
    return joined


def _by_process(turns: list[_Turn]) -> list[list[_Turn]]:
    """Group the turns by process, unless one process continues another's, as a server's workers do."""
    processes: dict[str, list[_Turn]] = {}
    is_shared = False
    for previous, turn in pairwise([turns[0], *turns]):
        own = processes.setdefault(_resource(turn.run, *_PROCESS_KEYS), [])
        if not own and turn is not previous:
            is_known = None not in (turn.question, turns[0].question)
            is_shared |= turn.question != turns[0].question if is_known else turn.follows(previous)
        own.append(turn)
    return [turns] if is_shared else list(processes.values())


def _split_repeats(turns: list[_Turn]) -> list[list[_Turn]]:
    """Split the turns wherever the conversation starts over."""
    asked = [turn for turn in turns if turn.question is not None]
    # A script that is played again starts over, even where a checkpoint hands it the old history.
    period = _period([turn.question for turn in asked]) if asked and asked[0] is turns[0] else 0
    restarts = set(asked[::period]) if period else set()
    keeps_history = not turns[0].has_history and any(
        turn.has_history and not turn.is_resumed for turn in turns
    )
    ((opening, alike),) = Counter(turn.opening for turn in turns).most_common(1)
    are_alike = bool(opening) and alike >= _SHARE_OF_REPEATS * len(turns)

    def starts_over(turn: _Turn, opener: _Turn, previous: _Turn) -> bool:
        is_known = None not in (turn.question, opener.question)
        # A history that the opener was given as well is an example, or part of the test.
        if turn in restarts or (opener.has_history and is_known and turn.question == opener.question):
            return True
        if turn.follows(previous):
            return False
        if turn.run.start_ns < previous.run.end_ns or (keeps_history and turn.has_history is False):
            return True
        return turn.question == opener.question if is_known else are_alike or turn.opening == opener.opening

    pieces = [[turns[0]]]
    for previous, turn in pairwise(turns):
        if starts_over(turn, pieces[-1][0], previous):
            pieces.append([])
        pieces[-1].append(turn)
    return pieces


def _period(items: Sequence[object]) -> int:
    """The length of the shortest part that, said several times, makes the whole. 0 if there is none."""
    sizes = (size for size in range(1, len(items) // 2 + 1) if not len(items) % size)
    return next((size for size in sizes if items[size:] == items[:-size]), 0)


def joined_runs(runs: Sequence[Run]) -> Conversation:
    """Make a conversation of these runs, in this order."""
    steps = _steps_of(runs)
    inputs, outputs = [run.input_tokens for run in runs], [run.output_tokens for run in runs]
    return Conversation(
        id=runs[0].id,
        trace_id=runs[0].trace_id,
        context=runs[0].context,
        label=runs[0].label,
        revision=runs[0].revision,
        complete=all(run.complete for run in runs),
        failed=any(run.failed for run in runs),
        span_count=sum(run.span_count for run in runs),
        step_count=len(steps),
        start_ns=runs[0].start_ns,
        end_ns=max(run.end_ns for run in runs),
        fingerprint=path_fingerprint(steps),
        tool_fingerprint=tool_fingerprint(steps),
        input_tokens=None if None in inputs else sum(filter(None, inputs)),
        output_tokens=None if None in outputs else sum(filter(None, outputs)),
        service=runs[0].service,
        version=runs[0].version,
        environment=runs[0].environment,
        session=runs[0].session,
        user=runs[0].user,
        models=tuple(dict.fromkeys(name for run in runs for name in run.models)),
        anomalous=any(run.anomalous for run in runs),
        attributes=runs[0].attributes,
        steps=steps,
        spans=tuple(span for run in runs for span in run.spans),
        span_depths=tuple(depth for run in runs for depth in run.span_depths),
        name=runs[0].name,
        error=next((run.error for run in runs if run.failed), ""),
        gaps=tuple(gap for run in runs for gap in run.gaps),
        warnings=tuple(dict.fromkeys(warning for run in runs for warning in run.warnings)),
        orphans=tuple(span_id for run in runs for span_id in run.orphans),
        shed=dict(sum((Counter(run.shed) for run in runs), Counter[str]())),
        tokens_at_least=sum(run.tokens_at_least for run in runs),
        charges=tuple(charge for run in runs for charge in run.charges),
        prices=runs[0].prices,
        is_read_as_version_2=runs[0].is_read_as_version_2,
        runs=tuple(runs),
    )


def _steps_of(runs: Sequence[Run]) -> tuple[Step, ...]:
    """Number the steps of all runs, with a step between runs, so that a call in the wrong turn shows."""
    steps = list(runs[0].steps)
    turn = max((step.turn for step in steps), default=-1) + 1
    for number, run in enumerate(runs[1:], 2):
        at = len(steps)
        steps.append(
            Step(at, turn, at, f"turn {number}", TURN_ROLE, start_ns=run.start_ns, end_ns=run.start_ns)
        )
        steps += [
            replace(
                step,
                seq=at + 1 + step.seq,
                turn=turn + 1 + step.turn,
                mirror=at + 1 + step.mirror,
                parent=None if step.parent is None else at + 1 + step.parent,
            )
            for step in run.steps
        ]
        turn = max(step.turn for step in steps[at:]) + 1
    return with_resumed(tuple(steps))
