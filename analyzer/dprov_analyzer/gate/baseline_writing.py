"""Write baseline files from runs, or bring them up to date."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from dprov_analyzer.baseline.file.text import text_of
from dprov_analyzer.baseline.file.writing import tables_of
from dprov_analyzer.baseline.learn import learn
from dprov_analyzer.baseline.model import VERSION, Baseline
from dprov_analyzer.errors import RefError, SettingsError
from dprov_analyzer.features.measures import Usage, with_cost
from dprov_analyzer.gate.baseline_files import file_name, parse_baseline, read_folder
from dprov_analyzer.gate.goldens import unfit, unrelated_goldens
from dprov_analyzer.gate.invocations import invocation_of
from dprov_analyzer.output import write_whole
from dprov_analyzer.rules.rows import unmet_check
from dprov_analyzer.runs.conversations import conversations
from dprov_analyzer.runs.model import Run
from dprov_analyzer.runs.playback import fresh
from dprov_analyzer.settings import MAX_FILE_BYTES, Settings, read_text

_DEFAULTS = Settings()
_ENOUGH_GOLDENS = 3
# Durations below this are all the same, and so are tokens and costs within this share of those in the file.
LEAST_SECONDS = 0.2
_SAME_AMOUNT = 0.1


@dataclass(frozen=True)
class Update:
    """One case's file. `before` is empty for a new one."""

    context: str
    path: Path
    goldens: int
    before: str
    after: str

    @property
    def status(self) -> str:
        if self.before.replace("\r\n", "\n") == self.after:
            return "unchanged"
        return "updated" if self.before else "created"


@dataclass(frozen=True)
class Updates:
    updates: tuple[Update, ...]
    # Baselines in the folder for which there was no run.
    untouched: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()

    def write(self) -> None:
        for update in self.updates:
            if update.status != "unchanged":
                write_whole(update.path, update.after)


def baseline_text(goldens: Sequence[Run], settings: Settings = _DEFAULTS) -> str:
    """Write a new baseline file's text, for these runs of one case."""
    baseline = learn(goldens[0].context, _live(conversations(goldens)), settings.policy)
    return _text(baseline, settings, None, "")


def plan_baselines(
    runs: Sequence[Run],
    folder: Path,
    settings: Settings = _DEFAULTS,
    *,
    allow_incomplete: bool = False,
    force: bool = False,
    is_one_case: bool = False,
    existing: Mapping[str, Baseline] | None = None,
) -> Updates:
    """Work out what writing would change. Anything is refused here, before a file is touched.

    `is_one_case` accepts goldens that share no critical step, and fewer goldens than a file has. So does
    `force`, which also writes timings anew. `existing` holds the folder's baselines, if they are read.
    """
    if not runs:
        raise RefError("There is no run to make a baseline of.")
    by_context: dict[str, list[Run]] = {}
    runs = conversations(runs)
    live = _live(runs)
    for run in live:
        if reason := unfit(run, "golden", allow_incomplete):
            raise RefError(f"No baseline was written: {reason}.")
        by_context.setdefault(run.context, []).append(run)
    learned = [learn(context, by_context[context], settings.policy) for context in sorted(by_context)]
    warnings = [] if force or is_one_case else unrelated_goldens(learned, settings.policy)
    if len(live) < len(runs):
        warnings.append(f"{len(runs) - len(live):,} of the runs were played back, and were left out.")
    for context, goldens in by_context.items():
        if unmet := unmet_check(goldens, settings.policy, allow_incomplete=allow_incomplete):
            warnings.append(f"A golden of {context} does not meet a check in its row: {unmet}.")
    existing = dict(read_folder(folder) if existing is None else existing)
    taken = {Path(old.source).name.lower(): old for old in existing.values()}
    updates = []
    for baseline in learned:
        old = existing.pop(baseline.context, None)
        path = Path(old.source) if old else folder / file_name(baseline.context)
        before = read_text(path) if old else ""
        if not old and path.name in taken:
            raise SettingsError(f"{path} is the baseline of {taken[path.name].context}. Rename it.")
        had, has = len(old.goldens) if old else 0, len(baseline.goldens)
        if has < had and not (force or is_one_case) and invocation_of(baseline.runs[0]):
            raise RefError(
                f"No baseline was written: {path} was learned from {had:,} goldens, and there "
                f"are only {has:,} now, so it would forget how the agent varies. "
                "Record more with --repeat, or pass --force."
            )
        after = _text(baseline, settings, old, before, force=force)
        if len(after.encode()) > MAX_FILE_BYTES:
            raise RefError(
                f"The baseline of {baseline.context} would be over {MAX_FILE_BYTES // 2**20} MiB. "
                "Use fewer goldens, or gate on the runs themselves."
            )
        parse_baseline(after, str(path))
        if has < min(had, _ENOUGH_GOLDENS):
            warnings.append(
                f"{path} was learned from {had:,} goldens, and now from "
                f"{has}, so it allows less of the agent's noise."
            )
        updates.append(Update(baseline.context, path, has, before, after))
    return Updates(tuple(updates), tuple(Path(old.source) for old in existing.values()), tuple(warnings))


