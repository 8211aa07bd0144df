"""One comment on a GitHub pull request or a GitLab merge request, kept up to date."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPException
from itertools import count
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from dprov_analyzer.errors import ServerError, SettingsError

_PAGE_SIZE = 100
_TIMEOUT_SECONDS = 30


class CommentRefusedError(ServerError):
    """The token may not do this, as is usual for a pull request from a fork."""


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
    """The thread that this CI job is about, or None when it runs for something else, such as a push."""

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


def publish(thread: Thread, report: str, *, name: str, link: str = "") -> bool:
    """Put the report in the comment of this name, and say whether that comment was there already."""
    marker = f"<!-- dprov-report {quote(name, safe='')} -->"
    footer = f"[Full report](<{quote(link, safe=':/?&=%#')}>)" if link else ""
    body = {"body": "\n\n".join(filter(None, [marker, report.strip(), footer]))}
    is_ours = _author_test(thread)
    for comment in _comments(thread):
        if (comment.get("body") or "").startswith(marker) and is_ours(comment.get(thread.author_key) or {}):
            _call(thread, thread.edit_method, f"{thread.edit_path}/{comment['id']}", body)
            return True
    _call(thread, "POST", thread.comments, body)
    return False


def _author_test(thread: Thread) -> Callable[[dict[str, Any]], bool]:
    """Somebody who pastes the report into a comment of their own must not have it overwritten."""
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
    headers = {"Content-Type": "application/json", "User-Agent": "dprov"}
    request = Request(url, json.dumps(body).encode() if body else None, headers, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {thread.token}")
    try:
        with urlopen(request, timeout=_TIMEOUT_SECONDS) as reply:
            return json.load(reply)
    except HTTPError as error:
        error.close()
        problem = f"{method} {url} got {error.code} {error.reason}"
        if error.code == HTTPStatus.FORBIDDEN:
            raise CommentRefusedError(
                f"{problem}. The token needs `pull-requests: write` on GitHub, or the `api` scope on GitLab. "
                "For a pull request from a fork, GitHub's token is read-only whatever the workflow asks for."
            ) from error
        raise ServerError(problem) from error
    except (OSError, HTTPException, json.JSONDecodeError) as error:
        raise ServerError(f"{method} {url} failed: {error}") from error
