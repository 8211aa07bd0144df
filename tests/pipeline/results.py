"""Gate results for the tests of the CI reports."""

from dprov_analyzer.compare.findings import Change, Comparison, Finding, Mark, Row, Severity, Status
from dprov_analyzer.gate.result import ContextResult, GateResult, Metric, Verdict
from dprov_analyzer.runs.model import Run, Step

AWKWARD_TEXTS = [
    "<img src=x> </details> <!-- note -->",
    "**bold** _it_ [link](page) ![image](picture) ~~gone~~ $x^2$",
    "@team/name #12 GH-12 !34 :tada: deadbeef1 www.example.com someone@example.com",
    "`one` ``two`` ```",
    "`" * 90 + " @name",
    "a | b \\| c \\",
    "first\n# heading\n```\n/close\r\n::error::second ##[error]third",
    "\x1b[31mred\x00\x07\u202e\ud800\uffff",
    "{{ 7 * 7 }} ${{ github.ref }} &amp; ]]> [[ATTACHMENT|notes.txt]]",
    "1. item",
    "---",
    " ",
]


def removed(step, context="refund", **fields):
    fields = {"severity": Severity.HIGH, "message": f"{step} is gone", "status": Status.REGRESSION, **fields}
    return Finding("removed", step=step, context=context, **fields)


def aligned(names, edits):
    steps = [Step(seq, seq, seq, name) for seq, name in enumerate(names)]
    rows = [
        Row(Mark(mark), None if mark == "+" else step, None if mark == "-" else step)
        for step, mark in zip(steps, edits, strict=True)
    ]
    return Comparison(Run(id="golden"), Run(id="candidate"), tuple(rows), ())


def regressed(context="refund", step="verify"):
    comparison = aligned(["search", step, "decide"], "=-=")
    return ContextResult(context, Verdict.REGRESSION, 3, 1, (removed(step, context),), comparison)


def overpaid():
    change = Change("amount", 25, 250, Severity.MEDIUM)
    finding = Finding(
        "changed",
        Severity.MEDIUM,
        "refund",
        "refund gets another amount",
        changes=(change,),
        status=Status.REGRESSION,
    )
    return GateResult(Verdict.REGRESSION, (ContextResult("refund", Verdict.REGRESSION, 1, 1, (finding,)),))


def mixed():
    noise = removed("think", "exchange", status=Status.NOISE, evidence="in 2 of 3 golden runs")
    return GateResult(
        Verdict.REGRESSION,
        (
            regressed(),
            ContextResult("upgrade", Verdict.INCONCLUSIVE, 3, 0, doubts=("no candidate has this context",)),
            ContextResult("exchange", Verdict.PASS, 3, 1, (noise,)),
            ContextResult("novel", Verdict.PASS, 0, 1),
        ),
        metrics=(Metric("tokens", 1200, 2400, over_budget=True), Metric("duration", None, None)),
        advice=("Record more goldens with --repeat, as in `dprov run --repeat 3`.",),
    )


def saying(text):
    """A result with the text in every place that can hold a user's."""
    quiet = Finding(
        text,
        Severity.LOW,
        text,
        text,
        text,
        evidence=f"{text}!",
        changes=(Change(text, text.replace("\ud800", ""), 1, Severity.LOW),),
    )
    contexts = (
        regressed(text, text),
        ContextResult(text, Verdict.INCONCLUSIVE, doubts=(text,)),
        ContextResult(text, Verdict.PASS, 1, 1, (quiet,)),
    )
    return GateResult(Verdict.REGRESSION, contexts, (removed(text),), (text,), notes=(text,), advice=(text,))
