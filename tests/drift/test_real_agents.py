import pytest
from msgspec.structs import replace

from benchmarks.trials import drift
from benchmarks.trials.data import load_tasks
from benchmarks.trials.release import CONTEXTS, between_models
from dprov_analyzer import drift_between
from tests.frameworks import framework_run


@pytest.mark.parametrize("source", ["langgraph-openinference", "pydantic-ai", "vercel-ai"])
def test_real_frameworks_show_the_same_changes(source):
    def side(scenario):
        return [
            replace(framework_run(source, scenario), id=f"{scenario}-{number}", session="")
            for number in range(12)
        ]

    expected = {
        "benign-parallel-order": [],
        "regress-drop-verify": [("removed", "verify")],
        "regress-loop-search": [("loop", "search")],
        "regress-new-tool": [("added", "delete_records")],
        "regress-reorder": [("reordered", "decide")],
        "regress-tool-error": [("failed", "verify")],
    }
    for scenario, findings in expected.items():
        result = drift_between(side("golden"), side(scenario))
        # Copies of one run all share its chance duration.
        assert [(each.kind, each.step) for each in result.findings if each.step] == findings, scenario


def test_random_splits_pass_and_a_new_step_is_named(shared):
    tasks = load_tasks(shared / "traces" / "trials" / "tau-airline-gpt4o.jsonl")
    for name, figure in drift.rows(tasks, count=1, seed=0):
        assert figure.startswith("100.0%" if name.endswith("named") else "0.0%"), name


@pytest.mark.parametrize("context", CONTEXTS)
def test_a_fine_tuned_model_succeeds_more_and_looks_up_less(shared, context):
    result = between_models(shared / "traces" / "releases" / "tau2-fine-tuning.jsonl", context)
    assert [(each.message, each.direction) for each in result.findings] == [
        ("get_details_by_id has fewer calls", "changed"),
        ("the score success has risen", "better"),
    ]
