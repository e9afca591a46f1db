"""Fetches an issue by its address, and reads it into a job's request."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import ValidationError

from bisectrix.github.client import GitHubClient, Refused, Repository
from bisectrix.github.events import REPOSITORY_NAME, Comment, Issue, is_reply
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
# A reply often quotes the bot, whose words are not the reporter's. A session's ">>>" stays.
_QUOTATION = re.compile(r"(?m)(?:\A|(?<=\n\n)|(?<=\n\r\n))(?:>(?: .*|\r)?(?:\n|\Z))+")
_MOST_REPLIES = 10
_T = TypeVar("_T")


def request_for(
    issue: Issue,
    comment: Comment | None,
    is_public: bool,
    options: Mapping[str, object],
    settings: Settings,
    keeper: Keeper,
    files: Mapping[str, Path] = {},
    replies: Sequence[Comment] = (),
) -> JobRequest:
    """A comment's own reproducer, if it has one, is taken in place of the issue's.

    The reporter's `replies` count as part of the issue. Each may use what is attached to another.
    `files` replace attachments of the same name.
    The job of a public issue is public, unless files, models or a clone of one's own are added.
    """
    adds_nothing = not (files or options.get("hub") or options.get("own_repo"))
    options = {"public": is_public and adds_nothing, **options}
    described = {"title": issue.title or None, "source_url": issue.html_url}
    options = {k: v for k, v in described.items() if v} | dict(options)
    texts = [_QUOTATION.sub("", reply.body) for reply in replies]
    everything = "\n".join([issue.body, *texts, comment.body if comment else ""])
    with with_linked_files(everything, files, settings, needs_github=True) as files:

        def has_script(text: str) -> bool:
            return extract(text, dict.fromkeys(files, "")).runnable

        # Of two scripts the first is tried first, and one in a reply is meant to replace the other.
        scripts = [text for text in texts[::-1] if has_script(text)]
        # The title often has the release, the error or the one call that shows the bug.
        parts = [issue.title, *scripts, issue.body, *(t for t in texts if t not in scripts)]
        report, written = "\n\n".join(filter(None, parts)), issue.created_at
        if comment and has_script(comment.body):
            report, written = comment.body, comment.created_at
        return report_request({"reported_on": written} | options, report, files, keeper)


def replies_on(
    issue: Issue, repository: Repository, client: GitHubClient, delivered: Comment | None
) -> list[Comment]:
    """The reporter's latest comments. One that was just `delivered` may not be listed yet."""
    listed = client.items(repository, f"issues/{issue.number}/comments") if issue.comments else ()
    comments = {one.id: one for one in [*map(Comment.model_validate, listed), delivered] if one}
    return [one for one in comments.values() if is_reply(issue, one)][-_MOST_REPLIES:]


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
    repository = Repository(address["repository"])

    def read(client: GitHubClient) -> tuple[Issue, Comment | None, bool]:
        issue = Issue.model_validate(client.call(repository, "GET", f"issues/{address['number']}"))
        # An Enterprise server may have a repository with the same name as one on github.com.
        if host == "github.com" and urlsplit(issue.html_url or "").hostname not in (None, host):
            raise elsewhere
        comment = None
        if address["comment"]:
            path = f"issues/comments/{address['comment']}"
            comment = Comment.model_validate(client.call(repository, "GET", path))
        return issue, comment, client.is_public(repository)

    return with_client(read, settings)


def with_client(read: Callable[[GitHubClient], _T], settings: Settings) -> _T:
    try:
        with closing(GitHubClient(settings)) as client:
            return read(client)
    except ValidationError:
        raise Unavailable("GitHub did not answer with an issue. Check github_api.") from None
    except Refused as error:
        if not settings.github_app_id:
            raise BadInput(
                f"{error}. Check the address; a private repository needs BISECTRIX_GITHUB_TOKEN."
            ) from None
    # The App is not installed there, but a public repository can be read without it.
    no_app = {"github_app_id": None, "github_private_key": None}
    return with_client(read, settings.model_copy(update=no_app))
