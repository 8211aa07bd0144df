"""Imports modules once, and then forks a process for each `fork_client.py` that connects.

python -P fork_server.py LISTENING_DESCRIPTOR MODULE...

The fork has the client's arguments, folder, environment and streams, and leaves through the interpreter's
usual exit. It is killed if the client is. The server ends when its standard input closes.
"""

import gc
import marshal
import os
import runpy
import select
import signal
import socket
import sys
from importlib import import_module


def accept(listener):
    """Return a client's connection, in a new process."""
    signal.signal(signal.SIGCHLD, lambda *_: os.waitpid(-1, os.WNOHANG))
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        connection, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()
    os._exit(0)


def fork_and_report(connection):
    """Return in a new process. This one waits for it, and tells the client its exit code."""
    ended, running = os.pipe()
    if (child := os.fork()) == 0:
        return
    os.close(running)
    if connection in select.select([connection, ended], [], [])[0]:
        os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        connection.sendall(b"%d" % (code if code >= 0 else 128 - code))
    finally:
        os._exit(0)


def take_streams(descriptors):
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.dup2(descriptors[number], number)
        os.close(descriptors[number])
        errors = "backslashreplace" if name == "stderr" else "surrogateescape"
        stream = open(number, "w" if number else "r", 1, errors=errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def run(arguments):
    """Do as `python -m MODULE ...` or `python SCRIPT ...` does."""
    sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if arguments[0] == "-m":
        sys.argv[:] = arguments[1:]
        sys.path.insert(0, os.getcwd())
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv[:] = arguments
        script = os.path.abspath(arguments[0])
        sys.path.insert(0, os.path.dirname(script))
        runpy.run_path(script, run_name="__main__")


def main(descriptor, *modules):
    for name in modules:
        import_module(name)
    gc.freeze()
    with socket.socket(fileno=int(descriptor)) as listener:
        connection = accept(listener)
    with connection, connection.makefile("rb") as request:
        _, streams, _, _ = socket.recv_fds(connection, 1, 3)
        arguments, folder, environment = marshal.load(request)
        fork_and_report(connection)
    take_streams(streams)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    run(arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
