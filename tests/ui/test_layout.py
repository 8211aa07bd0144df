"""What the pages are made from, with no browser."""

import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dprov_analyzer.compare.findings import Change, Mark
from dprov_analyzer.gate.pairs import compare_runs
from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.report.html import html_report
from dprov_analyzer.report.html.alignment import Fold, Line, lay_out
from dprov_analyzer.report.html.values import contrast, fields
from dprov_analyzer.report.text import as_json
from dprov_analyzer.server.ui.path_map import FoldedRows, path_map
from tests.spans import agent, path, run_of, tool

words = st.lists(st.sampled_from(["a", "b", "c", "d!", "a+b"]), min_size=1, max_size=60).map(" ".join)
payloads = st.recursive(
    st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


def sketch(layout):
    """Rows as their marks, and folds as their sizes."""
    return "".join(
        block.row.mark if isinstance(block, Line) else f"[{block.size}]" for block in layout.blocks
    )


def numbered(*ranges):
    return " ".join(f"s{number}" for numbers in ranges for number in numbers)


def report_on(*comparisons):
    contexts = [ContextResult("c", Verdict.REGRESSION, 1, 1, each.findings, each) for each in comparisons]
    return html_report(GateResult(Verdict.REGRESSION, tuple(contexts)))


def test_equal_stretches_fold_around_a_difference():
    comparison = compare_runs(path(numbered(range(60))), path(numbered(range(30), range(31, 60))))
    assert sketch(lay_out(comparison, 600)) == "=[26]===-===[25]="


def test_a_loop_shows_its_ends():
    comparison = compare_runs(path("a b"), path("a " + "x " * 100 + "b"))
    assert sketch(lay_out(comparison, 600)) == "=++++[92]++++="


def test_the_agent_around_a_difference_stays_in_view():
    def run(*last):
        calls = [tool(name) for name in numbered(range(20)).split()]
        return run_of(agent("outer", *calls, agent("inner", *calls, *last)))

    assert sketch(lay_out(compare_runs(run(tool("verify")), run()), 600)) == "=[20]=[17]===-"


@given(words, words, st.sampled_from([40, 600]), st.none() | st.integers(0, 80))
def test_every_row_is_drawn_or_counted_once_and_in_order(golden, candidate, room, start):
    comparison = compare_runs(path(golden), path(candidate))
    indexes = []
    for block in lay_out(comparison, room, start).blocks:
        indexes += range(block.start, block.start + block.size) if isinstance(block, Fold) else [block.index]
    assert indexes == list(range(len(comparison.rows)))


def test_the_two_rows_of_a_move_point_at_each_other():
    lines = lay_out(compare_runs(path("a b c d"), path("b c d a")), 600).blocks
    moves = {line.row.mark: (line.index, line.twin) for line in lines if line.twin is not None}
    assert moves == {Mark.MOVED_FROM: (0, 4), Mark.MOVED_TO: (4, 0)}


def test_a_report_stays_small_when_everything_differs_and_no_link_dangles():
    comparison = compare_runs(path(numbered(range(1500))), path(numbered(range(1499, -1, -1))))
    html = report_on(comparison)
    assert len(html) < 3_000_000
    assert "Cut from this file" in html and " failing</span>" in html
    assert set(re.findall('href="#([^"]+)"', html)) <= set(re.findall(' id="([^"]+)"', html))


def test_every_failing_context_keeps_its_failing_rows_when_the_page_is_full():
    comparison = compare_runs(path(numbered(range(60))), path(numbered(range(30), range(31, 60))))
    assert report_on(*[comparison] * 400).count('class="row removed failing"') == 400


def test_a_long_stretch_of_dropped_calls_is_not_folded():
    comparison = compare_runs(path(numbered(range(700))), path("s0"))
    assert report_on(comparison).count('class="row removed failing"') == 699


def test_a_report_cuts_a_huge_argument_but_shows_where_it_differs():
    golden, candidate = (run_of(tool("write", {"text": "word " * 200_000 + end})) for end in ("old", "new"))
    html = report_on(compare_runs(golden, candidate))
    assert len(html) < 60_000
    assert "<del>old</del>" in html and "<ins>new</ins>" in html


@given(payloads, payloads)
def test_the_pieces_of_a_short_change_spell_its_values(old, new):
    for value, pieces in zip((old, new), contrast(Change("", old, new)), strict=True):
        shown = "".join(piece.text for piece in pieces)
        assert shown == as_json(value) or "…" in shown


@pytest.mark.parametrize(
    ("old", "new", "marked"),
    [
        (42.5, 425.0, ["425.0"]),
        (7, -7, ["-7"]),
        ("a b c d", "a x y d", ["x y"]),
        (1, "1", ['"', '"']),
        (1, None, []),
    ],
)
def test_only_what_changed_is_marked(old, new, marked):
    assert [piece.text for piece in contrast(Change("", old, new))[1] if piece.differs] == marked


@pytest.mark.parametrize("size", [100, 160, 300, 3000])
@pytest.mark.parametrize("end", ["", " bye"])
def test_a_cut_marks_no_equal_text(size, end):
    text = " ".join(f"word{number}" for number in range(size))
    old, new = contrast(Change("", text, f"Dear all, {text}{end}"))
    assert not any(piece.differs for piece in old)
    assert {piece.text for piece in new if piece.differs} - {end} == {"Dear all, "}


def test_fields_say_what_they_leave_out():
    found = fields({str(key): "x" * 1000 for key in range(1000)}, 1000)
    assert (len(found[0].text), found[0].cut) == (500, 500)
    assert found[-1].text == f"{1001 - len(found)} more not shown"


@given(st.lists(st.lists(st.sampled_from("abcd"), max_size=12), min_size=1, max_size=2))
def test_each_line_of_the_map_reads_as_its_path(paths):
    rows = path_map(paths).rows
    for index, steps in enumerate(paths):
        assert [row.name for row in rows for _ in range(row.calls[index])] == steps


@given(st.permutations("abcdefg"), st.lists(st.sets(st.sampled_from("abcdefg")), min_size=1, max_size=6))
@example("ayxc", ["axc", "ayc", "ayxc"])
@example("axyc", ["axc", "ayc", "axyc"])
def test_paths_that_agree_on_the_order_give_each_step_one_row(order, taken):
    paths = [[step for step in order if step in steps] for steps in taken]
    rows = path_map(paths).rows
    assert sorted(row.name for row in rows) == sorted(set().union(*taken))
    assert [[row.name for row in rows if row.calls[index]] for index in range(len(paths))] == paths


def test_the_map_skips_what_long_paths_share():
    steps = numbered(range(1000)).split()
    drawn = path_map([steps, steps[:500] + steps[501:]])
    assert [row.size for row in drawn.rows if isinstance(row, FoldedRows)] == [494, 493]
    assert drawn.rows[7].calls == [1, 0]
    assert not drawn.is_cut
