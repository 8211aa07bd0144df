"""What a call to the playback proxy costs, and whether that grows with the recordings."""

import json
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.clocks import Cost, in_turns, timed
from benchmarks.figures import Figure, Ratio, duration, ratio
from benchmarks.setting import Setting
from dprov_analyzer.recording.calls import Call, Reply, Request, Take
from dprov_analyzer.recording.files import write_recording
from dprov_analyzer.recording.traffic import Traffic
from dprov_analyzer.settings import RecordingSettings

_TURNS = 10
_CASES_PLAYED = 20
_SENTENCE = "Look up the order, and then answer in a friendly way. "


def per_call(setting: Setting) -> Iterator[Figure]:
    sizes = [setting.sized(100), setting.sized(1_000)]
    traffics: list[Traffic] = []
    for index, cases in enumerate(sizes):
        folder = setting.folder / str(index)
        _record(folder, cases)
        load = timed(lambda folder=folder: traffics.append(Traffic({}, RecordingSettings(), playback=folder)))
        yield duration(f"reading {cases * _TURNS:,} recorded calls", load)
    costs = in_turns(5, *(partial(_played, *case) for case in zip(traffics, sizes, strict=True)))
    for cases, cost in zip(sizes, costs, strict=True):
        yield duration(f"a call, of {cases * _TURNS:,} recorded", cost)
    yield Ratio("milliseconds a call", costs[1].cpu * 1e3, at_most=5, wall=costs[1].wall * 1e3)
    yield ratio("ten times the recordings", costs[1], costs[0], at_most=1.25)


def _bodies(case: int) -> Iterator[dict[str, object]]:
    messages = [{"role": "system", "content": _SENTENCE * 40}]
    for turn in range(_TURNS):
        messages = [*messages, {"role": "user", "content": f"Case {case}, turn {turn}. {_SENTENCE * 5}"}]
        yield {"model": "mock", "messages": messages}
        messages = [*messages, {"role": "assistant", "content": _SENTENCE * 5}]


def _record(folder: Path, cases: int) -> None:
    reply = Reply(200, "application/json", json={"choices": [{"message": {"content": _SENTENCE * 5}}]})
    for case in range(cases):
        calls = [Call(Request("openai POST /chat/completions", body), reply) for body in _bodies(case)]
        write_recording(folder, f"case-{case}", [Take(calls)])


def _played(traffic: Traffic, cases: int) -> Cost:
    chosen = range(0, cases, max(1, cases // _CASES_PLAYED))
    bodies = [json.dumps(body).encode() for case in chosen for body in _bodies(case)]
    with traffic.execution(None) as (_, variables):
        url = urlsplit(variables["OPENAI_BASE_URL"])
        with closing(HTTPConnection(url.netloc)) as connection:

            def play() -> None:
                for body in bodies:
                    connection.request("POST", f"{url.path}/chat/completions", body)
                    response = connection.getresponse()
                    assert response.read() and response.status == 200

            return timed(play) / len(bodies)
