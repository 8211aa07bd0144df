"""`dprov compare`: several candidates against the same goldens, in each of its forms."""

import json

import pytest

from dprov_analyzer import open_store
from tests.cli import invoke
from tests.spans import tool
from tests.ui.scenes import HOSTILE, desk_run, three_models

pytestmark = pytest.mark.usefixtures("in_empty_folder")
REFS = ("label:small", "label:tiny")


def stored(traces):
    with open_store(".dprov/runs.db") as store:
        store.add_spans([span for spans in traces for span in spans])


def compared(*refs, golden="label:main"):
    done = invoke("compare", "--golden", golden, *refs, "--json")
    return done.exit_code, json.loads(done.stdout)


def changes(data):
    return {case["context"]: [cell["change"] for cell in case["candidates"]] for case in data["cases"]}


@pytest.mark.parametrize("golden", ["label:main", "baselines"])
def test_each_column_is_the_gates_own_decision(golden):
    stored(three_models())
    invoke("baseline", "label:main", "--out", "baselines")
    code, data = compared(*REFS, golden=golden)
    assert list(changes(data).items())[:3] == [
        ("refund-damaged", ["same", "outcome"]),
        ("refund-late", ["route", "route"]),
        ("refund-gift", ["same", "same"]),
    ]
    for index, ref in enumerate(REFS):
        words = "gate", "--golden", golden, "--candidate", ref, "--only", "outcomes", "--json"
        gate = json.loads(invoke(*words).stdout)
        assert data["candidates"][index]["verdict"] == gate["verdict"]
        own = {name: cells[index] for name, cells in changes(data).items()}
        assert own == {case["context"]: case["change"] for case in gate["contexts"]}
    small, tiny = data["candidates"]
    assert (code, small["outcomes_kept"], tiny["outcomes_kept"], tiny["cases"]) == (0, 6, 5, 6)
    assert small["what_changed"] == ["model gpt-4.1 -> gpt-4.1-mini"]
    # At list prices the smaller model costs a fifth.
    assert small["cost"]["candidate"] == pytest.approx(small["cost"]["golden"] / 5)
    assert small["tokens"] == {"golden": 2200, "candidate": 2200}
    assert tiny["scores"] == {"polite": pytest.approx({"golden": 0.9, "candidate": 0.9})}
    assert compared("label:tiny", golden=golden)[0] == 1


def test_the_terminal_and_markdown_say_the_same(tmp_path):
    stored(three_models())
    text = invoke("compare", "--golden", "label:main", *REFS, "--markdown", "out.md").stdout
    markdown = (tmp_path / "out.md").read_text()
    for form in (" ".join(text.split()), " ".join(markdown.translate(dict.fromkeys(b"`|\\")).split())):
        assert "small keeps every outcome, and saves 80% of the cost" in form
        assert "Outcomes kept 6 of 6 5 of 6" in form and "4 other cases: same." in form
        assert "refund-late another route another route" in form and "changed outcome in 4 of 5" in form
        assert "refund-damaged: issue_refund gets another amount (42.5 -> 425" in form


def test_a_case_that_was_not_run_or_is_in_doubt_is_not_kept():
    goldens = [desk_run(case, "main") for case in ("a", "b") for _ in range(5)]
    part = [desk_run("a", "part"), desk_run("new", "part")]
    stored([*goldens, *part, desk_run("a", "cut")[:-1], desk_run("b", "cut")])
    code, data = compared("label:part", "label:cut")
    assert changes(data) == {"a": ["same", "unsettled"], "b": ["not_run", "same"], "new": ["no_goldens"] * 2}
    assert [(column["outcomes_kept"], column["cases"]) for column in data["candidates"]] == [(1, 2)] * 2
    assert code == 3
    assert invoke("compare", "--golden", "label:main", "label:part").stdout.startswith(
        "No candidate is shown"
    )


def test_a_label_without_runs_or_the_goldens_own_is_no_pass():
    stored([desk_run("a", "main"), desk_run("a", "new")])
    typo = invoke("compare", "--golden", "label:main", "label:new", "label:nwe")
    assert (typo.exit_code, "no run with the label 'nwe'" in typo.stderr) == (3, True)
    assert compared("label:main")[0] == 3


def test_users_text_stays_text_and_secrets_stay_out(tmp_path):
    name, secret = f"a|b {HOSTILE}".replace("\0", ""), "sk-proj-" + "Ab3dE6gH9j" * 4
    runs = [desk_run(name, "main") for _ in range(5)]
    stored([*runs, desk_run(name, name, amount=9, note=f"Use the key {secret} now.")])
    words = "compare", "--golden", "label:main", f"label:{name}", "--markdown", "out.md", "--html", "out.html"
    forms = [invoke(*words).stdout, invoke(*words, "--json").stdout]
    markdown, html = ((tmp_path / f"out.{suffix}").read_text() for suffix in ("md", "html"))
    assert "Use the key" in html and "<script>alert" not in html and "| `a\\|b <script>" in markdown
    assert not any(secret in form or "\x1b" in form for form in (*forms, markdown, html))


def test_a_value_that_only_its_field_shows_to_be_secret_stays_out(tmp_path):
    for label in ("main", "new"):
        call = tool("update_account", {"password": f"hunter-{label}"})
        stored([desk_run("a", label, call, note=f"It is now hunter-{label} again.") for _ in range(5)])
    words = "compare", "--golden", "label:main", "label:new", "--markdown", "out.md", "--html", "out.html"
    forms = [invoke(*words).stdout, invoke(*words, "--json").stdout]
    for form in (*forms, *((tmp_path / f"out.{suffix}").read_text() for suffix in ("md", "html"))):
        assert "gets another password" in form and "hunter" not in form
