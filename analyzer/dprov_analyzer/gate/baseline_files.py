"""Baseline files: their names, and reading them."""

import re
from hashlib import sha256
from pathlib import Path
from typing import Any, Final

from dprov_analyzer.baseline.file.document import Document, StepTable
from dprov_analyzer.baseline.file.reading import baseline_of
from dprov_analyzer.baseline.model import VERSION, Baseline
from dprov_analyzer.errors import SettingsError
from dprov_analyzer.rules.tables import table, typed
from dprov_analyzer.settings import parse_toml, read_text

_SETTINGS_FILES: Final = ("dprov.toml", "pyproject.toml")
# Lower case alone, so that no two of these are one file on a file system that ignores case.
_SAFE_NAME: Final = re.compile(r"[a-z0-9_][a-z0-9_-]{0,79}")
_RESERVED: Final = re.compile(r"con|prn|aux|nul|com\d|lpt\d|dprov|pyproject")
_NAME_WIDTH: Final = 80


def file_name(context: str) -> str:
    """Name a case's file after it where that is safe everywhere, or else by what is safe and a digest."""
    if _SAFE_NAME.fullmatch(context) and not _RESERVED.fullmatch(context):
        return f"{context}.toml"
    stem = re.sub(r"[^a-z0-9_]+", "-", context.lower())[-_NAME_WIDTH:].strip("-")
    if not stem or _RESERVED.fullmatch(stem):
        stem = f"_{stem}"
    return f"{stem}.{sha256(context.encode(errors='surrogatepass')).hexdigest()[:10]}.toml"


def baseline_files(folder: Path) -> list[Path]:
    """List the baseline files right in the folder, by name."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() == ".toml"
        and path.name.lower() not in _SETTINGS_FILES
        and not path.name.startswith(".")
        and path.is_file()
    )


def read_folder(folder: Path) -> dict[str, Baseline]:
    """Read the baselines, by the context inside each, since a file may be renamed."""
    found: dict[str, Baseline] = {}
    for baseline in map(read_baseline, baseline_files(folder) if folder.exists() else ()):
        other = found.setdefault(baseline.context, baseline)
        if other is not baseline:
            raise SettingsError(f"{other.source} and {baseline.source} have the same context. Remove one.")
    return found


def read_baseline(path: Path) -> Baseline:
    return parse_baseline(read_text(path), str(path))


def parse_baseline(text: str, source: str) -> Baseline:
    try:
        return _baseline(parse_toml(text, source), source)
    except ValueError as error:
        raise SettingsError(f"{source}: {error}") from None
    except RecursionError:
        raise SettingsError(f"{source}: it is nested too deeply") from None


def _baseline(values: dict[str, Any], source: str) -> Baseline:
    if "version" not in values or "context" not in values:
        raise SettingsError(f"{source}: it is not a baseline: it lacks a version or a context")
    if isinstance(values["version"], int) and values["version"] > VERSION:
        raise SettingsError(
            f"{source}: its format is version {values['version']!r}, and this dprov reads version {VERSION}. "
            "Upgrade dprov-otel."
        )
    values = table(values, source, Document.__struct_fields__)
    steps = table(values.get("steps", {}), f"{source}: steps")
    values["steps"] = {name: _step(step, f"{source}: steps.{name}") for name, step in steps.items()}
    if values["version"] in range(1, VERSION):
        from dprov_analyzer.baseline.file.older import Observed, converted

        observed = typed(values.pop("observed", {}), Observed, f"{source}: observed")
        return converted(typed(values, Document, source), observed, source)
    for setup in table(values.get("setups", {}), f"{source}: setups").values():
        if isinstance(setup, dict) and isinstance(lines := setup.get("prompt"), list):
            setup["prompt"] = "\n".join(map(str, lines))
    return baseline_of(typed(values, Document, source), source)


def _step(value: Any, where: str) -> StepTable:
    values = table(value, where, StepTable.__struct_fields__, lists=("after", "ignore", "keep"))
    if isinstance(values.get("arguments"), dict):
        values["arguments"] = [values["arguments"]]
    return typed(values, StepTable, where)
