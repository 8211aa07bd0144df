"""Starts real `dprov ui` and `dprov serve` processes quickly, by forking one that has done their imports.

Run as a program, it reads a folder and a command's words from each line of its input. It prints the
child's process id, and the child prints as the command does.
"""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

_ENDED = "The child has ended."


@contextmanager
def launcher():
    """Gives `launch(folder, *words)`, which starts a server and gives a client for it."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DPROV_")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-P", __file__], env=environment, **pipes) as parent:

        @contextmanager
        def launch(folder, *words):
            print(json.dumps([str(word) for word in (folder, *words)]), file=parent.stdin, flush=True)
            pid, url = _read_until(parent.stdout, r"pid (\d+)"), _read_until(parent.stdout, r"(http://\S+)")
            try:
                if words[0] == "serve":
                    _read_until(parent.stdout, "^(Ready)")
                with httpx.Client(
                    base_url=f"{url.rstrip('/')}/", trust_env=False, verify=False, timeout=60
                ) as client:
                    yield client
            finally:
                with suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGTERM)

        yield launch


def _read_until(lines, pattern):
    for line in lines:
        assert _ENDED not in line
        if match := re.search(pattern, line):
            return match[1]
    raise AssertionError("the launcher has ended")


def _fork_on_request():
    from dprov_analyzer.cli import dprov
    from dprov_analyzer.report.html.templating import environment
    from dprov_analyzer.server.ui import compare_page, run_page, runs_page  # noqa: F401

    templates = environment("dprov_analyzer.server.ui")
    for name in templates.list_templates():
        templates.get_template(name)
    for name in ("ui", "serve"):
        dprov.get_command(None, name)
    for line in sys.stdin:
        folder, *words = json.loads(line)
        if os.fork() == 0:
            os.chdir(Path(folder))
            print(f"pid {os.getpid()}", flush=True)
            try:
                dprov(words, standalone_mode=False)
            except BaseException as error:
                print(_ENDED, repr(error), flush=True)
            os._exit(0)
    with suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    _fork_on_request()
