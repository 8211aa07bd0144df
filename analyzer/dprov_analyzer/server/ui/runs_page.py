"""The list of runs, with the query language as its search box."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from dprov_analyzer.errors import InputError, QueryError
from dprov_analyzer.figures import shorten
from dprov_analyzer.query import to_text
from dprov_analyzer.query.hints import hints_on_no_match
from dprov_analyzer.query.nodes import Compare
from dprov_analyzer.server.ui.charts import cost_reading
from dprov_analyzer.server.ui.search import box_text, narrowed, problem_of, search, suggestions
from dprov_analyzer.server.ui.site import Page, Paging, Site, number
from dprov_analyzer.store.listing import Order

_RUNS_PER_PAGE = 50
_FLAGS = ("failed", "anomalous")
# By the value of `sort`: the order, whether it ascends, and its name on the page.
_SORTS: dict[str, tuple[Order, bool, str]] = {
    "": ("started", False, "newest first"),
    "oldest": ("started", True, "oldest first"),
    "slowest": ("duration", False, "slowest first"),
    "quickest": ("duration", True, "quickest first"),
    "most-tokens": ("tokens", False, "most tokens first"),
    "fewest-tokens": ("tokens", True, "fewest tokens first"),
    "dearest": ("cost", False, "dearest first"),
    "cheapest": ("cost", True, "cheapest first"),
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


def runs_page(site: Site, request: Request) -> Page:
    parameters, store = request.query_params, site.store
    text, golden_id, sort = (
        parameters.get("q", "").strip(),
        parameters.get("golden"),
        parameters.get("sort", ""),
    )
    if sort not in _SORTS:
        raise InputError(f"“sort” takes {', '.join(filter(None, _SORTS))}, not “{shorten(sort, 40)}”")
    golden = site.summary(golden_id) if golden_id else None
    values = {"query": text, "golden": golden, "sort": sort, "examples": _EXAMPLES}
    try:
        matches = search(store, text)
    except QueryError as error:
        return Page("runs.html", {**values, "problem": problem_of(error)})
    query, totals = matches.query, matches.totals
    if not totals.runs and not (text and store.count_runs()):
        return _welcome(site, request)
    paging = Paging.nearest(number(request, "page"), _RUNS_PER_PAGE, totals.runs)
    order, ascending, order_text = _SORTS[sort]
    size = paging.stop - paging.start
    runs = store.list_runs(query, limit=size, offset=paging.start, order=order, ascending=ascending)
    listed = {
        "runs": runs,
        "excerpts": store.get_excerpts([run.id for run in runs]),
        "anomalies": site.anomalies(runs),
        "files": site.shell.launch.file_names,
        "names": [name for name in ("user", "label", "version") if any(getattr(run, name) for run in runs)],
        "paging": paging,
        "order": order,
        "ascending": ascending,
        "order_text": order_text,
        "sorts": _SORTS,
        "hints": matches.hints + ([] if totals.runs else hints_on_no_match(query)),
        "suggestions": suggestions(store, text, matches),
        "found_by": matches.by,
        "totals": totals,
        "cost": cost_reading(totals),
        "selection": box_text(query),
        "user_query": lambda user: to_text(Compare("user", "=", user)),
        "flagged": {flag: to_text(narrowed(query, Compare(flag, "=", True))) for flag in _FLAGS},
    }
    return Page("runs.html", {**values, **listed, "problem": None})


def _welcome(site: Site, request: Request) -> Page:
    values = {
        "receiving": site.receiving,
        "token_variable": request.app.state.sender_variable,
        "span_count": site.store.stats().spans,
    }
    return Page("welcome.html", values)


def store_version(site: Site, request: Request) -> Response:
    """Answer with the store's version, which an open list polls to learn that it is out of date."""
    return PlainTextResponse(str(site.store.version()))
