import json

import pytest
from cmarkgfm import github_flavored_markdown_to_html
from msgspec.structs import replace

from dprov_analyzer import InMemoryTraceStore, build_runs, drift_between, find_drift, open_store
from dprov_analyzer.drift import details
from tests.cli import invoke, saved
from tests.drift.releases import NEW, OLD, release, two_releases
from tests.servers import running
from tests.spans import agent, llm, spans_of, tool

pytestmark = pytest.mark.usefixtures("in_empty_folder")

SIDES = "--before", f"version = {OLD}", "--after", f"version = {NEW}"


@pytest.fixture(scope="module", autouse=True)
def few_whole_runs():
    """Reading whole runs takes most of the time, and test_details.py covers it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(details, "MOST_RUNS", 20)
        yield


@pytest.fixture(scope="module")
def spans():
    return two_releases(220)


@pytest.fixture(scope="module")
def db(spans, tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "runs.db"
    with open_store(path) as store:
        store.add_spans(spans)
    return path


@pytest.fixture(scope="module")
def story(db):
    done = invoke("drift", *SIDES, "--db", db, "--json")
    assert done.exit_code == 1
    return json.loads(done.stdout)


def test_a_bad_release_is_told_in_full(story, db):
    found = {(each["kind"], each["step"]): each for each in story["findings"]}
    assert list(found)[:2] == [("failed", "issue_refund"), ("removed", "verify_customer")]
    assert set(list(found)[2:]) == {("tokens", ""), ("cost", "")}
    failed, skipped = found["failed", "issue_refund"], found["removed", "verify_customer"]
    assert (failed["before"], failed["after"], failed["concentration"]) == (0, 1, None)
    assert failed["error"] == "the payment gateway refused the key"
    assert (skipped["concentration"]["attribute"], skipped["concentration"]["value"]) == ("tenant", "acme")
    assert found["tokens", ""]["after"] / found["tokens", ""]["before"] == pytest.approx(2, rel=0.15)
    for each in (story, *found.values()):
        assert [cause["message"] for cause in each["causes"]] == ["model gpt-4o -> gpt-4.1"]
    with open_store(db) as store:
        for run in map(store.get_run, skipped["runs"]):
            assert [step.name for step in run.steps if step.role == "tool"] == [
                "lookup_order",
                "issue_refund",
            ]


def test_every_report_has_every_finding(story, db, tmp_path):
    done = invoke("drift", *SIDES, "--db", db, "--html", "d.html", "--markdown", "d.md")
    assert done.stdout.startswith("DRIFT  4 changes, at a false-alarm rate of 1%")
    for text in (
        done.stdout,
        (tmp_path / "d.html").read_text(),
        (tmp_path / "d.md").read_text().replace("`", ""),
    ):
        for finding in story["findings"]:
            assert finding["message"] in text
            assert finding["runs"][0] in text
        assert "tenant = acme" in text
        assert "95% interval" in text


def test_files_give_what_the_store_does(story, spans, tmp_path):
    done = invoke("drift", *SIDES, saved(tmp_path / "all.json", spans), "--json")
    assert json.loads(done.stdout) == story
    old, new = (
        saved(
            tmp_path / f"{name}.json",
            [each for each in spans if each.resource.attributes["service.version"] == name],
        )
        for name in (OLD, NEW)
    )
    done = invoke("drift", "--before", old, "--after", new, "--json")
    assert json.loads(done.stdout)["findings"] == story["findings"]
    assert invoke("drift", "--before", old, "--after", "version = 2").exit_code == 2


def test_a_server_gives_what_its_store_does(story, db):
    with open_store(db) as store, running(store) as server:
        assert json.loads(invoke("drift", *SIDES, "--server", server.http_url, "--json").stdout) == story


def test_an_unchanged_release_passes():
    sides = (build_runs(release(version, 60, is_broken=False)) for version in (OLD, NEW))
    result = drift_between(*sides)
    assert (result.verdict, result.causes) == ("pass", ())


def test_a_misspelt_version_gets_a_hint(db):
    done = invoke("drift", "--before", "version = 1.4", "--after", "version = v1.5", "--db", db)
    assert done.exit_code == 3
    assert "There are no runs after" in done.stdout
    assert "did you mean 1.5?" in done.stdout


@pytest.mark.parametrize(
    ("before", "after", "side"), [("all", "query:version = 1.5", "after"), ("version = 1.4", "all", "before")]
)
def test_a_run_counts_on_one_side_only(before, after, side, story, db):
    result = json.loads(invoke("drift", "--before", before, "--after", after, "--db", db, "--json").stdout)
    assert result["findings"] == story["findings"]
    assert result["notes"] == [f"220 runs were selected for both sides, and count only as {side}"]


def test_the_same_runs_twice_are_no_comparison(db):
    done = invoke("drift", "--before", "version = 1.4", "--after", "version = 1.4", "--db", db)
    assert (done.exit_code, "the same 220 runs" in done.stdout) == (3, True)


def test_the_flags_outrank_the_settings(db, tmp_path):
    (tmp_path / "dprov.toml").write_text('[drift]\nfalse_alarm_rate = "0.1%"\nmin_effect = 0.9\n')
    assert invoke("drift", *SIDES, "--db", db).stdout.startswith(
        "DRIFT  1 change, at a false-alarm rate of 0.1%"
    )
    done = invoke("drift", *SIDES, "--db", db, "--min-effect", "0", "--false-alarm-rate", "0.02")
    assert done.stdout.startswith("DRIFT  4 changes, at a false-alarm rate of 2%")


@pytest.mark.parametrize("setting", ["false_alarm_rate = 0", "min_effect = 1", "rate = 0.1"])
def test_a_bad_setting_is_named(setting, db, tmp_path):
    (tmp_path / "dprov.toml").write_text(f"[drift]\n{setting}\n")
    done = invoke("drift", *SIDES, "--db", db)
    assert (done.exit_code, setting.split()[0] in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("side", "says"), [("version =", "version ="), ("1.4", "'version = 1.4'"), ("old.json", "no such file")]
)
def test_what_is_no_query_is_bad_usage(side, says, db):
    done = invoke("drift", "--before", side, "--after", "all", "--db", db)
    assert (done.exit_code, says in done.stderr) == (2, True)


def test_a_store_that_read_steps_by_other_settings_says_so(tmp_path):
    with open_store(tmp_path / "runs.db") as store:
        for version, name in ((OLD, "find"), (NEW, "search")):
            for _ in range(40):
                store.add_spans(spans_of(agent("a", tool(name)), resource={"service.version": version}))
        assert store.count_runs() == 80
    (tmp_path / "dprov.toml").write_text('[steps.search]\naliases = ["find"]\n')
    assert "`dprov reindex --config " in invoke("drift", *SIDES, "--db", "runs.db").stdout
    invoke("reindex", "--config", "dprov.toml", "--db", "runs.db")
    assert invoke("drift", *SIDES, "--db", "runs.db").exit_code == 0


def prompted(prompt, *tools, version, **options):
    settings = {"gen_ai.system_instructions": prompt, "gen_ai.request.temperature": options.pop("heat", 0.0)}
    root = agent("a", llm(attributes=settings), *map(tool, tools))
    return spans_of(root, resource={"service.version": version}, **options)


def test_causes_are_what_changed_and_not_what_differs_between_runs():
    store = InMemoryTraceStore()
    for number in range(120):
        prompt, context = (
            f"You help with topic {'ab'[number % 2]}.\nThe customer is C{number}.",
            "ab"[number % 2],
        )
        store.add_spans(prompted(prompt + "\nAlways verify.", "verify", "pay", version=OLD, context=context))
        if context == "a":
            store.add_spans(prompted(prompt, "pay", version=NEW, context=context, heat=1.0))
        else:
            store.add_spans(
                prompted(prompt + "\nAlways verify.", "verify", "pay", version="1.6", context=context)
            )
    (finding,) = find_drift(store, SIDES[1], SIDES[3]).findings
    assert [cause.kind for cause in finding.causes] == ["prompt", "parameter"]
    assert "-Always verify." in finding.causes[0].diff
    assert find_drift(store, SIDES[1], "version = 1.6").causes == ()


def test_a_model_that_had_a_trial_before_is_still_the_cause():
    before = release(OLD, 80) + release(OLD, 20, is_broken=True, seed=1)
    after = release(NEW, 10, is_broken=False, seed=1) + release(NEW, 90)
    result = drift_between(build_runs(before), build_runs(after))
    assert [each.message for each in result.findings[0].causes] == ["model gpt-4o -> gpt-4.1"]


def test_releases_that_use_the_same_run_ids(spans):
    store, numbers = InMemoryTraceStore(), {}
    for span in spans:
        name = f"run-{numbers.setdefault(span.trace_id, len(numbers)) % 220}"
        store.add_spans([replace(span, attributes={**span.attributes, "dprov.run.id": name})])
    assert [each.message for each in find_drift(store, SIDES[1], SIDES[3]).causes] == [
        "model gpt-4o -> gpt-4.1"
    ]


def test_users_text_stays_text(tmp_path):
    name = "<img src=x> **b** @all \x1b[31m `x` {0}"
    spans = [
        span
        for number in range(80)
        for span in spans_of(
            agent("a", tool("usual"), tool(name, error=name if number % 2 else None)),
            resource={"service.version": NEW if number % 2 else OLD},
            context=name + str(number % 2),
        )
    ]
    done = invoke(
        "drift", *SIDES, saved(tmp_path / "t.json", spans), "--html", "d.html", "--markdown", "d.md"
    )
    assert (done.exit_code, "\x1b" in done.stdout) == (1, False)
    assert "<img" not in (tmp_path / "d.html").read_text()
    rendered = github_flavored_markdown_to_html((tmp_path / "d.md").read_text())
    assert "&lt;img" in rendered
    assert not any(each in rendered for each in ("<img", "<strong>b", "raw HTML"))
