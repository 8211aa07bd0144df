"""What `dprov run` is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from dprov_analyzer.store.opening import StoreLocation


@dataclass(frozen=True)
class RunOptions:
    """The command's options, under the names of their flags."""

    program: tuple[str, ...]
    golden: tuple[str, ...]
    cases: Path | None
    # Of --case.
    patterns: tuple[str, ...]
    jobs: int
    case_timeout: float
    script: bool
    loop: bool
    label: str | None
    context: str | None
    repeat: int
    max_reruns: int | None
    confirm: int
    # Is also set by --accept-routes.
    accept: bool
    accept_routes: bool
    record: Path | None
    playback: Path | None
    on_miss: str
    # None waits while more spans are likely.
    wait: float | None
    db: StoreLocation
    # Standard output is then for the report alone, and the command's own goes to standard error.
    as_json: bool
