"""Findings, the settings of steps, and the alignment of two runs that reports draw. No I/O."""
