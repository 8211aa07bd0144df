"""Drift in what only whole runs show: arguments, actions, and the traits that families of features give."""

import json
from random import Random
from uuid import UUID

import pytest

from dprov_analyzer import Policy, Settings, StepPolicy, build_runs, drift_between, open_store
from dprov_analyzer.drift import details
from dprov_analyzer.features.model import Feature, Trait
from dprov_analyzer.features.steps import FAILED
from tests.cli import invoke
from tests.drift.populations import told
from tests.servers import get, running
from tests.spans import START_NS, agent, spans_of, tool


def spans(version, steps, count=60):
    """`steps` makes a run's steps from the run's number and a source of chance."""
    random, about = Random(version), {"service.version": str(version)}
    return [
        span
        for number in range(version * count, (version + 1) * count)
        for span in spans_of(steps(number, random), resource=about, start_ns=START_NS + number * 10**9)
    ]


def between(before, after, count=60, **settings):
    sides = build_runs(spans(0, before, count)), build_runs(spans(1, after, count))
    return drift_between(*sides, Settings(**settings))


def calling(name, arguments, **options):
    def steps(number, random):
        return agent(
            "a", tool(name, arguments(number, random) if callable(arguments) else arguments, **options)
        )

    return steps


def answering(text):
    return lambda number, _: agent("a", tool("look"), attributes={"dprov.run.answer": text(number)})


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({"amount": 25}, {"amount": 2500}, "the amount of refund rose by 9,900% at the median"),
        ({"amount": "25.00"}, {"amount": "2.50"}, "the amount of refund fell by 90% at the median"),
        ({"amount": 25}, {"amount": -25}, "the amount of refund fell by 200% at the median"),
        (
            {"to": {"method": "card"}},
            {"to": {"method": "voucher"}},
            "the to.method of refund is voucher more often",
        ),
        (
            {"reason": "damaged"},
            {"reason": "no longer needed"},
            "the reason of refund is no longer needed more often",
        ),
        ({"priority": "P3"}, {"priority": "P1"}, "the priority of refund is P1 more often"),
        ({"dry_run": True}, {"dry_run": False}, "the dry_run of refund is false more often"),
        ({"n": 1, "tenant_id": 7}, {"n": 1}, "refund is given tenant_id less often"),
    ],
)
def test_an_argument_that_changes(before, after, message):
    (finding,) = between(calling("refund", before), calling("refund", after)).findings
    assert (finding.kind, finding.step, finding.message) == ("changed", "refund", message)
    assert len(finding.runs) == 3


def test_amounts_that_vary_and_an_enum_that_shifts():
    def refunds(scale, weights):
        return calling(
            "refund",
            lambda _, random: {
                "cents": scale * random.randrange(1000, 9000),
                "method": random.choices(["card", "voucher", "cash"], weights)[0],
            },
        )

    usual = refunds(1, (8, 1, 1))
    assert between(usual, usual, 120).verdict == "pass"
    found = between(usual, refunds(100, (4, 5, 1)), 120).findings
    assert {(finding.detail, finding.statistic) for finding in found} == {
        ("cents", "median"),
        ("method", "share"),
    }
    assert len(found) == 2


def test_ids_dates_secrets_and_wording_are_no_drift():
    def arguments(number, random):
        is_after = number >= 60
        return {
            "order": number + 1,
            "customer_id": random.randrange(100) + 5000 * is_after,
            "ticket": f"T-{random.randrange(3) + 1000 + 100 * is_after}",
            "request": str(UUID(int=random.getrandbits(128), version=4)),
            "city": "".join(random.choices("abcdefgh", k=6)),
            "day": f"2025-10-{10 + is_after}",
            "api_key": ("oldsecret", "newsecret")[is_after],
            "card": "[REDACTED]" if is_after else "visa",
            "query": ("refund policy", "what is the policy on refunds?")[is_after],
            "seats": {f"2025-11-{10 + is_after}": 2},
        }

    result = between(calling("look", arguments), calling("look", arguments))
    assert (told(result), result.verdict) == ([], "pass")


