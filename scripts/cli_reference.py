"""Write docs/cli.md from the commands' own help: python scripts/cli_reference.py"""

from collections import Counter
from pathlib import Path

import click

from dprov_analyzer.cli import dprov

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
_WIDTH = 110


def reference() -> str:
    top = click.Context(dprov, info_name="dprov", terminal_width=_WIDTH, **dprov.context_settings)
    commands = [click.Context(dprov.get_command(top, name), top, name) for name in dprov.list_commands(top)]
    uses = Counter(option for command in commands for option in _options(command))
    shared = [option for option, count in uses.items() if count > 1]
    parts = [
        "# Commands\n",
        f"```text\n{top.get_help()}\n```\n",
        "This page is generated from `--help` by `scripts/cli_reference.py`.\n",
        *(_section(command, shared) for command in commands),
    ]
    formatter = top.make_formatter()
    formatter.write_dl(shared)
    parts.append(f"## Shared options\n\n```text\n{formatter.getvalue()}```\n")
    return "\n".join(parts)


def _options(context: click.Context) -> list[tuple[str, str]]:
    options = [option for option in context.command.params if isinstance(option, click.Option)]
    return [record for option in options if (record := option.get_help_record(context))]


def _section(context: click.Context, shared: list[tuple[str, str]]) -> str:
    """A command's help. Options that other commands word in the same way are only named."""
    formatter, options = context.make_formatter(), _options(context)
    context.command.format_usage(context, formatter)
    context.command.format_help_text(context, formatter)
    if own := [option for option in options if option not in shared]:
        with formatter.section("Options"):
            formatter.write_dl(own)
    context.command.format_epilog(context, formatter)
    names = ", ".join(f"`{option[0].split()[0]}`" for option in options if option in shared)
    also = f"\n[Shared options](#shared-options): {names}.\n" if names else ""
    return f"## {context.info_name}\n\n```text\n{formatter.getvalue()}```\n{also}"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