def _live(runs: Sequence[Run]) -> list[Run]:
    if not (live := fresh(runs)):
        raise RefError("No baseline was written: these runs were played back, and only live runs count.")
    return live


def _text(
    baseline: Baseline, settings: Settings, old: Baseline | None, before: str, *, force: bool = False
) -> str:
    """Write the file's text. Timings, token counts and an answer's wording alone do not change a file."""
    policy = replace(settings.policy, only_state_changing=False)
    has_budget = settings.budgets.duration is not None
    usage = _rounded(with_cost(baseline.usage, baseline.runs), has_budget=has_budget)
    edits, strict = (old.edits, old.strict) if old else ({}, False)
    baseline = structs.replace(baseline, usage=usage, edits=edits, strict=strict)
    tables = tables_of(baseline, policy, with_text=settings.baseline_text)
    if old and old.version == VERSION and not force and _is_about_the_same(usage, old.usage, settings):
        kept = tomllib.loads(before)
        as_before = {key: kept.get(key) for key in ("usage", "answer") if key in tables and key in kept}
        if text_of(tables | as_before, before) == (text := before.replace("\r\n", "\n")):
            return text
    return text_of(tables, before)


def _rounded(usage: Usage, *, has_budget: bool) -> Usage:
    """Round the usage, so that recording again does not change the file.

    An exact duration is kept only for a budget.
    """
    seconds, most = (
        float(f"{value:.3g}") if has_budget else None for value in (usage.seconds, usage.most_seconds)
    )
    return structs.replace(
        usage,
        tokens=usage.tokens and round(usage.tokens),
        seconds=seconds,
        most_seconds=most,
        usual_seconds=None if has_budget else max(LEAST_SECONDS, float(f"{usage.seconds:.2g}")),
        error_rate=usage.error_rate and round(usage.error_rate, 4),
    )


def _is_about_the_same(usage: Usage, old: Usage, settings: Settings) -> bool:
    """Whether the old figures will do. Time counts only where it has a budget, and has risen past that."""
    budgets = settings.budgets
    if (usage.seconds is None) != (old.seconds is None) or usage.spending.keys() != old.spending.keys():
        return False
    costs = (sum(spent.cost or 0 for spent in side.spending.values()) for side in (usage, old))
    for (now, before), budget in (((usage.tokens, old.tokens), budgets.tokens), (costs, budgets.cost)):
        if abs((now or 0) - (before or 0)) > (before or 0) * min(_SAME_AMOUNT, (budget or 1) / 2):
            return False
    is_slower = (usage.seconds or 0) > (old.seconds or 0) * (1 + (budgets.duration or 0))
    return not is_slower and usage.error_rate == old.error_rate
