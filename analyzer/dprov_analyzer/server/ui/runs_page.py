"""The list of runs, with the query language as its search box."""

from functools import partial

from starlette.responses import PlainTextResponse, Response

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import to_text
from dprov_analyzer.query.hints import hints_on_no_match
from dprov_analyzer.query.nodes import Compare
from dprov_analyzer.server.ui.charts import cost_reading
from dprov_analyzer.server.ui.request import PageRequest
from dprov_analyzer.server.ui.search import box_text, narrowed, search, suggestions
from dprov_analyzer.store.listing import Order

_RUNS_PER_PAGE = 50
_FLAGS = ("failed", "anomalous")
# By the value of `sort`: the order, whether it ascends, and its name on the page.
_SORTS: dict[str, tuple[Order, bool, str]] = {
    "": ("started", False, "newest"),
    "oldest": ("started", True, "oldest"),
    "slowest": ("duration", False, "slowest"),
    "quickest": ("duration", True, "quickest"),
    "most-tokens": ("tokens", False, "most tokens"),
    "fewest-tokens": ("tokens", True, "fewest tokens"),
    "dearest": ("cost", False, "dearest"),
    "cheapest": ("cost", True, "cheapest"),
}
_EXAMPLES = (
    "has search and not has verify",
    "count(search) > 3",
    "verify before decide",
    "failed verify",
    'context = "refunds" and tokens > 20000',
    "anomalous and started > 1d ago",
    'mentions = "late parcel" and cost > 0.5',
)


def page(request: PageRequest) -> Response:
    store, text, sort = request.store, request.text("q").strip(), request.choice("sort", _SORTS)
    golden = request.site.summary(request.text("golden")) if request.text("golden") else None
    render = partial(request.render, "runs.html", query=text, golden=golden, sort=sort, examples=_EXAMPLES)
    try:
        matches = search(store, text)
    except QueryError as error:
        return render(problem=error)
    query, totals = matches.query, matches.totals
    if not totals.runs and not (text and store.count_runs()):
        return _welcome(request)
    paging, (order, ascending, _) = request.paging(_RUNS_PER_PAGE, totals.runs), _SORTS[sort]
    runs = store.list_runs(
        query, limit=paging.stop - paging.start, offset=paging.start, order=order, ascending=ascending
    )
    return render(
        problem=None,
        runs=runs,
        excerpts=store.get_excerpts([run.id for run in runs]),
        anomalies=request.site.anomalies(runs),
        names=[name for name in ("user", "label", "version") if any(getattr(run, name) for run in runs)],
        paging=paging,
        sorts=_SORTS,
        hints=matches.hints + ([] if totals.runs else hints_on_no_match(query)),
        suggestions=suggestions(store, text, matches),
        found_by=matches.by,
        totals=totals,
        cost=cost_reading(totals),
        selection=box_text(query),
        flagged={flag: to_text(narrowed(query, Compare(flag, "=", True))) for flag in _FLAGS},
    )


def _welcome(request: PageRequest) -> Response:
    return request.render(
        "welcome.html",
        receiving=request.site.receiving,
        token_variable=request.http.app.state.sender_variable,
        span_count=request.store.stats().spans,
    )


def store_version(request: PageRequest) -> Response:
    """Answer with the store's version, which an open list polls to learn that it is out of date."""
    return PlainTextResponse(str(request.version))
