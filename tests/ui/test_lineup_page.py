"""The page that compares labels, and the same as a file."""

import shlex

from click.testing import CliRunner
from playwright.sync_api import expect

from dprov_analyzer.cli import dprov
from dprov_analyzer.server.ui import links
from tests.servers import get
from tests.spans import tool
from tests.ui.scenes import HOSTILE, HOSTILE_SHOWN, desk_run, three_models


def test_a_row_opens_to_answers_and_effects_as_in_the_commands_report(page, start, home, tmp_path):
    page.goto(f"{start('ui', three_models()).base_url}{links.lineup()}")
    for label in ("small", "tiny"):
        page.get_by_label(label).check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("h1")).to_contain_text("small keeps every outcome")
    row = page.locator(".case-row[open]")
    expect(row.locator("del")).to_have_text(["42.50", "42.5"])
    expect(row.locator("ins")).to_have_text(["425.00", "425.0"])
    shown = page.locator(".lineup :is(tr, summary, .said, .effects)").all_text_contents()
    command = shlex.split(page.locator(".in-terminal code").text_content())
    row.get_by_role("link", name="Steps").last.click()
    expect(page.locator("h1")).to_have_text("Regression")

    report = tmp_path / "models.html"
    assert CliRunner().invoke(dprov, [*command[1:], "--html", str(report)]).exit_code == 0
    home.append(report.as_uri())
    page.goto(report.as_uri())
    assert page.locator(".lineup :is(tr, summary, .said, .effects)").all_text_contents() == shown


def test_on_a_phone_an_added_or_missing_effect_shows_and_text_stays_text(page, serve):
    mail, delete = tool("send_email", {"to": "ann"}), tool("delete_account", {"id": 7})
    goldens = [desk_run("a", "main", mail, note=HOSTILE) for _ in range(5)]
    server = serve(*goldens, desk_run("a", "x", note=HOSTILE), desk_run("a", HOSTILE, mail, delete))
    page.set_viewport_size({"width": 375, "height": 800})
    page.goto(f"{server.http_url}/{links.lineup('main', ['x', HOSTILE])}")
    expect(page.locator(".effects :is(.missing, .added) b")).to_have_text(["send_email", "delete_account"])
    expect(page.locator(".said").first).to_contain_text(HOSTILE_SHOWN)
    expect(page.locator("main :is(script, img, style)")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert "No candidate passes" in get(server, f"/{links.lineup('main', ['x'], as_file=True)}").text
    assert get(server, f"/{links.lineup('main', ['nope'])}").status_code == 404
