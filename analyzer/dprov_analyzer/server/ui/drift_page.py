"""What changed between the runs of two queries, as `dprov drift` tells it."""

from starlette.requests import Request

from dprov_analyzer.errors import QueryError
from dprov_analyzer.query import as_query
from dprov_analyzer.query.hints import is_bare_version
from dprov_analyzer.query.nodes import EVERY_RUN
from dprov_analyzer.server.ui import releases
from dprov_analyzer.server.ui.search import problem_of
from dprov_analyzer.server.ui.site import Page, Site


def asked_drift(request: Request) -> tuple[dict[str, str], bool]:
    """The query of each side, and whether to compare across contexts."""
    parameters = request.query_params
    sides = {side: parameters.get(side, "").strip().removeprefix("query:") for side in ("before", "after")}
    return sides, parameters.get("contexts") == "across"


def drift_page(site: Site, request: Request) -> Page:
    # Most servers only receive, and start sooner without the statistics.
    from dprov_analyzer.drift.check import find_drift
    from dprov_analyzer.report.drift import drift_view

    sides, across_contexts = asked_drift(request)
    values = {
        "sides": sides,
        "across_contexts": across_contexts,
        "view": None,
        "problem": None,
        "releases": [],
    }
    for side, text in sides.items():
        try:
            if is_bare_version(text):
                raise QueryError(f"Each side is a query. For a release, write: version = {text}")
            as_query(text)
        except QueryError as error:
            return Page("drift_page.html", {**values, "problem": problem_of(error), "faulty_side": side})
    if not all(sides.values()):
        every = site.store.releases()
        listed = releases.listed(site.store, every, every, EVERY_RUN)
        return Page("drift_page.html", {**values, "releases": listed})
    settings = site.settings
    result = find_drift(
        site.store, sides["before"], sides["after"], settings, across_contexts=across_contexts
    )
    has_old_prices = settings.path is not None and settings.prices != site.store.prices
    return Page("drift_page.html", {**values, "view": drift_view(result), "has_old_prices": has_old_prices})
