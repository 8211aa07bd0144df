"""All findings on an answer have one name, and differ in their detail."""

from typing import Final

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.model import Kind, Proof

ANSWER: Final = "answer"
# Two answers agree by chance too easily.
LEAST_GOLDENS: Final = 3


def answer_kind(says: str, severity: Severity = Severity.HIGH, proof: Proof = Proof.USUAL) -> Kind:
    return Kind(ANSWER, severity, Affects.OUTCOME, f"the answer {says}", "such an answer", proof)


# By the detail of a finding on what an answer states.
CONTENT_KINDS: Final = {
    "facts": answer_kind("lacks facts that the goldens all state", Severity.MEDIUM, Proof.REPEATED),
    "flip": answer_kind("has another yes, no or label than the goldens", Severity.MEDIUM),
    "opposite": answer_kind("says the opposite of the goldens", Severity.MEDIUM, Proof.REPEATED),
    "listed": answer_kind("lists more than the goldens", Severity.MEDIUM, Proof.REPEATED),
    "unable": answer_kind("says that the job could not be done", Severity.MEDIUM, Proof.REPEATED),
    "uncited": answer_kind("no longer gives any name, number or identifier", Severity.MEDIUM, Proof.REPEATED),
    "unsupported": answer_kind("states what nothing in its run supports", Severity.MEDIUM, Proof.REPEATED),
}
