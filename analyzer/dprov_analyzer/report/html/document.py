"""The report as a file that holds all it needs and may load nothing."""

import base64
import hashlib

from markupsafe import Markup

from dprov_analyzer.gate.result import GateResult
from dprov_analyzer.report.html.sections import report_of
from dprov_analyzer.report.html.templating import SHARED_SCRIPT, SHARED_STYLES, asset, environment


def html_report(result: GateResult) -> str:
    """A self-contained page: the verdict, its reasons, and the runs side by side."""
    style, script = "\n".join(map(asset, SHARED_STYLES)), asset(SHARED_SCRIPT)
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    template = environment().get_template("report.html")
    return template.render(
        report=report_of(result), policy=Markup(policy), style=Markup(style), script=Markup(script)
    )


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
