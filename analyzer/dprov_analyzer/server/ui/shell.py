"""Write the shell commands that pages offer. Each names the store, files or server that holds its runs."""

import os
import re
import shlex
from dataclasses import dataclass, replace

from starlette.requests import Request

from dprov_analyzer.runs.model import RunSummary
from dprov_analyzer.server.launch import Launch

# These write to a store, so they cannot be pointed at a server.
_WRITERS = ("run", "import")
_TAKEN_BY = {
    "--config": ("gate", "compare", "run", "baseline", "diff", "anomalies", "stability", "drift", "add-case"),
    "--rules": ("gate", "anomalies"),
    "--allow-incomplete": ("gate", "compare", "run", "baseline", "anomalies"),
}
# A command would take such an id for an option, or for another kind of REF.
_MISREAD = re.compile("-|context:|label:|query:", re.IGNORECASE)


@dataclass(frozen=True)
class Shell:
    launch: Launch
    # The reader may be on another machine than the store.
    is_exposed: bool = False
    # The server's address. A downloaded file may outlive the server, so its commands have none.
    address: str = ""

    def at(self, request: Request) -> "Shell":
        """Return a copy with the address by which this browser reaches the server."""
        return replace(self, address=str(request.base_url).rstrip("/"))

    @property
    def is_on_url(self) -> bool:
        return "://" in self.launch.db

    @property
    def store(self) -> str:
        """The option that names the store, if one can. A URL is never shown, as it may hold a password."""
        if self.is_on_url:
            return '--db "$DPROV_DB"'
        path = os.path.abspath(os.path.expanduser(self.launch.db))
        return f"--db {shlex.quote(path)}" if self.launch.db else ""

    def line(self, command: str, *words: str | RunSummary) -> str:
        """Write a command that works from any folder. Empty if no command can name these runs."""
        runs = [word for word in words if isinstance(word, RunSummary)]
        refs, source = {run.id: run.id for run in runs}, ""
        if runs and all(run.trace_id in self.launch.files for run in runs):
            refs = {run.id: os.path.abspath(self.launch.files[run.trace_id]) for run in runs}
        else:
            source = self._source(command)
            if runs and (not source or any(map(_MISREAD.match, refs.values()))):
                return ""
        texts = [word if isinstance(word, str) else refs[word.id] for word in words]
        end = texts.index("--") if "--" in texts else len(texts)
        parts = shlex.join(texts[:end]), source, shlex.join([*self._options(command), *texts[end:]])
        line = " ".join(filter(None, ("dprov", command, *parts)))
        # A page could not show these as they are.
        return line if line.isprintable() and "`" not in line else ""

    def _source(self, command: str) -> str:
        if command in _WRITERS or (self.store and not (self.is_exposed or self.is_on_url)):
            return self.store
        return f"--server {shlex.quote(self.address)}" if self.address else ""

    def _options(self, command: str) -> list[str]:
        launch, words = self.launch, []
        for name, path in (("--config", launch.config), ("--rules", launch.rules)):
            if path and command in _TAKEN_BY[name]:
                words += [name, os.path.abspath(path)]
        if launch.allow_incomplete and command in _TAKEN_BY["--allow-incomplete"]:
            words.append("--allow-incomplete")
        return words
