from dprov_analyzer.compare.findings import Status
from dprov_analyzer.gate.result import ContextResult, GateResult, Verdict
from dprov_analyzer.report.terminal import gate_text
from tests.pipeline.results import regressed, removed


def test_in_a_large_suite_each_context_that_passed_takes_one_line():
    noise = (removed("think", status=Status.NOISE), removed("\x1bplan", status=Status.NOISE))
    passed = [ContextResult(f"case {number}", Verdict.PASS, 3, 1, noise) for number in range(25)]
    text = gate_text(GateResult(Verdict.REGRESSION, (regressed(), *passed)))
    assert "verify is gone" in text
    assert "  case 7   within noise: removed think, removed \\x1bplan\n" in text
    assert text.endswith("... and 5 more") and len(text.splitlines()) < 35
