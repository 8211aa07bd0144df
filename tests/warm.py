"""Programs that start with their imports done, since importing takes longer than most of what tests run.

Each is a real process, forked from one that has imported the modules. It is not its caller's child, and
signals do not reach it. So tests of signals, terminals, memory and imports use `sys.executable` instead.
"""

import atexit
import os
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

STARTUP = Path(__file__).with_name("startup")
_ANALYZER = ("cli.run", "cli.baseline", "server.otlp_grpc", "store.sqlite")
_SDK = [
    *(f"dprov_otel.{name}" for name in ("configuration", "decorator", "runs")),
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
]
_MODULES = {
    "dprov": [f"dprov_analyzer.{name}" for name in _ANALYZER],
    "sdk": _SDK,
    "pytest": [*_SDK, "pytest", "pdb", "dprov_analyzer.cli.run"],
    "langchain": [*_SDK, "langchain.agents", "langchain_openai", "openai.resources.chat"],
}
_until_exit = ExitStack()
atexit.register(_until_exit.close)


def python_with(imports):
    """The path of a `python` that has one of these sets of modules loaded. It takes a script or `-m`."""
    return _fork_server(imports) if os.name == "posix" else Path(sys.executable)


@cache
def dprov_script():
    """The path of a `dprov`. No other program is in its folder."""
    installed = Path(sys.executable).with_name("dprov")
    return _script("dprov", python_with("dprov"), installed) if os.name == "posix" else installed


@cache
def _fork_server(imports):
    address = str(_new_folder() / "socket")
    # NumPy's pool of threads would not survive a fork.
    environment = {"PYTHONUTF8": "1", "OPENBLAS_NUM_THREADS": "1", "LANGSMITH_TRACING": "false"}
    environment |= {"PATH": os.environ["PATH"], "PYTHONPATH": os.environ["PYTHONPATH"]}
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        descriptor = listener.fileno()
        command = [sys.executable, "-P", STARTUP / "fork_server.py", str(descriptor), *_MODULES[imports]]
        server = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, pass_fds=[descriptor])
    _until_exit.enter_context(server)
    return _script("python", sys.executable, "-IS", STARTUP / "fork_client.py", address)


def _script(name, *command):
    path = _new_folder() / name
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)
    return path


def _new_folder():
    return Path(_until_exit.enter_context(TemporaryDirectory(prefix="dprov-")))
