"""One comment on a GitHub pull request or a GitLab merge request, kept up to date."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from dprov_analyzer.errors import ServerError, SettingsError
from dprov_analyzer.store.http_client import failure_cause, new_client, request_errors
from dprov_otel.sharing import redact_text

if TYPE_CHECKING:
    import httpx

_PAGE_SIZE = 100
_TIMEOUT_SECONDS = 30
_ATTEMPTS = 4
_MAX_WAIT_SECONDS = 180
# What GitHub asks for after a rate limit that names no time.
_RATE_LIMIT_SECONDS = 60
_MAX_REASON_CHARS = 300


class CommentRefusedError(ServerError):
    """The token may not do this, as is usual for a pull request from a fork."""


class _TemporaryError(ServerError):
    """A failure to retry: after the seconds that the server named, else after a pause that doubles."""

    def __init__(self, problem: str, named_seconds: int | None = None, first_pause_seconds: int = 1) -> None:
        super().__init__(problem)
        self._named_seconds, self._first_pause_seconds = named_seconds, first_pause_seconds

    def pause(self, attempt: int) -> int:
        return self._named_seconds or self._first_pause_seconds << (attempt - 1)


@dataclass(frozen=True)
class Thread:
    """The comments of one pull or merge request. Paths are below `api`."""

    api: str
    token: str = field(repr=False)
    comments: str
    # A comment's id is appended to it.
    edit_path: str
    edit_method: str
    author_key: str


def current_thread(environment: Mapping[str, str]) -> Thread | None:
    """Find the thread that this CI job is about. A job for something else, such as a push, has none."""

    def required(name: str) -> str:
        if value := environment.get(name, "").strip():
            return value
        raise SettingsError(f"the comment needs ${name}, which is not set")

    if environment.get("GITHUB_ACTIONS"):
        event = json.loads(Path(required("GITHUB_EVENT_PATH")).read_bytes())
        if "pull_request" not in event:
            return None
        issues = f"/repos/{required('GITHUB_REPOSITORY')}/issues"
        comments = f"{issues}/{event['pull_request']['number']}/comments"
        api, token = required("GITHUB_API_URL"), required("GITHUB_TOKEN")
        return Thread(api, token, comments, f"{issues}/comments", "PATCH", "user")
    if environment.get("GITLAB_CI"):
        if not (number := environment.get("CI_MERGE_REQUEST_IID")):
            return None
        # Not CI_PROJECT_ID, which for a merge request from a fork is the fork's.
        notes = f"/projects/{required('CI_MERGE_REQUEST_PROJECT_ID')}/merge_requests/{number}/notes"
        return Thread(
            required("CI_API_V4_URL"), required("DPROV_GITLAB_TOKEN"), notes, notes, "PUT", "author"
        )
    raise SettingsError("this is not a GitHub Actions or GitLab CI job, so there is nowhere to comment")


def publish(
    thread: Thread, report: str, *, name: str, link: str = "", notify: Callable[[str], object] | None = None
) -> bool:
    """Put the report in the comment of this name, and say whether that comment was there already.

    Rate limits and outages are waited out, for up to three minutes. `notify` hears of each wait.
    """
    marker = f"<!-- dprov-report {quote(name, safe='')} -->"
    footer = f"[Full report](<{quote(link, safe=':/?&=%#')}>)" if link else ""
    body = {"body": "\n\n".join(filter(None, [marker, redact_text(report).strip(), footer]))}
    waited = attempt = 0
    while True:
        attempt += 1
        try:
            # The search is repeated too, since a request that seemed to fail may have added the comment.
            return _put(thread, marker, body)
        except _TemporaryError as error:
            pause = error.pause(attempt)
            waited += pause
            if attempt == _ATTEMPTS or waited > _MAX_WAIT_SECONDS:
                raise ServerError(f"{error}. Try again in {pause} s or later.") from error
            if notify:
                notify(f"{error}. Trying again in {pause} s.")
            time.sleep(pause)


def _put(thread: Thread, marker: str, body: dict[str, str]) -> bool:
    is_ours = _author_test(thread)
    for comment in _comments(thread):
        if (comment.get("body") or "").startswith(marker) and is_ours(comment.get(thread.author_key) or {}):
            _call(thread, thread.edit_method, f"{thread.edit_path}/{comment['id']}", body)
            return True
    _call(thread, "POST", thread.comments, body)
    return False


def _author_test(thread: Thread) -> Callable[[dict[str, Any]], bool]:
    """Return a test for our own comments, so that a report which someone pasted is never overwritten."""
    try:
        user = _call(thread, "GET", "/user")
    except CommentRefusedError:
        # A workflow's own token belongs to an app, which may not ask who it is.
        return lambda author: author.get("type") == "Bot"
    return lambda author: bool(author.get("id") == user["id"])


def _comments(thread: Thread) -> Iterator[dict[str, Any]]:
    for page in count(1):
        comments = _call(thread, "GET", f"{thread.comments}?per_page={_PAGE_SIZE}&page={page}")
        # GitLab drops hidden notes after paging, so a short page need not be the last.
        if not comments:
            return
        yield from comments


def _call(thread: Thread, method: str, path: str, body: dict[str, str] | None = None) -> Any:
    url = thread.api.rstrip("/") + path
    headers = {"User-Agent": "dprov", "Authorization": f"Bearer {thread.token}"}
    if not (thread.token.isascii() and thread.token.isprintable()):
        raise SettingsError("the token for the comment must be printable ASCII")
    try:
        # A renamed repository redirects. httpx leaves the token out if that leads to another host.
        with new_client(url, timeout=_TIMEOUT_SECONDS, follow_redirects=method == "GET") as client:
            reply = client.request(method, url, json=body, headers=headers)
        if reply.is_success:
            return reply.json()
    except request_errors() as error:
        raise _TemporaryError(f"{method} {url} failed: {failure_cause(error)}") from error
    raise _error_for(reply, f"{method} {url} got {reply.status_code} {reply.reason_phrase}")


def _error_for(reply: "httpx.Response", problem: str) -> ServerError:
    if reason := _stated_reason(reply):
        problem += f" ({reason[:_MAX_REASON_CHARS]!r})"
    named_seconds = _seconds_to_wait(reply)
    is_forbidden = reply.status_code == HTTPStatus.FORBIDDEN
    if reply.status_code == HTTPStatus.TOO_MANY_REQUESTS or (
        is_forbidden and (named_seconds or "rate limit" in reason.lower())
    ):
        return _TemporaryError(f"{problem}, which is a rate limit", named_seconds, _RATE_LIMIT_SECONDS)
    if reply.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return _TemporaryError(problem, named_seconds)
    if is_forbidden:
        return CommentRefusedError(
            f"{problem}. The token needs `pull-requests: write` on GitHub, or the `api` scope on GitLab. "
            "For a pull request from a fork, GitHub's token is read-only whatever the workflow asks for."
        )
    return ServerError(problem)


def _stated_reason(reply: "httpx.Response") -> str:
    try:
        return str(reply.json()["message"])
    except (ValueError, LookupError, TypeError):
        return ""


def _seconds_to_wait(reply: "httpx.Response") -> int | None:
    """Return the wait that the reply asks for, at least 1, or None if it names no time."""
    if (seconds := reply.headers.get("retry-after", "")).isdecimal():
        return max(1, int(seconds))
    # GitHub's headers have the prefix, and GitLab's have none.
    for prefix in ("x-", ""):
        reset = reply.headers.get(f"{prefix}ratelimit-reset", "")
        if reply.headers.get(f"{prefix}ratelimit-remaining") == "0" and reset.isdecimal():
            return max(1, int(reset) - int(time.time()))
    return None
