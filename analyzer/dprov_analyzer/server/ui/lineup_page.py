"""The runs of several labels against those of one, as `dprov compare` shows them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from starlette.requests import Request

from dprov_analyzer.errors import InputError, RefError
from dprov_analyzer.figures import shorten
from dprov_analyzer.server.ui.site import Page, Site

if TYPE_CHECKING:
    from dprov_analyzer.report.lineup import LineupView

_MOST_CANDIDATES = 8
_MOST_LABELS_OFFERED = 100
_USUAL_GOLDEN_LABELS = ("main", "master", "golden", "baseline")


def lineup_page(site: Site, request: Request) -> Page:
    # Most servers only receive, and start sooner without the gate.
    from dprov_analyzer.report.html.lineup import panels_of

    golden, candidates = asked_labels(request)
    counts = {label: runs for label, runs in site.store.run_counts("label").items() if label}
    usual = next((label for label in _USUAL_GOLDEN_LABELS if label in counts), "")
    largest = sorted(counts, key=lambda label: -counts[label])[:_MOST_LABELS_OFFERED]
    offered = {*largest, usual, golden, *candidates}
    values = {
        "labels": {label: runs for label, runs in counts.items() if label in offered},
        "more_labels": len(counts.keys() - offered),
        "golden": golden or usual,
        "candidates": candidates,
        "view": None,
    }
    if not (golden and candidates):
        return Page("lineup_page.html", values)
    view = compared_labels(site, golden, candidates)
    return Page("lineup_page.html", {**values, "view": view, "panels": panels_of(view)})


def asked_labels(request: Request) -> tuple[str, list[str]]:
    """The goldens' label, and the candidates' without it."""
    golden, named = request.query_params.get("golden", ""), request.query_params.getlist("candidate")
    return golden, [label for label in dict.fromkeys(named) if label != golden]


def compared_labels(site: Site, golden: str, candidates: Sequence[str]) -> "LineupView":
    from dprov_analyzer.gate.check import Gate
    from dprov_analyzer.gate.lineup import line_up
    from dprov_analyzer.gate.refs import Resolver
    from dprov_analyzer.report.lineup import lineup_view

    if not 0 < len(candidates) <= _MOST_CANDIDATES:
        raise InputError(f"Choose from 1 to {_MOST_CANDIDATES} labels to compare with the goldens")
    known = set(site.store.names("label")) - {""}
    for label in (golden, *candidates):
        if label not in known:
            raise RefError(f"No run has the label “{shorten(label, 80)}”")
    settings = site.settings
    resolve = Resolver(lambda: site.store, lambda warning: None, settings.prices)
    gate = Gate(resolve.side(f"label:{golden}"), settings, site.judge.allow_incomplete)
    return lineup_view(
        line_up(gate, (resolve.runs_side(f"label:{label}", whole=True) for label in candidates))
    )
