"""The template environment, in which users' text can only ever be text."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dprov_analyzer import figures
from dprov_analyzer.report.html import values
from dprov_analyzer.report.text import as_json, counted

SHARED_STYLES = ("base.css", "verdict.css", "comparison.css", "drift.css", "lineup.css")
SHARED_SCRIPT = "differences.js"

_PACKAGE = "dprov_analyzer.report.html"
# A browser drops or obeys these without a trace, so that two different names could look the same.
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@cache
def environment(*packages: str) -> Environment:
    """The report's templates, and those of further packages."""
    templates = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, _PACKAGE)]),
        autoescape=True,
        finalize=_spell_out_controls,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update(
        counted=counted,
        number="{:,}".format,
        dollars=figures.dollars,
        duration=figures.duration,
        moment=figures.moment,
        percent=figures.percent,
        points=figures.points,
        as_json=as_json,
        clip=values.clip,
        short_id=values.short_id,
        glance=values.glance,
        fields=values.fields,
        contrast=values.contrast,
    )
    return templates


def asset(name: str, package: str = _PACKAGE) -> str:
    return files(package).joinpath("assets", name).read_text(encoding="utf-8")


def _spell_out_controls(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSEEN.sub(lambda match: match[0].encode("unicode_escape").decode(), value)
    return value
