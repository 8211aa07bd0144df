"""REFs to runs, runs to a verdict."""
