"""The paths that a context's runs take, how often, and how that differs between two labels."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from string import ascii_uppercase
from typing import Any

from msgspec import Struct
from starlette.responses import Response

from dprov_analyzer.errors import RefError
from dprov_analyzer.figures import shorten
from dprov_analyzer.query import StepPattern, TraceQueryDSL
from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.server.ui import path_shares
from dprov_analyzer.server.ui.path_map import path_map
from dprov_analyzer.server.ui.path_shares import PathSteps, RunGroup, Share, SharedPath
from dprov_analyzer.server.ui.request import PageRequest
from dprov_analyzer.server.ui.site import no_run_with
from dprov_analyzer.store.paths import StepKey, path_steps, step_titles
from dprov_analyzer.store.protocol import RunReader

_CONTEXTS_PER_PAGE = 100
_PATHS_PER_PAGE = 20
# Learning a path's steps takes reading one of its runs.
_PATHS_READ = 1000
_STEPS_LISTED = 200


class Line(Struct, frozen=True):
    letter: str
    path: SharedPath
    steps: list[str]
    query: str
    # The golden and the candidate to compare, and the letter of the other path if they differ in that.
    pair: tuple[RunSummary, RunSummary]
    other: str


def page(request: PageRequest) -> Response:
    store, parameters = request.store, request.parameters
    if "context" not in parameters:
        return _contexts(request)
    context = parameters["context"]
    query = TraceQueryDSL().filter_context_id(context)
    whole = RunGroup(None, query, store.list_runs(query))
    if not whole.runs:
        raise no_run_with("context", context)
    labels = path_shares.labels_by_time(whole.runs)
    pair = [parameters["before"], parameters["after"]] if {"before", "after"} <= parameters.keys() else []
    for label in pair:
        if label not in labels:
            raise RefError(f"No run of this context has the label “{shorten(label, 80)}”")
    groups = path_shares.label_groups(store, whole, pair) or [whole]
    paths = path_shares.ranked_paths(groups)
    paging = request.paging(_PATHS_PER_PAGE, len(paths))
    shown = paging.of(paths)
    read = {path.fingerprint: path for path in (*paths[: _PATHS_READ if pair else 0], *shown)}
    steps = path_steps(store, [path.all_runs for path in read.values()])
    titles = step_titles(key for keys in steps.values() for key in keys)
    lines = _lines(shown, paths, groups, steps, titles)
    named = [label for label in labels if label]
    return request.render(
        "paths.html",
        context=context,
        labels=labels,
        pair=pair,
        proposed=pair or (named if len(named) > 1 else labels)[-2:],
        groups=groups,
        run_count=sum(len(path.all_runs) for path in paths),
        fates=Counter(path.fate for path in paths),
        paging=paging,
        lines=lines,
        map=path_map([line.steps for line in lines]),
        **_step_table(store, paths, groups, steps, titles),
    )


def _contexts(request: PageRequest) -> Response:
    counts = sorted(request.store.run_counts("context").items(), key=lambda item: (-item[1], item[0]))
    paging = request.paging(_CONTEXTS_PER_PAGE, len(counts))
    return request.render("contexts.html", contexts=paging.of(counts), paging=paging)


def _lines(
    shown: Sequence[SharedPath],
    paths: list[SharedPath],
    groups: list[RunGroup],
    steps: PathSteps,
    titles: dict[StepKey, str],
) -> list[Line]:
    query = reduce(TraceQueryDSL.or_, (group.query for group in groups))
    places = {path.fingerprint: place for place, path in enumerate(paths)}
    lines = []
    for path in shown:
        other = path_shares.counterpart(path, paths, steps) if len(groups) > 1 else paths[0]
        earlier, later = (path, other) if path.change < 0 else (other, path)
        lines.append(
            Line(
                _letter(places[path.fingerprint]),
                path,
                [titles[key] for key in steps.get(path.fingerprint, ())],
                str(query.filter_fingerprint(path.fingerprint)),
                (earlier.example(0), later.example(-1)),
                "" if other is path else _letter(places[other.fingerprint]),
            )
        )
    return lines


def _letter(place: int) -> str:
    """Name a path A to Z, then AA, as a spreadsheet names its columns."""
    rounds, rest = divmod(place, len(ascii_uppercase))
    return (_letter(rounds - 1) if rounds else "") + ascii_uppercase[rest]


def _step_table(
    store: RunReader,
    paths: list[SharedPath],
    groups: list[RunGroup],
    steps: PathSteps,
    titles: dict[StepKey, str],
) -> dict[str, Any]:
    """Count the runs that take each step that not all of them take. The largest change comes first."""
    if len(groups) < 2:
        return {"steps": []}
    counts = path_shares.step_counts(paths, steps)
    rows = {
        key: [Share(count[key], group.size) for count, group in zip(counts, groups, strict=True)]
        for key in titles
    }

    def by_change(key: StepKey) -> float:
        return -abs(rows[key][1].value - rows[key][0].value)

    listed = sorted(rows, key=by_change)[:_STEPS_LISTED]
    unread = sum(path.fingerprint not in steps for path in paths)
    # The store counts the runs of the paths that were not read as well.
    for name, engine in listed if unread else ():
        step = StepPattern(name, engine=engine)
        rows[name, engine] = [
            Share(store.count_runs(group.query.requiring_step(step)), group.size) for group in groups
        ]
    varying = [
        key for key in sorted(listed, key=by_change) if any(share.count < share.of for share in rows[key])
    ]
    return {
        "steps": [(titles[key], rows[key]) for key in varying],
        "steps_left_out": len(rows) - len(listed),
        "paths_unread": unread,
    }