def test_arguments_that_are_ignored_or_not_captured_are_no_drift():
    policy = Policy({"refund": StepPolicy(ignore_arguments=("amount",))})
    assert not between(*(calling("refund", {"amount": n}) for n in (25, 2500)), policy=policy).findings
    assert not between(calling("bash", {"command": "git push"}), calling("bash", None)).findings


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("npm test && git push", "git push", "bash: npm test is gone"),
        ("git push", "git push --force", "bash: git push is given --force more often"),
        ("ls && git push", "git push", None),
    ],
)
def test_actions(before, after, message):
    result = between(*(calling("bash", {"command": command}) for command in (before, after)))
    assert told(result) == ([message] if message else [])


@pytest.mark.parametrize(
    ("text", "message", "direction"),
    [
        ('<tool_call>{"a": 1}</tool_call>', "the answer holds the markup of a tool call", "worse"),
        (
            "Wir haben Ihnen das Geld für die Bestellung schon überwiesen.",
            "the answer's language is German",
            "changed",
        ),
        ("", "the answer is empty", "worse"),
    ],
)
def test_what_the_answer_family_says_of_a_run(text, message, direction):
    usual = "We have already sent you the money for the order."
    result = between(answering(lambda _: usual), answering(lambda number: text if number % 2 else usual))
    (finding,) = result.findings
    assert (finding.kind, finding.direction) == ("answer", direction)
    assert finding.message.startswith(message)


def test_a_new_family_needs_only_its_traits(monkeypatch):
    feature = Feature(
        "late",
        lambda reading: {"clock": reading.run.start_ns >= START_NS + 60 * 10**9},
        lambda cell: (),
        traits=lambda _, is_late: [Trait(FAILED)] if is_late else [],
    )
    monkeypatch.setattr(details, "FEATURES", [feature])
    assert told(between(calling("look", {}), calling("look", {}))) == ["clock fails more often"]


def test_a_rare_step_is_read_though_most_runs_are_not(monkeypatch):
    monkeypatch.setattr(details, "MOST_RUNS", 40)

    def traffic(amount):
        return lambda number, _: agent(
            "a", tool("look") if number % 10 else tool("refund", {"amount": amount})
        )

    assert told(between(traffic(25), traffic(50), 200)) == ["the amount of refund rose by 100% at the median"]


@pytest.mark.usefixtures("in_empty_folder")
def test_an_argument_is_in_every_report_and_comes_through_a_server(tmp_path):
    sides = "--before", "version = 0", "--after", "version = 1"
    with open_store("runs.db") as store:
        for version, amount in enumerate((24.5, 2500)):
            store.add_spans(spans(version, calling("refund", {"amount": amount}), 40))
        with running(store) as server:
            remote = json.loads(invoke("drift", *sides, "--server", server.http_url, "--json").stdout)
            page = get(server, "/drift", params={"before": sides[1], "after": sides[3]})
    (finding,) = remote["findings"]
    assert (finding["before"], finding["after"]) == (24.5, 2500)
    done = invoke("drift", *sides, "--db", "runs.db", "--html", "d.html", "--markdown", "d.md")
    for text in (done.stdout, (tmp_path / "d.html").read_text(), (tmp_path / "d.md").read_text()):
        assert "24.5" in text and "2,500" in text and finding["runs"][0] in text
    assert "the amount of refund rose" in page.text
    (tmp_path / "dprov.toml").write_text('steps.refund.ignore_arguments = ["amount"]')
    assert invoke("drift", *sides, "--db", "runs.db").exit_code == 0


def test_a_search_that_comes_back_empty():
    found, empty = (
        calling("search", {}, result={"documents": documents})
        for documents in ([{"source": "a", "text": "b"}], [])
    )
    assert told(between(found, empty)) == ["search returns no documents more often"]
