"""Python runs this at the start of each process that a test starts. See `tests/conftest.py`."""

import atexit
import gc

# Imports make many objects and little garbage. By default, scanning them takes a third of a short process.
gc.set_threshold(50_000)
atexit.register(gc.freeze)
