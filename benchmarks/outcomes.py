"""python -m benchmarks.outcomes FOLDER: how often the gate is red for real runs whose outcome is known.

Each `.jsonl.gz` file in the folder has one case a line. `docs/figures.md` describes them.
"""

import argparse
import gzip
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir
from itertools import count, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from click.testing import CliRunner

from benchmarks.trials.data import STATE_CHANGING
from dprov_analyzer.cli import dprov
from dprov_analyzer.otlp.encode import encode_json
from dprov_analyzer.otlp.span import STATUS_ERROR, Span

Case = dict[str, Any]

LABELS = ("broken", "same", "unchanged")
MODES = {"--only outcomes": ["--only", "outcomes"], "default": []}
_SUITE_SIZE = 20
_RUNS = {"goldens": 5, "candidates": 8}
_START_NS = 1_790_000_000 * 10**9
_TICK_NS = 10**7
_SETTINGS = "".join(
    f'[steps."{tools}"]\nstate_changing = true\nignore_arguments = ["summary"]\n' for tools in STATE_CHANGING
)


def load_cases(path: Path) -> list[Case]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def spans_of(run: dict[str, Any], case_id: str) -> Iterator[Span]:
    """Yield an agent's span, and under it a model call ahead of each turn's tools and after the last."""
    trace_id, span_ids = os.urandom(16).hex(), (f"{number:016x}" for number in count(1))
    root_id = next(span_ids)

    def span(name: str, ticks: range, attributes: dict[str, str], **fields: Any) -> Span:
        times = {"start_ns": _START_NS + ticks.start * _TICK_NS, "end_ns": _START_NS + ticks.stop * _TICK_NS}
        ids = {"trace_id": trace_id, "span_id": next(span_ids), "parent_id": root_id}
        attributes["gen_ai.operation.name"] = name.partition(" ")[0]
        return Span(name=name, attributes=attributes, **(ids | times | fields))

    def said(role: str, text: str) -> str:
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    turns = [*run["turns"], []]
    for tick, calls in zip(count(1, 4), turns):
        yield span("chat", range(tick, tick + 1), {"gen_ai.request.model": run["model"]})
        for call in calls:
            content = {
                "gen_ai.tool.name": call["tool"],
                "gen_ai.tool.call.arguments": json.dumps(call["args"]),
                "gen_ai.tool.call.result": call["result"],
            }
            status = {"status": STATUS_ERROR} if call["error"] else {}
            yield span(f"execute_tool {call['tool']}", range(tick + 2, tick + 3), content, **status)
    content = {
        "dprov.context.id": case_id,
        "gen_ai.agent.name": "agent",
        "gen_ai.input.messages": said("user", run["input"]),
        "gen_ai.output.messages": said("assistant", run["answer"]),
    }
    yield span("invoke_agent agent", range(4 * len(turns) + 1), content, span_id=root_id, parent_id="")


def failing_findings(suite: Sequence[Case]) -> dict[str, list[dict[str, Any]]]:
    """Gate one suite against its baseline files in each mode. A side with too few runs repeats them."""
    with TemporaryDirectory() as folder, chdir(folder):
        Path("dprov.toml").write_text(_SETTINGS)
        for side, size in _RUNS.items():
            runs = ((run, case["id"]) for case in suite for run in islice(cycle(case[side]), size))
            Path(f"{side}.json").write_bytes(encode_json([span for run in runs for span in spans_of(*run)]))
        _run("baseline", "goldens.json", "--out", "baselines")
        gate = ("gate", "--golden", "baselines", "--candidate", "candidates.json", "--json")
        reports = {mode: json.loads(_run(*gate, *options)) for mode, options in MODES.items()}
    return {mode: [row for row in report["findings"] if row["fails"]] for mode, report in reports.items()}


def _run(*arguments: str) -> str:
    result = CliRunner().invoke(dprov, arguments, catch_exceptions=False)
    if result.exit_code == 2:
        raise SystemExit(result.output)
    return result.stdout


def count_red(cases: Sequence[Case]) -> Counter[tuple[str, str]]:
    """Count the red cases by mode and label."""
    labels = {case["id"]: case["label"] for case in cases}
    red: Counter[tuple[str, str]] = Counter()
    for start in range(0, len(cases), _SUITE_SIZE):
        for mode, findings in failing_findings(cases[start : start + _SUITE_SIZE]).items():
            failed = {finding["context"] for finding in findings} & labels.keys()
            red.update((mode, labels[case_id]) for case_id in failed)
    return red


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    files = {
        path.name.partition(".")[0]: load_cases(path)
        for path in sorted(parser.parse_args().folder.glob("*.jsonl.gz"))
    }
    if not files:
        parser.error("the folder has no .jsonl.gz file")
    red = {name: count_red(cases) for name, cases in files.items()}
    red["all"], files["all"] = (
        sum(red.values(), Counter()),
        [case for cases in files.values() for case in cases],
    )
    for mode in MODES:
        print(f"\n| Red, {mode} | {' | '.join(LABELS)} |\n|---|---|---|---|")
        for name, cases in files.items():
            sizes = Counter(case["label"] for case in cases)
            cells = (
                f"{red[name][mode, label]} of {sizes[label]}" if sizes[label] else "" for label in LABELS
            )
            print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
