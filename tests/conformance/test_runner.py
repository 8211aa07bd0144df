import json
import shutil
from dataclasses import replace

from click.testing import CliRunner

from conformance.__main__ import main
from conformance.derivation import VECTORS, check_vectors
from conformance.scenarios import SCENARIOS, check_scenarios, score


def test_our_vectors_and_the_scenarios_pass():
    result = CliRunner().invoke(main, catch_exceptions=False)
    assert result.stdout.endswith("62 passed, 0 failed\n"), result.stdout
    assert "Validation scenarios: 13 of 13" in result.stdout
    assert "precision 1.000, recall 1.000, F1 1.000" in result.stdout
    assert result.exit_code == 0


def test_the_published_vectors_pass(shared):
    result = CliRunner().invoke(main, [str(shared / "spec-v1" / "vectors")], catch_exceptions=False)
    assert "v1 vectors: 23 of 23" in result.stdout, result.stdout


def test_a_wrong_published_vector_fails_the_run(shared, tmp_path):
    folder = shutil.copytree(shared / "spec-v1" / "vectors", tmp_path / "v1", copy_function=shutil.copyfile)
    file = folder / "run_fingerprint.json"
    file.write_text(file.read_text().replace("Analyzer", "Other"))
    result = CliRunner().invoke(main, [str(folder)], catch_exceptions=False)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "84 passed, 1 failed")


def test_a_folder_with_no_vectors_is_no_pass(tmp_path):
    assert CliRunner().invoke(main, [str(tmp_path)]).exit_code == 2


def test_a_wrong_vector_of_ours_fails(tmp_path):
    vector = json.loads((VECTORS / "genai-agent.json").read_bytes())
    vector["runs"][0]["steps"][2]["engine"] = "other"
    (tmp_path / "wrong.json").write_text(json.dumps(vector))
    assert [result.passed for result in check_vectors(tmp_path)] == [False]


def test_a_finding_that_was_not_expected_costs_precision():
    three_found_one_expected = replace(SCENARIOS[0], findings=SCENARIOS[0].findings[:1])
    assert score(check_scenarios([three_found_one_expected])) == (1 / 3, 1.0, 0.5)
