"""All findings on an answer have one name, and differ in their detail."""

from typing import Final

from dprov_analyzer.compare.findings import Affects, Severity
from dprov_analyzer.features.model import Kind, Proof

ANSWER: Final = "answer"
# Two answers agree by chance too easily.
LEAST_GOLDENS: Final = 3


def answer_kind(says: str, severity: Severity = Severity.HIGH, proof: Proof = Proof.USUAL) -> Kind:
    return Kind(ANSWER, severity, Affects.OUTCOME, f"the answer {says}", "such an answer", proof)
