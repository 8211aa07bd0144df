"""Good runs from production as test cases, with those runs as their goldens."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from dprov_analyzer.cases.limits import cell_text
from dprov_analyzer.cases.new_case import CaseMaker
from dprov_analyzer.errors import DprovError
from dprov_analyzer.gate.baseline_files import read_folder
from dprov_analyzer.gate.baseline_writing import plan_baselines
from dprov_analyzer.runs.model import Run
from dprov_analyzer.settings import Settings

_MAX_GOLDENS = 20


def good_runs_by_input(runs: Sequence[Run], maker: CaseMaker, limit: int) -> list[list[Run]]:
    """For each of the `limit` commonest inputs, its newest runs in which nothing went wrong."""
    by_input: dict[str, list[Run]] = {}
    for run in reversed(runs):
        if run.complete and run.input is not None and not _went_wrong(run, maker):
            by_input.setdefault(cell_text(run.input), []).append(run)
    # A later turn depends on the earlier ones, which its input does not hold.
    openers = (
        [run for run in alike[:_MAX_GOLDENS] if not maker.earlier_turns(run)]
        for alike in sorted(by_input.values(), key=len, reverse=True)
    )
    return list(islice(filter(None, openers), limit))


def _went_wrong(run: Run, maker: CaseMaker) -> bool:
    return bool(run.answer_flaw) or maker.is_bad(run) or maker.got_an_error(run)


def write_baselines(
    goldens: Mapping[str, Sequence[Run]], folder: Path, settings: Settings, warn: Callable[[str], None]
) -> dict[str, int]:
    """Write a baseline for each case that has none, and return how many goldens each of those has."""
    existing = read_folder(folder) if folder.is_dir() else {}
    written = {}
    for name, runs in goldens.items():
        if name in existing:
            continue
        try:
            plan_baselines([replace(run, context=name) for run in runs], folder, settings).write()
        except DprovError as error:
            warn(f"{name}: {error}")
        else:
            written[name] = len(runs)
    return written
