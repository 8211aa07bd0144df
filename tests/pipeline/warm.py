"""Run `dprov` in a fork of a process that has imported it, since the imports take longer than most commands.

The fork has its own folder, environment and streams, and leaves through the interpreter's usual exit.
"""

import atexit
import json
import os
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

_MODULES = ("cli.run", "cli.baseline", "runner.case_runner", "server.otlp_grpc", "store.sqlite")
_own = threading.local()


def run_warm(arguments, folder, environment):
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [Path(scratch, name) for name in ("stdout", "stderr")]
        order = [arguments, os.path.abspath(folder), environment, list(map(str, outputs))]
        # A test that times out leaves its parent busy, so that one is not used again.
        parent, _own.parent = getattr(_own, "parent", None) or _start(environment), None
        print(json.dumps(order), file=parent.stdin, flush=True)
        status = int(parent.stdout.readline())
        _own.parent = parent
        return subprocess.CompletedProcess(arguments, status, *(path.read_text() for path in outputs))


def _start(environment):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    # NumPy's pool of threads would not survive a fork.
    clean = {"PATH": environment["PATH"], "PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1"}
    parent = subprocess.Popen([sys.executable, "-P", __file__], env=clean, text=True, **pipes)
    atexit.register(lambda: (parent.kill(), parent.communicate()))
    return parent


def _wait_for_order():
    """Return, in a fork, what it is to run."""
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def main():
    for name in _MODULES:
        import_module(f"dprov_analyzer.{name}")
    sys.argv[1:], folder, environment, outputs = _wait_for_order()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    import_module("dprov_analyzer.cli").main()


if __name__ == "__main__":
    main()
