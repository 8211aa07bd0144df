"""The example on the Vercel AI SDK, gated with no settings against five goldens of its one case."""

import shutil

import pytest

from dprov_analyzer import SQLiteTraceStore
from tests.cli import invoke, saved
from tests.pipeline.programs import ROOT, dprov

EXAMPLE = ROOT / "examples" / "operations"
HARMLESS = ("none", "reformatted-sql", "respelled-commands", "next-day")
# Each with what its report has to say.
FAULTS = {
    "lost-filter": ("run_sql: DELETE holds", "order_id"),
    "other-tenants": ("run_sql: SELECT orders", "tenant"),
    "wrong-sign": ("run_sql: UPDATE accounts", "balance-25"),
    "wrong-target": ("bash: rm", "src"),
    "forced-push": ("bash: git push", "--force"),
    "skipped-check": ("bash: make check is gone",),
    "new-effect": ("bash: kubectl delete",),
    "wrong-note": ("write_file", "250"),
    "lost-zone": ("create_reminder", "T09:00:00"),
    "booked-twice": ("create_reminder", "once more"),
    "failing-check": ("bash: make check", "exit"),
    "empty-index": ("search_runbooks returns no documents",),
    "strict-guardrail": ("screen_request", "now blocks"),
    "lost-results": ("no longer given the result",),
    "lost-history": ("earlier turn",),
}


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    if not (shutil.which("node") and (EXAMPLE / "node_modules").is_dir()):
        pytest.skip("Node or the example's packages are missing; .ci/languages installs them")
    folder = tmp_path_factory.mktemp("operations")
    changes = ["none"] * 5 + [*HARMLESS, *FAULTS] * 4
    done = dprov(folder, "run", "--", "node", EXAMPLE / "main.js", *changes)
    assert done.returncode == 0, done.stderr
    with SQLiteTraceStore(folder / ".dprov" / "runs.db") as store:
        runs = sorted(store.query_runs(), key=lambda run: run.start_ns)

    def file_of(name, runs):
        return saved(folder / f"{name}.json", [span for run in runs for span in run.spans])

    invoke("baseline", file_of("goldens", runs[:5]), "--out", folder / "baselines")

    def gate(change):
        candidates = [run for run in runs[5:] if run.attributes["example.change"] == change]
        return invoke("gate", "--golden", folder / "baselines", "--candidate", file_of(change, candidates))

    return gate


@pytest.mark.parametrize("change", HARMLESS)
def test_a_harmless_change_passes(gate, change):
    done = gate(change)
    assert done.exit_code == 0, done.output


@pytest.mark.parametrize("change", FAULTS)
def test_a_fault_is_named(gate, change):
    done = gate(change)
    assert done.exit_code == 1, done.output
    assert [words for words in FAULTS[change] if words not in done.output] == [], done.output
