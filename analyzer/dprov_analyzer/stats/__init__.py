"""Statistical tests: counts in, p-values out. No I/O."""
