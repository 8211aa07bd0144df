"""What changed between the runs of two queries, as `dprov drift` reports it."""

from functools import partial

from starlette.responses import Response

from dprov_analyzer.drift.check import find_drift
from dprov_analyzer.errors import InputError, QueryError
from dprov_analyzer.query import as_query
from dprov_analyzer.query.hints import is_bare_version
from dprov_analyzer.query.nodes import EVERY_RUN
from dprov_analyzer.report.drift import DriftView
from dprov_analyzer.report.html.drift import drift_html
from dprov_analyzer.server.ui import releases
from dprov_analyzer.server.ui.request import PageRequest, attachment, safe_name


def page(request: PageRequest) -> Response:
    store, (before, after, across_contexts) = request.store, _asked(request)
    sides = {"before": before, "after": after}
    render = partial(
        request.render,
        "drift_page.html",
        sides=sides,
        across_contexts=across_contexts,
        view=None,
        problem=None,
    )
    for side, text in sides.items():
        try:
            if is_bare_version(text):
                raise QueryError(f"Each side is a query. For a release, write: version = {text}")
            as_query(text)
        except QueryError as error:
            return render(problem=error, faulty_side=side)
    if not (before and after):
        every = store.releases()
        return render(releases=releases.listed(store, every, every, EVERY_RUN))
    settings = request.site.settings
    view = DriftView(find_drift(store, before, after, settings, across_contexts=across_contexts))
    return render(view=view, has_old_prices=settings.path is not None and settings.prices != store.prices)


def download(request: PageRequest) -> Response:
    before, after, across_contexts = _asked(request)
    if not (before and after):
        raise InputError("A drift report needs a query for “before” and one for “after”")
    result = find_drift(request.store, before, after, request.site.settings, across_contexts=across_contexts)
    return attachment(drift_html(result), "text/html", f"drift-{safe_name(after)}.html")


def _asked(request: PageRequest) -> tuple[str, str, bool]:
    """Return the query of each side, and whether to compare across contexts."""
    before, after = (request.text(side).strip().removeprefix("query:") for side in ("before", "after"))
    return before, after, request.text("contexts") == "across"
