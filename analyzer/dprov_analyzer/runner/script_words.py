"""Placeholders in a shell script. The shell gets each value in a variable, and never reads it as code."""

import re
from collections.abc import Callable

# A placeholder that is a word by itself, in quotes or not; or else something that hides one from the shell.
_PIECE = re.compile(
    r"""(?<![^\s(])(?P<quote>["']?)(?P<word>\{[\w-]+\})(?P=quote)(?![^\s;&|)<>])"""
    r"""|'[^']*'|"(?:\\.|[^"\\])*"|\\.|(?<!\S)\#[^\n]*""",
    re.DOTALL,
)


def with_variables(script: str, is_placeholder: Callable[[str], bool]) -> tuple[str, dict[str, str]]:
    """Replace each placeholder by a variable. Returns the script, and the variable of each placeholder."""
    variables: dict[str, str] = {}

    def rewritten(piece: re.Match[str]) -> str:
        if not (piece["word"] and is_placeholder(piece["word"])):
            return piece[0]
        name = variables.setdefault(piece["word"], f"DPROV_VALUE_{len(variables) + 1}")
        return f'"${name}"'

    return _PIECE.sub(rewritten, script), variables
