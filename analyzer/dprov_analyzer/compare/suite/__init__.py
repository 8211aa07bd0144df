"""Findings across contexts, weighed against how much the goldens vary."""
