"""`dprov comment`"""

import os
from functools import partial
from typing import TextIO

import click


@click.command("comment")
@click.argument("report", type=click.File(encoding="utf-8-sig", errors="replace"))
@click.option("--name", default="dprov", help="Tells this comment from other gates'.")
@click.option("--link", default="", metavar="URL", help="Where the full report is.")
def command(report: TextIO, name: str, link: str) -> None:
    """Keep one pull request comment up to date with a --markdown report.

    For GitHub Actions (with $GITHUB_TOKEN) and GitLab CI (with $DPROV_GITLAB_TOKEN).

    \b
    dprov comment report.md
    """
    from dprov_analyzer.runner.comment import current_thread, publish

    thread = current_thread(os.environ)
    if thread is None:
        click.echo("No comment: this job is not for a pull or merge request.")
    elif publish(thread, report.read(), name=name, link=link, notify=partial(click.echo, err=True)):
        click.echo("Updated the comment.")
    else:
        click.echo("Added a comment.")
