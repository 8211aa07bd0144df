"""Last week's good runs, exported from Langfuse, become cases and goldens."""

import json
from pathlib import Path

from tests.cases.support import LOOP, rows, support
from tests.cli import invoke, saved
from tests.otlp.platforms import langfuse_trace


def add(*options):
    return invoke("add-case", "week.json", "--cases", "cases.jsonl", "--baselines", "baselines", *options)


def test_runs_with_one_input_are_the_goldens_of_one_case():
    week = [
        *(support("search", "refund") for _ in range(3)),
        support("search", asked="Where is it?"),
        support("refund", error="It crashed"),
        support(*LOOP, asked="Again"),
        support("search", asked=None),
    ]
    scores = [{"name": "thumbs", "value": 1}]
    Path("week.json").write_text(json.dumps([langfuse_trace(spans, scores=scores) for spans in week]))
    done = add("--json")
    assert [row["input"] for row in rows()] == ["Refund A-1", "Where is it?"]
    refund, where = (row["id"] for row in rows())
    assert json.loads(done.stdout)["goldens"] == {refund: 3, where: 1} and "left out 3 runs" in done.stderr
    assert json.loads(add("--json").stdout)["goldens"] == {} and len(rows()) == 2
    for steps, code in ((["search", "refund"], 0), (["refund"], 1)):
        now = [*support(*steps, context=refund), *support("search", asked="Where is it?", context=where)]
        gate = invoke("gate", "--golden", "baselines", "--candidate", saved(Path("now.json"), now))
        assert gate.exit_code == code, gate.output


def test_with_no_good_run_nothing_is_written():
    Path("week.json").write_text(json.dumps(langfuse_trace(support("refund", error="It crashed"))))
    done = add()
    assert done.exit_code == 2 and "can be a golden" in done.stderr and not Path("cases.jsonl").exists()
