"""The program of a server's worker. It reads a store's location and then jobs, and answers each.

An answer is None, or the store's error. Any other exception ends the process, as does the end of its input.
"""

import os
import pickle
import signal
import sys
from contextlib import ExitStack, suppress
from importlib import import_module

from dprov_analyzer.errors import StoreError
from dprov_analyzer.runs.price_table import load_table
from dprov_analyzer.store.allocator import tune_allocator, tune_collector
from dprov_analyzer.store.opening import open_store
from dprov_analyzer.store.sql.store import SqlStore


def main() -> None:
    # These may go to the whole process group, and the server still needs its workers while it stops.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # Whatever a library prints must not land among the answers.
    answers = os.dup(1)
    os.dup2(2, 1)
    _prepare()
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError), ExitStack() as stack:
        store = None
        while True:
            message, answer = pickle.load(sys.stdin.buffer), None
            try:
                if isinstance(store, SqlStore):
                    next(store.backlog.run_here([message]))
                else:
                    store = stack.enter_context(open_store(message, create=False))
            except StoreError as error:
                answer = error
            os.write(answers, pickle.dumps(answer))


def _prepare() -> None:
    """Load what every job needs, so that the first does not wait for it."""
    for module in ("otlp.protobuf_parts", "population.gather", "population.profile", "rules"):
        import_module(f"dprov_analyzer.{module}")
    tune_allocator()
    load_table()
    tune_collector()


if __name__ == "__main__":
    main()
