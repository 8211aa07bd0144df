"""Rebuild, store, compare and gate the runs of an agent."""
