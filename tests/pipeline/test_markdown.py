import re
from html import unescape

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given
from hypothesis import strategies as st

from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.report.markdown import markdown_report
from dprov_analyzer.report.markdown_text import MAX_BYTES
from tests.pipeline.results import AWKWARD_TEXTS, aligned, mixed, overpaid, regressed, removed, saying


def rendered(result):
    """By GitHub's own parser, with raw HTML let through so that any would show."""
    return cmarkgfm.github_flavored_markdown_to_html(markdown_report(result), Options.CMARK_OPT_UNSAFE)


def outside_code(html):
    return re.sub(r"<code[^>]*>.*?</code>", "", html, flags=re.DOTALL)


def elements(html):
    return re.findall(r"<[^>]*>", outside_code(html))


def assert_stays_text(text):
    html = rendered(saying(text))
    assert elements(html) == elements(rendered(saying("plain")))
    prose = unescape(re.sub(r"<[^>]*>", "", outside_code(html)))
    assert not re.search(r"[@#!$`]|:\w+:|GH-\d|[0-9a-f]{7}", prose)
    assert not re.search(r"^\s*(::|/)|##\[|[\x00-\x09\x0b-\x1f]", markdown_report(saying(text)), re.MULTILINE)


def test_the_verdict_comes_first_and_the_step_is_named():
    lines = markdown_report(mixed()).splitlines()
    assert lines[0] == "## dprov: ❌ regression"
    assert "changed its outcome" in lines[2]
    assert "4 cases: 1 regressed, 1 inconclusive, 2 passed. Compared 3 runs with 9 golden runs." in lines
    assert "- **removed** (high): `verify` is gone" in lines
    assert "- verify  (removed)" in lines
    assert "- no candidate has this context" in lines
    assert "| tokens | 1,200 | 2,400 **over budget** |" in lines
    assert lines[-1] == "- Record more goldens with `--repeat`, as in `dprov run --repeat 3`."


def test_findings_within_noise_are_folded_away_with_their_evidence():
    before, _, folded = markdown_report(mixed()).partition("<details>")
    assert "think" not in before
    assert "(high, within noise) in `exchange`: `think` is gone (in 2 of 3 golden runs)" in folded


def test_a_changed_argument_is_quoted():
    assert "<li><code>amount: 25 -&gt; 250</code></li>" in rendered(overpaid())


def test_a_result_with_no_contexts_still_says_why():
    report = markdown_report(GateResult(Verdict.INCONCLUSIVE, suite_doubts=("no spans arrived",)))
    assert report == "## dprov: ⚠️ inconclusive\n\n- no spans arrived\n"


def test_long_equal_stretches_are_folded():
    comparison = aligned([f"step{number}" for number in range(5000)], "=" * 2000 + "-" + "=" * 2999)
    context = ContextResult("long", Verdict.REGRESSION, 1, 1, (removed("step2000"),), comparison)
    report = markdown_report(GateResult(Verdict.REGRESSION, (context,)))
    assert "  ... 1,998 equal steps\n  step1998\n  step1999\n- step2000  (removed)\n" in report
    assert len(report) < 500


@pytest.mark.parametrize("name", ["verify", "界" * 5000, "\x00" * 5000], ids=["short", "wide", "escaped"])
def test_a_large_suite_fits_in_a_comment_and_says_that_it_was_cut(name):
    contexts = tuple(regressed(f"case {number}", f"{name}{number}") for number in range(2000))
    result = GateResult(Verdict.REGRESSION, contexts, advice=("Look closer.",))
    report = markdown_report(result)
    assert MAX_BYTES * 0.9 < len(report.encode()) <= MAX_BYTES
    assert "2,000 regressed" in report
    assert "<em>The rest does not fit here." in outside_code(rendered(result))
    assert report.endswith("- Look closer.\n")


@pytest.mark.parametrize("text", AWKWARD_TEXTS, ids=range(len(AWKWARD_TEXTS)))
def test_users_text_stays_text(text):
    assert_stays_text(text)


@given(st.text("`*_\\|<>[]()!#@:-+.&;~$=\"' \n\u00a0a1", min_size=1, max_size=12))
def test_any_punctuation_stays_text(text):
    assert_stays_text(text)


def test_a_name_can_be_read_back_from_the_page():
    assert "<code>`a` | &lt;b&gt; *c* \\</code>" in rendered(saying("`a` | <b> *c* \\"))
