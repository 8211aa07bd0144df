"""The templates' environment, which escapes all of users' text, and pages that stand alone as files."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from dprov_analyzer import figures
from dprov_analyzer.report.findings import Grade
from dprov_analyzer.report.html import values
from dprov_analyzer.report.text import as_json, counted

SHARED_STYLES = ("base.css", "verdict.css", "comparison.css", "drift.css", "lineup.css")
SHARED_SCRIPT = "differences.js"

_PACKAGE = "dprov_analyzer.report.html"
# A browser drops or obeys these without a trace, so that two different names could look the same.
_UNSEEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@cache
def environment(*packages: str) -> Environment:
    """Load the reports' templates, and those of further packages."""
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
    templates.globals.update(figures=figures, Grade=Grade)
    return templates


def asset(name: str, package: str = _PACKAGE) -> str:
    return files(package).joinpath("assets", name).read_text(encoding="utf-8")


def standalone(template: str, **context: object) -> str:
    """Render a file that holds all it needs, and may load nothing. It has no `links` to other pages."""
    style, script = "\n".join(map(asset, SHARED_STYLES)), asset(SHARED_SCRIPT)
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    page = environment().get_template(template)
    return page.render(context, policy=Markup(policy), style=Markup(style), script=Markup(script), links=None)


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _spell_out_controls(value: Any) -> Any:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSEEN.sub(lambda match: match[0].encode("unicode_escape").decode(), value)
    return value
