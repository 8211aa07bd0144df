"""Tables of runs and of paths for a terminal."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Final

from dprov_analyzer import figures
from dprov_analyzer.report.console import paragraphs, table
from dprov_analyzer.report.text import counted, printable, short_line
from dprov_analyzer.runs.model import RunSummary

if TYPE_CHECKING:
    from dprov_analyzer.store.paths import ContextPaths, RunPath

_GENERATED_ID = re.compile(r"[0-9a-f-]{32,}")
_SHORT_ID: Final = 12
_SHORT_FINGERPRINT: Final = 8
_NAME_WIDTH: Final = 40
_STEPS_SHOWN: Final = 24
_NUMERIC: Final = ("STEPS", "TOKENS", "COST", "TIME")
# Shown only where some run has one.
_OPTIONAL: Final = ("VERSION", "COST")


def runs_table(runs: Sequence[RunSummary]) -> str:
    ids = _short_ids(run.id for run in runs)
    columns = {
        "RUN": [ids[run.id] for run in runs],
        "STARTED (UTC)": [_moment(run.start_ns) for run in runs],
        "CONTEXT": [_name(run.context) for run in runs],
        "LABEL": [_name(run.label) for run in runs],
        "VERSION": [_name(run.version) for run in runs],
        "STEPS": [f"{run.step_count:,}" for run in runs],
        "TOKENS": ["-" if run.tokens is None else f"{run.tokens:,}" for run in runs],
        "COST": ["-" if run.cost is None else figures.dollars(run.cost) for run in runs],
        "TIME": [figures.duration(run.duration_seconds) for run in runs],
        "PATH": [run.fingerprint[:_SHORT_FINGERPRINT] for run in runs],
        "STATUS": [_status(run) for run in runs],
    }
    header = [name for name, cells in columns.items() if name not in _OPTIONAL or set(cells) - {"-"}]
    rows = zip(*(columns[name] for name in header), strict=True)
    return "\n".join(table([header, *rows], [index for index, name in enumerate(header) if name in _NUMERIC]))


def paths_text(contexts: Sequence["ContextPaths"]) -> str:
    return paragraphs(*map(_context_lines, contexts))


def _context_lines(context: "ContextPaths") -> list[str]:
    from dprov_analyzer.store.paths import step_titles

    # The name and the engine are shortened separately, so that a long name does not hide its engine.
    steps = [
        [(_name(name), engine and _name(engine)) for name, engine in path.step_keys] for path in context.paths
    ]
    titles = step_titles(key for keys in steps for key in keys)
    ids = _short_ids(path.run_id for path in context.paths)
    rows = [
        (
            f"{path.count:,}",
            figures.percent(path.share),
            path.fingerprint[:_SHORT_FINGERPRINT],
            _moment(path.first_seen_ns),
            _moment(path.last_seen_ns),
            ids[path.run_id],
        )
        for path in context.paths
    ]
    header = ("RUNS", "SHARE", "PATH", "FIRST SEEN (UTC)", "LAST SEEN (UTC)", "NEWEST RUN")
    head, *body = table([header, *rows], numeric=(0, 1))
    totals = f"{counted(context.run_count, 'run')}, {counted(context.path_count, 'path')}"
    lines = [f"{printable(context.context) or '(no context)'}: {totals}", f"  {head}"]
    for line, path, keys in zip(body, context.paths, steps, strict=True):
        lines += (f"  {line}", " " * (head.index("PATH") + 2) + _steps(path, [titles[key] for key in keys]))
    if rest := context.path_count - len(context.paths):
        lines.append(f"  ... and {rest:,} more; --limit shows them")
    return lines


def _steps(path: "RunPath", titles: Sequence[str]) -> str:
    words = []
    for title, repeats in groupby(titles):
        count = sum(1 for _ in repeats)
        words.append(title if count == 1 else f"{title} x{count:,}")
    if len(words) > _STEPS_SHOWN:
        words[_STEPS_SHOWN:] = [f"... ({counted(len(path.steps), 'step')})"]
    text = " > ".join(words) or "(no structural or critical step)"
    return f"{text}  [{path.incomplete:,} incomplete]" if path.incomplete else text


def _short_ids(ids: Iterable[str]) -> dict[str, str]:
    """Cut generated ids to a prefix that still tells them apart. Leave users' own ids whole."""
    shown = {run_id: printable(run_id) for run_id in ids}
    generated = [run_id for run_id in shown if _GENERATED_ID.fullmatch(run_id)]
    length = _SHORT_ID
    while len({run_id[:length] for run_id in generated}) < len(generated):
        length *= 2
    return shown | {run_id: run_id[:length] for run_id in generated}


def _name(name: str) -> str:
    return short_line(name, _NAME_WIDTH) or "-"


def _moment(time_ns: int) -> str:
    return figures.moment(time_ns, zone="") if time_ns > 0 else "-"


def _status(run: RunSummary) -> str:
    troubles = {"failed": run.failed, "incomplete": not run.complete, "anomalous": run.anomalous}
    return ", ".join(word for word, holds in troubles.items() if holds) or "ok"
