"""The runs of several labels against those of one, as `dprov compare` shows them."""

from collections.abc import Sequence

from starlette.responses import Response

from dprov_analyzer.errors import InputError
from dprov_analyzer.gate.check import Gate
from dprov_analyzer.gate.lineup import line_up
from dprov_analyzer.gate.refs import Resolver
from dprov_analyzer.report.html.lineup import lineup_html, panels_of
from dprov_analyzer.report.lineup import LineupView, lineup_view
from dprov_analyzer.server.ui.request import PageRequest, attachment, safe_name
from dprov_analyzer.server.ui.site import Site, no_run_with

_MOST_CANDIDATES = 8
_MOST_LABELS_OFFERED = 100
_USUAL_GOLDEN_LABELS = ("main", "master", "golden", "baseline")


def page(request: PageRequest) -> Response:
    golden, candidates = _asked(request)
    counts = {label: runs for label, runs in request.store.run_counts("label").items() if label}
    usual = next((label for label in _USUAL_GOLDEN_LABELS if label in counts), "")
    largest = sorted(counts, key=lambda label: -counts[label])[:_MOST_LABELS_OFFERED]
    offered = {*largest, usual, golden, *candidates}
    view = _compared(request.site, golden, candidates) if golden and candidates else None
    return request.render(
        "lineup_page.html",
        labels={label: runs for label, runs in counts.items() if label in offered},
        more_labels=len(counts.keys() - offered),
        golden=golden or usual,
        candidates=candidates,
        view=view,
        panels=view and panels_of(view),
    )


def download(request: PageRequest) -> Response:
    golden, candidates = _asked(request)
    html = lineup_html(_compared(request.site, golden, candidates))
    return attachment(html, "text/html", f"compare-{safe_name(' '.join(candidates))}.html")


def _asked(request: PageRequest) -> tuple[str, list[str]]:
    """Return the goldens' label, and the candidates' labels without it."""
    golden, named = request.text("golden"), request.parameters.getlist("candidate")
    return golden, [label for label in dict.fromkeys(named) if label != golden]


def _compared(site: Site, golden: str, candidates: Sequence[str]) -> LineupView:
    if not 0 < len(candidates) <= _MOST_CANDIDATES:
        raise InputError(f"Choose from 1 to {_MOST_CANDIDATES} labels to compare with the goldens")
    known = set(site.store.names("label")) - {""}
    for label in (golden, *candidates):
        if label not in known:
            raise no_run_with("label", label)
    settings = site.settings
    resolve = Resolver(lambda: site.store, lambda warning: None, settings.prices)
    gate = Gate(resolve.side(f"label:{golden}"), settings, site.judge.allow_incomplete)
    sides = (resolve.runs_side(f"label:{label}", whole=True) for label in candidates)
    return lineup_view(line_up(gate, sides))
