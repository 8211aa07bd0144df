"""Read the trace files that `dprov ui` is asked to show."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from dprov_analyzer.errors import RefError
from dprov_analyzer.otlp.files import read_batches, trace_files
from dprov_analyzer.otlp.span import Span, with_names
from dprov_analyzer.runs.build import runs_of_trace
from dprov_otel.vocabulary import LABEL


@dataclass
class FileTraces:
    traces: list[list[Span]] = field(default_factory=list)
    # By trace id, the file that holds that run and no other, and so can name it in a command.
    sole_files: dict[str, Path] = field(default_factory=dict)
    # By trace id, the name of the first file that has it, unless that is its label.
    file_names: dict[str, str] = field(default_factory=dict)


def traces_in(paths: Sequence[Path], warn: Callable[[str], None]) -> FileTraces:
    """Read the traces in files and folders. One with no label is labelled with its first path.

    A trace may be spread over files. But where two of the paths hold the same span, as a golden and an
    edited copy of it do, they are two versions, and the second gets a trace id of its own.
    """
    traces: dict[str, list[Span]] = {}
    holders: defaultdict[str, list[Path]] = defaultdict(list)
    labels: dict[str, str] = {}
    for path, label in _short_names(paths).items():
        for trace_id, spans_by_file in _read(path, warn).items():
            spans = [span for part in spans_by_file.values() for span in part]
            if not {span.span_id for span in traces.get(trace_id, ())}.isdisjoint(
                span.span_id for span in spans
            ):
                new_id = sha256(f"{trace_id} {label}".encode()).hexdigest()[:32]
                warn(f"{path} holds the trace {trace_id} too; there it is shown as {new_id}")
                trace_id, spans = new_id, [_moved(span, new_id) for span in spans]
            traces.setdefault(trace_id, []).extend(spans)
            holders[trace_id] += spans_by_file
            labels.setdefault(trace_id, label)
    loaded = FileTraces()
    names = _short_names([files[0] for files in holders.values()])
    runs_in: Counter[Path] = Counter()
    for trace_id, spans in traces.items():
        runs, (first, *others) = runs_of_trace(spans), holders[trace_id]
        has_label = any(run.label for run in runs)
        loaded.traces.append(spans if has_label else with_names(spans, {LABEL: labels[trace_id]}))
        runs_in.update(dict.fromkeys(holders[trace_id], len(runs)))
        if runs and not others:
            loaded.sole_files[trace_id] = first
        if len(names) > 1 and (has_label or first not in paths):
            loaded.file_names[trace_id] = names[first]
    loaded.sole_files = {trace_id: path for trace_id, path in loaded.sole_files.items() if runs_in[path] == 1}
    return loaded


def _short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Name each path by as much of its end as tells it from the others."""
    parts = {path: Path(os.path.abspath(path)).parts for path in paths}
    size = 1
    while len({whole[-size:] for whole in parts.values()}) < len(set(parts.values())):
        size += 1
    # A file's name need not be valid Unicode, and a label has to be.
    return {
        path: os.fsencode("/".join(whole[-size:])).decode(errors="replace") for path, whole in parts.items()
    }


def _read(path: Path, warn: Callable[[str], None]) -> dict[str, dict[Path, list[Span]]]:
    """Read the spans of a file or folder, by trace id and then by file."""
    if path.suffix.lower() == ".toml":
        raise RefError(f"{path} is a baseline, and this needs runs")
    traces: defaultdict[str, dict[Path, list[Span]]] = defaultdict(dict)
    for file in trace_files(path) if path.is_dir() else [path]:
        for batch in read_batches(file):
            for problem in batch.problems:
                warn(f"{file}: left out {problem}")
            for span in batch.spans:
                traces[span.trace_id].setdefault(file, []).append(span)
    return traces


def _moved(span: Span, trace_id: str) -> Span:
    links = (
        replace(link, trace_id=trace_id) if link.trace_id == span.trace_id else link for link in span.links
    )
    return replace(span, trace_id=trace_id, links=tuple(links))
