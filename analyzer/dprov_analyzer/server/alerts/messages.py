"""What the webhook is sent: JSON, with `text` for Slack and Mattermost, and `content` for Discord.

They give meaning to some fields, such as `type`, `channel` and `priority`, so none here is named so.
"""

import re
import uuid
from collections.abc import Sequence
from html import escape, unescape
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from dprov_analyzer.figures import shorten
from dprov_analyzer.report.data import Data, finding_data
from dprov_analyzer.report.redaction import redacted
from dprov_analyzer.report.text import counted, printable
from dprov_analyzer.server.alerts.digest import MAX_FINDINGS, AnomalyGroup, Digest
from dprov_analyzer.store.aggregates import Release

if TYPE_CHECKING:
    from dprov_analyzer.drift.result import DriftFinding, DriftResult

_LINES_SHOWN = 8
_CAUSES_SHOWN = 2
_SENTENCE_CHARACTERS = 240
_NAME_CHARACTERS = 60
# Slack makes links of addresses and bare domains even in code, and both may act on a mention.
_AFTER_WHICH_TO_BREAK = re.compile(r"@|:(?=//)|\](?=\()|(?<=\w)\.(?=[^\W\d_]{2})")
_SLACK_LINK = re.compile(r"<([^<>|]+)\|([^<>]+)>")
_DISCORD_CHARACTERS = 2000
_ZERO_WIDTH_SPACE = "\u200b"


def literal(text: str, width: int = _NAME_CHARACTERS) -> str:
    """Users' text as inline code, which is the one way to switch markup off in every chat.

    Slack has no escape for `*` or a backtick, and Mattermost ignores `mrkdwn: false`.
    """
    line = shorten(printable(text), width).replace("`", "'").strip() or '""'
    # In code, Mattermost shows an escaped `>` as it is written.
    line = line.replace(" -> ", " → ")
    line = _AFTER_WHICH_TO_BREAK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", line)
    return f"`{escape(line, quote=False)}`"


def anomaly_message(digest: Digest, site: str) -> bytes:
    """The message for a digest. `site` is the address of the UI, or empty if there is none."""
    findings = [_group_data(group, site) for group in digest.groups]
    is_one = digest.count == 1
    link = findings[0]["link"] if is_one else _address(site, "", q="anomalous")
    heading = "dprov found an anomaly." if is_one else f"dprov found {digest.count:,} anomalies."
    shown = digest.groups[:_LINES_SHOWN]
    lines = [heading if is_one else heading + _link(link, "All runs with anomalies")]
    lines += [_group_line(group, data["link"]) for group, data in zip(shown, findings, strict=False)]
    if rest := digest.count - sum(group.count for group in shown):
        lines.append(f"• and {rest:,} more")
    return _message("anomaly", lines, findings, link=link, count=digest.count)


def _group_data(group: AnomalyGroup, site: str) -> Data:
    about = {name: getattr(group, name) for name in ("service", "version", "environment", "count", "runs")}
    return finding_data(group.finding) | about | {"link": _address(site, "run", id=group.lasting_id)}


def _group_line(group: AnomalyGroup, link: str | None) -> str:
    finding = group.finding
    facts = [str(finding.severity), f"rule {literal(finding.rule or finding.kind)}"]
    if where := " ".join(filter(None, (group.service, group.version, group.environment))):
        facts.append(f"in {literal(where)}")
    if group.count > 1:
        facts.append(counted(group.count, "time"))
    label = "The run" if group.count == 1 else "The first run"
    return f"• {literal(finding.message, _SENTENCE_CHARACTERS)} ({', '.join(facts)}).{_link(link, label)}"


def drift_message(
    result: "DriftResult", release: Release, previous: str, queries: Sequence[str], site: str
) -> bytes:
    """The message for a version that drifted. `queries` select the runs before and after."""
    from dprov_analyzer.report.drift import finding_data as drift_data

    result = redacted(result)
    link = _address(site, "drift", before=queries[0], after=queries[1])
    service = literal(release.service) if release.service else "the service"
    where = f" in {literal(release.environment)}" if release.environment else ""
    lines = [
        f"dprov found drift in {service}{where}, from {literal(previous)} "
        f"({counted(result.before.runs, 'run')}) to {literal(release.version)} "
        f"({counted(result.after.runs, 'run')}).{_link(link, 'What changed')}"
    ]
    lines += [
        f"• {literal(f'{finding.message}: {finding.evidence}', _SENTENCE_CHARACTERS)}"
        for finding in result.findings[:_LINES_SHOWN]
    ]
    if rest := len(result.findings[_LINES_SHOWN:]):
        lines.append(f"• and {rest:,} more")
    causes = [*result.causes, *(cause for finding in result.findings for cause in finding.causes)]
    sentences = list(dict.fromkeys(cause.message for cause in causes))[:_CAUSES_SHOWN]
    lines += [f"Possible cause: {literal(sentence, _SENTENCE_CHARACTERS)}" for sentence in sentences]
    about = {
        "service": release.service,
        "version": release.version,
        "environment": release.environment,
        "previous_version": previous,
        "link": link,
    }
    findings = [drift_data(_without_diffs(finding)) | about for finding in result.findings[:MAX_FINDINGS]]
    return _message("drift", lines, findings, link=link, count=len(result.findings))


def _without_diffs(finding: "DriftFinding") -> "DriftFinding":
    """Drop the diffs. They hold lines of prompts, which are for those who may read the store."""
    return replace(finding, causes=tuple(replace(cause, diff=()) for cause in finding.causes))


def _message(event: str, lines: Sequence[str], findings: Sequence[Data], **more: Any) -> bytes:
    """Encode a message. The first finding's fields are repeated at the top, for simple receivers."""
    own = {"id": str(uuid.uuid4()), "event": event, "text": "\n".join(lines), **more}
    for_chats = {"unfurl_links": False, "content": _for_discord(lines), "allowed_mentions": {"parse": []}}
    return msgspec.json.encode(own | findings[0] | own | {"findings": findings} | for_chats)


def _for_discord(lines: Sequence[str]) -> str:
    """The text in Markdown, with as many whole lines as Discord takes."""
    lines = [unescape(_SLACK_LINK.sub(r"[\2](<\1>)", line)) for line in lines]
    # Its limit is counted in UTF-16.
    while len(lines) > 1 and len("\n".join(lines).encode("utf-16-le", "replace")) > 2 * _DISCORD_CHARACTERS:
        lines.pop()
    return "\n".join(lines)[:_DISCORD_CHARACTERS]


def _address(site: str, page: str, **parameters: str) -> str | None:
    return f"{site}/{page}?{urlencode(parameters)}" if site else None


def _link(address: str | None, label: str) -> str:
    return f" <{escape(address, quote=False)}|{label}>" if address else ""
