"""The measurements of docs/benchmarks.md. `python -m benchmarks --help` says how to run them."""
