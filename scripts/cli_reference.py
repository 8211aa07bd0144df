"""Write docs/cli.md from the commands' own help: python scripts/cli_reference.py"""

from collections import Counter
from pathlib import Path

import click

from dprov_analyzer.cli import dprov

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
_WIDTH = 110

# An option as help shows it: its names, and what it does.
Row = tuple[str, str]


def reference() -> str:
    top = click.Context(dprov, info_name="dprov", terminal_width=_WIDTH, **dprov.context_settings)
    names = dprov.list_commands(top)
    commands = {name: click.Context(dprov.get_command(top, name), top, name) for name in names}
    uses = Counter(row for command in commands.values() for row in _options(command))
    shared = [row for row, count in uses.items() if count > 1]
    formatter = top.make_formatter()
    formatter.write_dl(shared)
    return "\n".join(
        [
            "# Commands\n",
            _help(top, _options(top)),
            " ".join(f"[{name}](#{name})" for name in names) + "\n",
            "`scripts/cli_reference.py` writes this page from `--help`. "
            "The flags after *Also* are [shared options](#shared-options).\n",
            *(_section(command, shared) for command in commands.values()),
            f"## Shared options\n\n```text\n{formatter.getvalue()}```\n",
        ]
    )


def _options(context: click.Context) -> list[Row]:
    options = [option for option in context.command.params if isinstance(option, click.Option)]
    return [row for option in options if (row := option.get_help_record(context))]


def _section(context: click.Context, shared: list[Row]) -> str:
    """Write a command's section. Options that other commands word in the same way are only named."""
    rows = _options(context)
    names = ", ".join(f"`{row[0].split()[0]}`" for row in rows if row in shared)
    also = f"\nAlso {names}.\n" if names else ""
    return f"## {context.info_name}\n\n{_help(context, [row for row in rows if row not in shared])}{also}"


def _help(context: click.Context, rows: list[Row]) -> str:
    formatter = context.make_formatter()
    usage = [piece for piece in context.command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    formatter.write_text(" ".join([context.command_path, *usage]))
    context.command.format_help_text(context, formatter)
    if rows:
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_dl(rows)
    return f"```text\n{formatter.getvalue()}```\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
