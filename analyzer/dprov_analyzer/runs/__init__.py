"""Spans to runs: tree, steps, turns, totals and fingerprints. No I/O."""
