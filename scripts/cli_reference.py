"""Write docs/cli.md from the commands' own help: python scripts/cli_reference.py"""

from pathlib import Path

import click

from dprov_analyzer.cli import dprov

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
_WIDTH = 110


def reference() -> str:
    top = click.Context(dprov, info_name="dprov", terminal_width=_WIDTH, **dprov.context_settings)
    parts = ["# Commands\n\nGenerated from `--help` by `scripts/cli_reference.py`.\n"]
    parts.append(f"```text\n{top.get_help()}\n```\n")
    for name in dprov.list_commands(top):
        command = dprov.get_command(top, name)
        assert command is not None
        parts.append(f"## {name}\n\n```text\n{click.Context(command, top, name).get_help()}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
