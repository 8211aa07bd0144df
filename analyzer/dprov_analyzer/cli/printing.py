"""How commands print JSON, warnings and colour."""

import os
import sys
from typing import Any

import click

from dprov_analyzer.gate.refs import Side
from dprov_analyzer.gate.result import Verdict
from dprov_analyzer.report.console import Paint, coloured, plain
from dprov_analyzer.report.data import json_bytes
from dprov_analyzer.report.text import printable


def exit_if_empty(*sides: Side) -> None:
    for side in sides:
        if not (side.runs or side.baselines):
            click.echo(f"dprov: no run: {printable('; '.join(side.empty))}", err=True)
            sys.exit(Verdict.INCONCLUSIVE.exit_code)


def paint() -> Paint:
    """Choose colour on a terminal, unless $NO_COLOR is set."""
    return coloured if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else plain


def warn(message: str) -> None:
    click.echo(f"dprov: warning: {printable(message)}", err=True)


def echo_json(value: Any) -> None:
    click.echo(json_bytes(value))
