"""Fetches an issue by its address, and reads it into a job's request."""

import re
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import ValidationError

from bisectrix.github.client import GitHubClient, Refused, Repository
from bisectrix.github.events import REPOSITORY_NAME, Comment, Issue
from bisectrix.inputs.beside import Keeper
from bisectrix.inputs.linked import with_linked_files
from bisectrix.model.errors import BadInput, Unavailable
from bisectrix.model.request import JobRequest
from bisectrix.propose import extract
from bisectrix.propose.attached import report_request
from bisectrix.settings import Settings

_ADDRESS = re.compile(
    rf"https?://(?:www\.)?(?P<host>[^/]+)/(?P<repository>{REPOSITORY_NAME})/issues/"
    r"(?P<number>\d{1,12})/?(?:\?[^#]*)?(?:#issuecomment-(?P<comment>\d{1,18})|#.*)?",
    re.IGNORECASE | re.ASCII,
)


def request_for(
    issue: Issue,
    comment: Comment | None,
    is_public: bool,
    options: Mapping[str, object],
    settings: Settings,
    keeper: Keeper,
    files: Mapping[str, Path] = {},
) -> JobRequest:
    """A comment's own reproducer, if it has one, is taken in place of the issue's.

    Either may use what is attached to the other. `files` replace attachments of the same name.
    The job of a public issue is public, unless files, models or a clone of one's own are added.
    """
    adds_nothing = not (files or options.get("hub") or options.get("own_repo"))
    options = {"public": is_public and adds_nothing, **options}
    described = {"title": issue.title or None, "source_url": issue.html_url}
    options = {k: v for k, v in described.items() if v} | dict(options)
    # The title often has the release, the error or the one call that shows the bug.
    report = f"{issue.title}\n\n{issue.body}" if issue.title else issue.body
    both = f"{issue.body}\n{comment.body if comment else ''}"
    written = issue.created_at
    with with_linked_files(both, files, settings, needs_github=True) as files:
        if comment and extract(comment.body, dict.fromkeys(files, "")).runnable:
            report, written = comment.body, comment.created_at
        options = {"reported_on": written} | options
        return report_request(options, report, files, keeper)


def fetch(url: str, settings: Settings) -> tuple[Issue, Comment | None, bool]:
    """Also gives whether its repository is public.

    Requests go only to the setting github_api, never to the host that the address names.
    """
    address = _ADDRESS.fullmatch(url.strip())
    if not address:
        raise BadInput(
            f"{url[:200]!r} is not the address of a GitHub issue. Give one like "
            "https://github.com/OWNER/NAME/issues/1, or save the report to a file."
        )
    host, api_host = address["host"].lower(), urlsplit(settings.github_api).netloc.lower()
    elsewhere = BadInput(
        f"{api_host} does not serve {host}. Set BISECTRIX_GITHUB_API to its API, or save the "
        "report to a file."
    )
    if host not in ("github.com", api_host, api_host.removeprefix("api.")):
        raise elsewhere
    try:
        issue, comment, is_public = _fetch(address, settings)
    except Refused as error:
        raise BadInput(
            f"{error}. Check the address; a private repository needs BISECTRIX_GITHUB_TOKEN."
        ) from None
    except ValidationError:
        raise Unavailable(f"{api_host} did not answer with an issue. Check github_api.") from None
    # An Enterprise server may have a repository with the same name as one on github.com.
    if host == "github.com" and urlsplit(issue.html_url or "").hostname not in (None, host):
        raise elsewhere
    return issue, comment, is_public


def _fetch(address: re.Match[str], settings: Settings) -> tuple[Issue, Comment | None, bool]:
    repository = Repository(address["repository"])
    try:
        with closing(GitHubClient(settings)) as client:
            issue = client.call(repository, "GET", f"issues/{address['number']}")
            comment = address["comment"] and client.call(
                repository, "GET", f"issues/comments/{address['comment']}"
            )
            is_public = not client.has_credentials or client.is_public(repository)
    except Refused:
        if not settings.github_app_id:
            raise
        # The App is not installed there, but a public issue can be read without it.
        no_app = {"github_app_id": None, "github_private_key": None}
        return _fetch(address, settings.model_copy(update=no_app))
    return (
        Issue.model_validate(issue),
        Comment.model_validate(comment) if comment else None,
        is_public,
    )
