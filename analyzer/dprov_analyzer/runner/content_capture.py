"""The variables that make a command's instrumentation record arguments and messages.

One variable has two vocabularies. OpenTelemetry's GenAI library takes a mode and refuses `true`, while
OpenLIT, Microsoft.Extensions.AI and azure-ai-projects take anything but `true` for "off".
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

from dprov_otel.dialects.switches import ANTHROPIC_SWITCH, GENAI_SWITCH

_YES: Final = ("true", "1", "yes")
_NO: Final = ("false", "0", "no", "no_content")
_BOOLEAN_PROGRAMS: Final = ("dotnet", "openlit-instrument")
_BOOLEAN_PACKAGES: Final = ("openlit", "azure/ai/projects")
_BOOLEAN_IMPORT: Final = re.compile(r"\b(?:import|from) (?:openlit|azure\.ai\.projects)\b")
_MODE_PACKAGE: Final = "opentelemetry/util/genai"
_SCRIPT_CHARS_READ: Final = 100_000


def content_variables(ambient: Mapping[str, str], command: Sequence[str]) -> dict[str, str]:
    """Switch content capture on. A user's own value is kept, and their "off" holds for every library."""
    value = ambient.get(GENAI_SWITCH, "").strip() or (
        "true" if _takes_boolean(command, ambient) else "SPAN_ONLY"
    )
    variables = {GENAI_SWITCH: value}
    if value.lower() not in _NO and not ambient.get(ANTHROPIC_SWITCH):
        variables[ANTHROPIC_SWITCH] = "content"
    return variables


def is_boolean(variables: Mapping[str, str]) -> bool:
    return variables[GENAI_SWITCH].lower() in _YES


def _takes_boolean(command: Sequence[str], ambient: Mapping[str, str]) -> bool:
    """Whether the command needs `true`: by its words and script, or else by its Python's packages."""
    if any(os.path.basename(word).lower().removesuffix(".exe") in _BOOLEAN_PROGRAMS for word in command):
        return True
    if any(map(_BOOLEAN_IMPORT.search, _sources(command))):
        return True
    packages = next(_package_folders(command, ambient), None)
    return (
        packages is not None
        and any((packages / name).is_dir() for name in _BOOLEAN_PACKAGES)
        and not (packages / _MODE_PACKAGE).is_dir()
    )


def _sources(command: Sequence[str]) -> Iterator[str]:
    """Yield the command's Python source. Only the first script counts: a later word may be an input."""
    if "-c" in command[:-1]:
        yield command[command.index("-c") + 1]
    script = next((word for word in command if word.endswith(".py")), "")
    if os.path.isfile(script):
        with suppress(OSError), open(script, encoding="utf-8", errors="replace") as file:
            yield file.read(_SCRIPT_CHARS_READ)


def _package_folders(command: Sequence[str], ambient: Mapping[str, str]) -> Iterator[Path]:
    """Yield the site-packages that hold OpenTelemetry: the program's, then `uv run`'s and the shell's."""
    path = os.pathsep.join(os.get_exec_path(ambient))
    programs = [shutil.which(name, path=path) for name in (*command[:1], "python")]
    own, usual = (
        os.path.dirname(os.path.dirname(os.path.abspath(program))) if program else ""
        for program in (programs[0], programs[-1])
    )
    for prefix in filter(None, (own, ambient.get("VIRTUAL_ENV"), ".venv", usual)):
        for pattern in ("lib/python*/site-packages/opentelemetry", "Lib/site-packages/opentelemetry"):
            yield from (package.parent for package in Path(prefix).glob(pattern))
