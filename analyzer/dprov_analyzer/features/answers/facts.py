"""The facts that a text states."""

from dprov_analyzer.features.digests import Hidden
from dprov_analyzer.features.prose import facts_of, lasting_facts


def numbers_and_identifiers(text: str, run_start_ns: int) -> frozenset[Hidden]:
    """Find those that a text states, but for dates, UUIDs and others that differ from run to run."""
    written = facts_of(text)
    return frozenset(Hidden.of(fact, written[fact]) for fact in lasting_facts(text, run_start_ns))
