"""The report, opened from disk in Chromium."""

import pytest
from playwright.sync_api import expect

from dprov_analyzer.compare.findings import Finding, Severity
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.judge import judge
from dprov_analyzer.gate.result import GateResult, Verdict
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.settings import Settings
from tests.baselines.files import gate
from tests.frameworks import framework_run
from tests.spans import agent, spans_of, tool
from tests.ui import scenes


def judged(golden, candidate):
    return judge(build_runs(golden), build_runs(candidate), Settings())


def test_the_verdict_comes_first_and_its_reasons_lead_to_their_rows(page, open_report):
    open_report(judged(*scenes.refund_pair()))
    expect(page.locator("main > :first-child h1")).to_have_text("Regression")
    page.locator(".reasons a", has_text="verify_identity").click()
    expect(page.locator(".row:target .mark")).to_contain_text("removed")
    expect(page.locator(".row:target .golden")).to_contain_text("verify_identity")
    expect(page.locator(".row:target summary")).to_be_focused()


def test_turns_are_grouped_sub_agents_nested_and_moves_marked(page, open_report):
    open_report(judged(*scenes.refund_pair()))
    expect(page.locator(".golden.turn b")).to_have_text(["get_customer", "get_order"])
    expect(page.locator(".golden.d2 b")).to_have_text(["get_policy", "verify_identity"])
    expect(page.locator(".row.moved .elsewhere")).to_have_count(2)
    page.locator(".reasons a", has_text="now comes").click()
    expect(page.locator(".row.moved.failing:target")).to_have_count(1)
    expect(page.locator(".row.changed", has_text="send_email")).to_contain_text("fails the gate")


def test_a_changed_argument_is_shown_within_its_value(page, open_report):
    def trace(city):
        return spans_of(agent("a", tool("search", {"query": f"cheap flights to {city} in May", "limit": 5})))

    open_report(judged(trace("Oslo"), trace("Bergen")))
    expect(page.locator(".golden .change")).to_have_text('query "cheap flights to Oslo in May"')
    expect(page.locator(".golden del")).to_have_text("Oslo")
    expect(page.locator(".candidate ins")).to_have_text("Bergen")


def test_keys_walk_the_differences_and_open_them(page, open_report):
    open_report(judged(*scenes.refund_pair()))
    for key in ("n", "n", "p", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".row[open]")).to_have_count(1)
    expect(page.locator(".row.removed[open] .particulars")).to_contain_text("verified")


def test_a_long_run_shows_its_difference_and_folds_the_rest(page, open_report):
    open_report(judged(scenes.long_trace(5000, without=[]), scenes.long_trace(5000, without=[99])))
    expect(page.locator(".row.removed")).to_be_visible()
    assert page.locator(".row:visible").count() < 20
    expect(page.locator("p.fold")).to_contain_text("Cut from this file")
    page.locator("details.fold > summary").click()
    assert page.locator(".row:visible").count() > 100


def test_a_suite_lists_its_contexts_worst_first(page, open_report):
    goldens, candidates = ([each for spans in side for each in spans] for side in scenes.suite())
    result = judged(goldens, candidates)
    open_report(result)
    expect(page.locator(".context .name")).to_have_text([each.context for each in result.contexts])
    expect(page.locator(".context").first).to_contain_text("regression")
    expect(page.locator(".context").last).to_contain_text("pass")
    expect(page.locator(".context").last.locator(".comparison")).to_be_hidden()


def test_evidence_doubts_and_advice_are_shown_without_any_run(page, open_report):
    finding = Finding(
        "removed", Severity.HIGH, "a", "a is gone", evidence="in 54 of 60 golden runs, 0 of 20 now"
    )
    open_report(GateResult(Verdict.REGRESSION, (), (finding,), ("b has no runs",), advice=("Record more.",)))
    for text in (finding.message, finding.evidence, "b has no runs", "Record more."):
        expect(page.get_by_text(text)).to_be_visible()


def test_users_text_stays_text(page, open_report):
    open_report(judged(*scenes.hostile_pair()))
    expect(page.locator("main :is(script, img, style)")).to_have_count(0)
    expect(page.locator(".verdict header")).to_contain_text(scenes.HOSTILE_SHOWN)
    expect(page.locator(".error")).to_contain_text(scenes.HOSTILE_SHOWN)


def test_the_policy_lets_only_the_reports_own_style_and_script_in(page, open_report):
    open_report(judged(*scenes.refund_pair()))
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert policy.startswith("default-src 'none'; style-src 'sha256-")
    assert "unsafe" not in policy
    expect(page.locator(".keys")).to_be_visible()
    expect(page.locator(".verdict")).to_have_css("border-top-style", "solid")


