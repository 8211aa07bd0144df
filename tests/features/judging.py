"""Judge a run against goldens, both as they are and through their baseline file."""

from dprov_analyzer.gate.baseline_files import parse_baseline
from dprov_analyzer.gate.baseline_writing import baseline_text
from dprov_analyzer.gate.judge import judge

KINDS = ("retrieval", "guardrail", "request")


def findings(goldens, *candidate):
    """The messages on results and requests, for one candidate or the runs of one conversation."""
    saved = [parse_baseline(baseline_text(goldens), "case.toml")]
    direct, from_file = (
        [finding for finding in judge(known, candidate).findings if finding.kind in KINDS]
        for known in (goldens, saved)
    )
    assert [(one.topic, one.fails) for one in from_file] == [(one.topic, True) for one in direct]
    return [finding.message for finding in direct]
