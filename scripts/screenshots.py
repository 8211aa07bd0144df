"""Regenerate docs/images from the real report and web UI: `python scripts/screenshots.py`."""

import json
import math
import random
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

ROOT = Path(__file__).resolve().parents[1]
# The traces and the browser are those of the tests.
sys.path.insert(0, str(ROOT))

from dprov_analyzer.gate.judge import judge  # noqa: E402
from dprov_analyzer.otlp.span import STATUS_ERROR  # noqa: E402
from dprov_analyzer.report.html import html_report  # noqa: E402
from dprov_analyzer.rules import RuleSet  # noqa: E402
from dprov_analyzer.rules.whole_run import Query  # noqa: E402
from dprov_analyzer.runs.build import build_runs  # noqa: E402
from dprov_analyzer.runs.prices import Price, Prices  # noqa: E402
from dprov_analyzer.server.ui import links  # noqa: E402
from dprov_analyzer.settings import Settings  # noqa: E402
from dprov_analyzer.store.memory import InMemoryTraceStore  # noqa: E402
from tests.drift.releases import two_releases  # noqa: E402
from tests.servers import running  # noqa: E402
from tests.ui import scenes  # noqa: E402
from tests.ui.chromium import EXECUTABLE, MISSING, chromium  # noqa: E402

IMAGES = ROOT / "docs" / "images"
PRICES = Prices((("mock-large", Price(3, 15)), ("mock-small", Price(1, 5)), ("mock-tiny", Price(0.25, 1.25))))
PROMPT = "You are the support agent of a web shop.\n{}\nKeep your replies short."


def prompted(spans, instruction):
    """The trace, with a system prompt on each model call of its outermost agent."""
    root = next(span.span_id for span in spans if not span.parent_id)
    parts = [{"type": "text", "content": PROMPT.format(instruction)}]
    prompt = {"gen_ai.system_instructions": json.dumps(parts)}
    return [
        replace(span, attributes=span.attributes | prompt)
        if span.parent_id == root and "gen_ai.request.model" in span.attributes
        else span
        for span in spans
    ]


def production(store):
    """Two days, of which the second has a bad release. Each day's traffic peaks at noon."""
    rng, traces = random.Random(0), defaultdict(list)
    for span in two_releases(700, start_ns=scenes.MONDAY_NS):
        traces[span.trace_id].append(span)
    for *steps, root in traces.values():
        if rng.random() < 0.6 - 0.4 * math.cos(2 * math.pi * root.start_ns / scenes.DAY_NS):
            is_refused = any(
                "refused" in step.attributes.get("gen_ai.tool.call.result", "") for step in steps
            )
            fails = rng.random() < (0.4 if is_refused else 0.02)
            store.add_spans([*steps, replace(root, status=STATUS_ERROR) if fails else root])


def main() -> None:
    if EXECUTABLE is None:
        sys.exit(MISSING)
    instructions = ("Have the customer's identity verified before any refund.", "Settle refunds quickly.")
    golden, candidate = map(build_runs, map(prompted, scenes.refund_pair(), instructions))
    store = InMemoryTraceStore(RuleSet((Query("has issue_refund and missing verify_customer"),)))
    production(store)
    with (
        chromium() as browser,
        running(grpc=None) as server,
        running(store, grpc=None) as analyzer,
        running(settings=Settings(prices=PRICES), grpc=None) as models,
        tempfile.TemporaryDirectory() as folder,
    ):
        report = Path(folder) / "report.html"
        report.write_text(html_report(judge(golden, candidate, Settings())), encoding="utf-8")
        for spans in (golden[0].spans, *scenes.two_builds()):
            server.store.add_spans(spans)
        for spans in scenes.three_models([name for name, _ in PRICES.by_model]):
            models.store.add_spans(spans)
        # The address of each picture, and the part of the page that it ends at.
        pages = {
            "report": (report.as_uri(), "main"),
            "run": (f"{server.http_url}/{links.run(golden[0].id, step=3)}", "main"),
            "paths": (f"{server.http_url}/{links.paths('refunds', ('main', 'new-prompt'))}", ".card"),
            "compare": (f"{models.http_url}/{links.lineup('main', ('small', 'tiny'))}", ".card"),
            "overview": (f"{analyzer.http_url}/{links.overview()}", "main"),
        }
        page = browser.new_page(viewport={"width": 1120, "height": 1000}, device_scale_factor=1.5)
        for name, (address, last) in pages.items():
            page.goto(address)
            box = page.locator(last).first.bounding_box()
            height = box["y"] + box["height"] + (0 if last == "main" else 12)
            clip = {"x": 0, "y": 0, "width": 1120, "height": height}
            page.screenshot(path=IMAGES / f"{name}.png", clip=clip, full_page=True)
            print(f"docs/images/{name}.png")


if __name__ == "__main__":
    main()
