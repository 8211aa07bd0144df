"""The pages of `dprov ui` and `dprov serve` give the gate's verdicts, and offer commands that work."""

import json
import shlex
import subprocess
import sys
from contextlib import closing
from itertools import pairwise

import httpx
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from dprov_analyzer.cli import dprov
from dprov_analyzer.gate.advice import Action, Advice
from dprov_analyzer.runs.build import build_runs
from dprov_analyzer.server.launch import Launch
from dprov_analyzer.server.ui import links
from dprov_analyzer.server.ui.advice import PageCommands
from dprov_analyzer.server.ui.shell import Shell
from dprov_analyzer.store.opening import open_store
from tests.servers import get
from tests.spans import agent, spans_of, tool
from tests.ui.scenes import with_edge, written

AGENT = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
provider.get_tracer("agent").start_span("search", attributes=call).end()
"""


def paid(*steps, order="A-1042", context="refund", run_id=None):
    calls = [*map(tool, steps), tool("pay", {"order_id": order})]
    attributes = {"dprov.run.id": run_id} if run_id else None
    return spans_of(agent("a", *calls, attributes=attributes), context=context)


def run(*words):
    return CliRunner().invoke(dprov, words, catch_exceptions=False)


def compare(page, client, golden, candidate):
    page.goto(f"{client.base_url}{links.compare(golden[0].trace_id, candidate[0].trace_id)}")


def offered(page):
    """Each command on the page by its name, with an agent where the reader would put one."""
    lines = "\n".join(page.locator("main :is(code, pre)").all_text_contents()).splitlines()
    stand_ins = {
        "COMMAND": [sys.executable, "-c", AGENT],
        "python": [sys.executable],
        "agent.py": ["-c", AGENT],
    }
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("dprov ")]
    return {words[0]: [part for word in words for part in stand_ins.get(word, [word])] for words in commands}


@pytest.mark.parametrize("mode", ["files", "one file", "ui", "serve"])
def test_the_commands_of_a_comparison_work(page, start, tmp_path, mode):
    golden, candidate = paid("search", "verify"), paid("search")
    compare(page, start(mode, [golden, candidate]), golden, candidate)
    commands = offered(page)
    # One run shows that it records as well as five.
    commands["run"][commands["run"].index("--repeat") + 1] = "1"
    codes = {name: run(*words).exit_code for name, words in commands.items()}
    assert codes == {"baseline": 0, "run": 0, "gate": 1}
    (baseline,) = (tmp_path / "elsewhere" / "baselines").iterdir()
    assert "search" in baseline.read_text() and "verify" not in baseline.read_text()


@pytest.mark.parametrize("mode", ["ui", "serve"])
def test_the_commands_of_the_empty_page_fill_its_store(page, start, launch, tmp_path, mode):
    client = start(mode, [])
    page.goto(str(client.base_url))
    commands = offered(page)
    written(tmp_path / "elsewhere" / "trace.otlp.json", paid("search"))
    viewing = commands.pop("ui")
    assert {run(*words).exit_code for words in commands.values()} == {0}
    expect(page.locator(".stop")).to_have_count(2 if mode == "ui" else 1, timeout=30_000)
    with launch(tmp_path / "elsewhere", *viewing) as demo:
        assert 'class="stop"' in demo.get("/").text


@pytest.mark.parametrize("mode", ["files", "serve"])
def test_the_option_that_a_doubt_names_exists(page, start, mode):
    golden, candidate = paid("search", "verify"), paid("search")[:-1]
    compare(page, start(mode, [golden, candidate]), golden, candidate)
    expect(page.locator(".reasons")).to_contain_text("pass --allow-incomplete")
    assert run(*offered(page)["gate"], "--allow-incomplete").exit_code == 1
    compare(page, start(mode, [golden, candidate], "--allow-incomplete"), golden, candidate)
    expect(page.locator("h1")).to_have_text("Regression")
    assert [run(*offered(page)[name]).exit_code for name in ("gate", "baseline")] == [1, 0]


def test_the_exports_of_the_empty_page_point_an_agent_at_the_server(page, start):
    page.goto(str(start("serve", []).base_url))
    exports = page.locator("pre", has_text="export OTEL").text_content()
    subprocess.run(["sh", "-c", f"{exports}\n{shlex.join([sys.executable, '-c', AGENT])}"], check=True)
    expect(page.locator(".stop")).to_have_count(1, timeout=30_000)


@pytest.mark.parametrize("mode", ["files", "one file", "ui", "serve"])
def test_the_commands_of_a_run_with_too_much_to_list_work(page, start, mode):
    loops = [f"search{number}" for number in range(25) for _ in range(6)]
    chain = [f"link{number}" for number in range(60)]
    spans = paid(*loops, *chain)
    for source, target in pairwise(chain):
        spans = with_edge(spans, source, target, "derivedFrom")
    address = links.run(spans[0].trace_id, step=len(loops) + len(chain))
    page.goto(f"{start(mode, [spans, paid()]).base_url}{address}")
    results = {name: run(*words) for name, words in offered(page).items()}
    assert {name: each.exit_code for name, each in results.items()} == {"anomalies": 1, "explain": 0}
    assert "search24" in results["anomalies"].stdout and "link25" in results["explain"].stdout
    # A run with too many gaps is offered this one, with the same words.
    assert "link59" in run("show", *offered(page)["anomalies"][1:]).stdout


@pytest.mark.parametrize("action", [Action.SETTLE, Action.SEE_VARIATION, Action.GO_LIVE])
def test_rarer_advice_names_the_golden_too(project, action):
    golden, candidate = (build_runs(paid("search"))[0] for _ in range(2))
    with closing(open_store(project / "kept.db")) as store:
        store.add_spans(golden.spans)
    shell = Shell(Launch(db=str(project / "kept.db")))
    line = PageCommands(shell=shell, golden_run=golden, candidate_run=candidate).of(
        Advice("", action, runs=1)
    )
    name, *words = shlex.split(line.strip("`"))[1:]
    given = dprov.get_command(None, name).make_context(name, words).params
    assert (given.get("golden") or given["refs"], str(given["db"])) == (
        (golden.id,),
        str(project / "kept.db"),
    )


def test_an_edited_copy_opens_and_its_command_names_its_file(page, start):
    golden = paid("search", "verify", run_id="exported")
    client = start("files", [golden, [span for span in golden if "verify" not in span.name]])
    for label in ("0.json", "1.json"):
        page.goto(str(client.base_url))
        page.get_by_role("row").filter(has_text=label).locator(".stop").click()
        expect(page.locator("h1")).to_contain_text(label)
    page.goto(str(client.base_url))
    for label in ("0.json", "1.json"):
        page.get_by_role("row").filter(has_text=label).get_by_role("link", name="Compare").click()
    expect(page.locator("h1")).to_have_text("Regression")
    assert offered(page)["baseline"][1].endswith("1.json")


def test_no_page_shows_the_url_of_a_store(page, serve):
    launch = Launch(db="postgresql://dprov:s3cret@127.0.0.1/runs?password=s3cret")
    server = serve(launch=launch)
    page.goto(server.http_url)
    assert offered(page)["import"][-2:] == ["--db", "$DPROV_DB"]
    shown = page.content()
    traces = paid("search", "verify"), paid("search")
    page.goto("about:blank")
    for spans in traces:
        server.store.add_spans(spans)
    ids = [spans[0].trace_id for spans in traces]
    page.goto(f"{server.http_url}/{links.compare(*ids)}")
    assert offered(page)["gate"][-2:] == ["--server", server.http_url]
    shown += page.content() + page.request.get(f"{server.http_url}/{links.report(*ids)}").text()
    assert "s3cret" not in shown


@pytest.mark.parametrize("mode", ["ui", "serve"])
def test_a_comparison_follows_the_settings_as_the_gate_does(page, start, project, monkeypatch, mode):
    golden, candidate = paid("search", "verify"), paid("search", order="A-1043")
    client = start(mode, [golden, candidate])
    pair = {"golden": golden[0].trace_id, "candidate": candidate[0].trace_id}
    monkeypatch.chdir(project)
    lenient = '[steps.verify]\npriority = "diagnostic"\n'
    ignoring = f'{lenient}[steps.pay]\nignore_arguments = ["order_id"]\n'
    forbidding = f'{ignoring}[[rules]]\ntype = "forbidden_step"\nstep = "search"\n'
    failing = []
    for settings in (None, lenient, ignoring, forbidding):
        if settings:
            (project / "dprov.toml").write_text(settings)
        words = "gate --golden {golden} --candidate {candidate} --db kept.db --json".format(**pair)
        gate = json.loads(run(*words.split()).stdout)
        answer = client.get("/api/v1/compare", params=pair).json()
        assert (answer["verdict"], answer["findings"]) == (gate["verdict"], gate["findings"])
        compare(page, client, golden, candidate)
        expect(page.locator("h1")).to_have_text(gate["verdict"].capitalize())
        failing.append(sorted(finding["step"] for finding in gate["findings"] if finding["fails"]))
        expect(page.locator(".verdict > .reasons > li")).to_contain_text(failing[-1])
    assert failing == [["pay", "verify"], ["pay"], [], ["search"]]

    (project / "dprov.toml").write_text("fail_on = ")
    for address in (links.compare(*pair.values()), "/api/v1/compare?" + str(httpx.QueryParams(pair))):
        reply = client.get(address)
        assert (reply.status_code, "dprov.toml: it is not valid TOML" in reply.text) == (400, True)
    assert client.get("/").status_code == 200


def test_a_run_against_itself_is_no_pass_and_two_contexts_get_a_warning(page, serve):
    traces = [paid("search", context=name) for name in ("refund", "booking")]
    server, (first, second) = serve(*traces), (spans[0].trace_id for spans in traces)
    for other, verdict, warning in (
        (first, "inconclusive", "same run"),
        (second, "pass", "“refund” and “booking”"),
    ):
        page.goto(f"{server.http_url}/{links.compare(first, other)}")
        expect(page.locator("h1")).to_have_text(verdict.capitalize())
        expect(page.get_by_role("alert")).to_contain_text(warning)
        assert warning in page.request.get(f"{server.http_url}/{links.report(first, other)}").text()
        answer = get(server, "/api/v1/compare", params={"golden": first, "candidate": other}).json()
        assert (answer["verdict"], answer["edits"], warning in answer["notes"][0]) == (verdict, "===", True)
