"""The names, stash keys and file options that the plugin's modules share.

pytest loads this module in every project too, so it must stay light.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from dprov_analyzer.pytest_plugin.playback import Playback
    from dprov_otel.case_files.model import Case

NAME = "golden_trace"
# The attribute of a test's report that carries its `Record`, also from one process to another.
RECORD = "dprov_record"
REPORTS = {"html": "a self-contained report", "json": "the verdict as JSON", "markdown": "a job summary"}
# Set while `Executions` runs a test: a function to call in place of its protocol, or None for the usual one.
INNER_PROTOCOL = pytest.StashKey[Callable[[], None] | None]()
RECORDINGS_FOLDER = "dprov_recordings"
PLAYBACK: "pytest.StashKey[Playback]" = pytest.StashKey()
# The cases of all the files that markers name.
CASES: "pytest.StashKey[list[Case]]" = pytest.StashKey()


def file_option(config: pytest.Config, kind: str) -> Path | None:
    """Resolve a file option from where pytest was started, since a test may change directory."""
    given: str | None = config.getoption(f"dprov_{kind}")
    return config.invocation_params.dir / os.path.expanduser(given) if given else None
