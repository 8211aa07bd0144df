"""Each peer in a virtual environment of its own, installed on first use."""

import subprocess
import sys
import venv
from pathlib import Path

from benchmarks.setting import Setting

_REQUIREMENTS = {
    "dprovenancekit": ("dprovenancekit==0.7.1",),
    # It does not start without the other two.
    "phoenix": ("arize-phoenix==20.26.1", "opentelemetry-sdk<1.46", "opentelemetry-instrumentation>=0.55b0"),
}


def program(setting: Setting, peer: str, name: str) -> Path:
    """One of the commands in a peer's environment."""
    home, requirements = setting.cache / peer, _REQUIREMENTS[peer]
    stamp, wanted = home / "installed.txt", "\n".join((sys.version, *requirements))
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing {requirements[0]} in {home}", file=sys.stderr)
        venv.create(home, clear=True, symlinks=True, with_pip=True)
        subprocess.run([home / "bin" / "pip", "install", "-q", "--no-compile", *requirements], check=True)
        stamp.write_text(wanted)
    return home / "bin" / name