@pytest.mark.parametrize(
    ("media", "scheme", "ink"),
    [("screen", "light", "27, 29, 32"), ("screen", "dark", "231, 232, 234"), ("print", "dark", "27, 29, 32")],
)
def test_it_follows_the_colour_scheme_but_prints_dark_on_white(page, open_report, media, scheme, ink):
    page.emulate_media(media=media, color_scheme=scheme)
    runs = (
        [framework_run("strands", name)] for name in ("multi-agent-golden", "multi-agent-regress-drop-verify")
    )
    open_report(judge(*runs, Settings()))
    expect(page.locator("body")).to_have_css("color", f"rgb({ink})")


def checkouts(*numbers):
    return [each for number in numbers for each in scenes.checkout(number)]


def test_a_golden_run_is_shown_with_its_own_arguments(page, open_report):
    goldens = build_runs(checkouts(1, 2, 3))
    result = judge(goldens, build_runs(scenes.checkout(4, verify=False)))
    open_report(result)
    shown = next(run for run in goldens if run.id == result.contexts[0].comparison.golden.id)
    expect(page.locator(".side").first).to_contain_text(shown.id[:12])
    request = shown.steps[1].arguments["request_id"]
    expect(page.locator(".golden .glance")).to_contain_text([f'request_id "{request}"'] * 3)
    page.locator(".row.removed summary").click()
    expect(page.locator(".row.removed")).to_contain_text("The goldens vary in request_id.")


def test_a_baseline_file_says_which_values_it_lacks(page, open_report):
    open_report(
        gate(baseline_text(build_runs(checkouts(1, 2, 3))), *build_runs(scenes.checkout(4, amount=6)))
    )
    expect(page.locator(".side").first).to_contain_text("case.toml")
    expect(page.locator(".golden .glance")).to_contain_text(['request_id "<id'] * 3)
    expect(page.locator(".candidate ins")).to_have_text(["6"])
    expect(page.get_by_text("were captured").locator("xpath=..").filter(has_text="Golden")).to_have_count(0)


def test_a_fault_of_the_suite_is_one_finding_and_each_context_has_its_own_counts(page, open_report):
    open_report(judged(*scenes.suite_without_verify()))
    expect(page.locator(".verdict header")).to_contain_text("1 finding fails the gate, in 9 of 9 cases")
    expect(page.locator(".verdict .reasons > li")).to_have_count(1)
    expect(page.locator(".context[open]")).to_have_count(1)
    page.get_by_text("In each case").click()
    expect(page.locator(".cases .quiet")).to_have_text(["missing in 0 of 3 golden runs, 1 of 1 now"] * 9)
    page.locator(".cases a", has_text="case-8").click()
    expect(page.locator("#c9 .row.removed:target")).to_be_in_viewport()


def test_every_failing_row_is_in_view_among_thousands_of_harmless_ones(page, open_report):
    open_report(judged(scenes.restless_trace("a"), scenes.restless_trace("b", without=(300, 1001, 1802))))
    expect(page.locator(".row.failing:visible .glance")).to_have_text(["page 300", "page 1001", "page 1802"])
    assert page.locator(".row:visible").count() < 30
    expect(page.locator(".tally .mark")).to_have_text(["3 removed", "1,997 changed, not failing"])
    expect(page.locator(".map rect.failing")).to_have_count(3)
    page.locator(".jumps a").last.click()
    expect(page.locator(".row.failing").last).to_be_in_viewport()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_only_what_fails_is_red(page, open_report, scheme):
    page.emulate_media(color_scheme=scheme)
    open_report(judged(*scenes.retry_pair()))
    red = page.locator(".verdict h1").evaluate("each => getComputedStyle(each).color")
    retry, check = page.locator(".row.removed").all()
    expect(check.locator(".mark")).to_have_css("color", red)
    expect(retry.locator(".mark")).to_contain_text("not failing")
    for part in (".mark", ".error"):
        expect(retry.locator(part)).not_to_have_css("color", red)
    expect(retry.locator(".golden")).to_have_css("background-color", "rgba(0, 0, 0, 0)")


def test_a_long_value_is_not_marked_where_it_is_cut(page, open_report):
    text = " ".join(f"word{number}" for number in range(2000))
    open_report(judged(*(spans_of(tool("write", {"text": each})) for each in (text, f"Dear all, {text}"))))
    expect(page.locator(".candidate ins")).to_have_text(["Dear all, "])
    expect(page.locator(".golden del")).to_have_count(0)


def test_an_answer_that_fails_is_shown(page, open_report):
    def trace(answer):
        return spans_of(agent("a", tool("refund"), attributes={"output.value": answer}))

    goldens = [each for _ in range(8) for each in trace("We refunded 42.50 EUR.")]
    open_report(judged(goldens, trace("We never give refunds.")))
    expect(page.locator(".answers pre")).to_have_text(["We refunded 42.50 EUR.", "We never give refunds."])
