"""The files in which a client may find its provider's address: `.env` files and Anthropic's profiles."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from dprov_analyzer.errors import SettingsError

_ASSIGNMENT: Final = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*["']?([^\s"'#]+)""", re.MULTILINE
)
_DOTENV_NAME: Final = re.compile(r"(?!.*(?:example|sample|template|dist))(?:\.env(?:\..+)?|.+\.env)")
_SKIPPED_FOLDERS: Final = ("node_modules", "venv", "site-packages")
_FOLDER_DEPTH: Final = 2


class FileValue(NamedTuple):
    value: str
    path: str


def dotenv_values() -> dict[str, FileValue]:
    """Read the variables in any `.env` file that an agent which starts here may load."""
    values: dict[str, FileValue] = {}
    here = Path.cwd()
    # Loaders search upwards, from the working directory or from the agent's own file.
    for path in (*_dotenv_files(Path(), _FOLDER_DEPTH), *(folder / ".env" for folder in here.parents)):
        with suppress(OSError):
            text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
            for name, value in _ASSIGNMENT.findall(text):
                values.setdefault(name, FileValue(value, str(path)))
    return values


def _dotenv_files(folder: Path, depth: int) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
        yield from (folder / entry.name for entry in entries if _DOTENV_NAME.fullmatch(entry.name))
        for entry in entries if depth else ():
            if (
                entry.is_dir(follow_symlinks=False)
                and entry.name[0] != "."
                and entry.name not in _SKIPPED_FOLDERS
            ):
                yield from _dotenv_files(folder / entry.name, depth - 1)


def anthropic_profile_address(ambient: Mapping[str, str]) -> str | None:
    """Read the `base_url` of the profile that Anthropic's client would use, or "". None if it uses none."""
    if ambient.get("ANTHROPIC_API_KEY") or ambient.get("ANTHROPIC_AUTH_TOKEN"):
        return None
    if os.name == "nt":
        default = Path(ambient.get("APPDATA", ""), "Anthropic")
    else:
        default = Path(ambient.get("HOME", ""), ".config", "anthropic")
    folder = Path(ambient.get("ANTHROPIC_CONFIG_DIR") or default)
    path = folder / "active_config"
    try:
        active = path.read_text(encoding="utf-8").strip() if path.is_file() else ""
        path = folder / "configs" / f"{ambient.get('ANTHROPIC_PROFILE') or active or 'default'}.json"
        return str(json.loads(path.read_bytes()).get("base_url") or "")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, AttributeError):
        raise SettingsError(
            f"{path} cannot be read, so dprov cannot tell where Anthropic's client would go. "
            "Set ANTHROPIC_BASE_URL"
        ) from None
