"""Parses a webhook delivery, and decides whether it asks anything of the bot."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from bisectrix.github.client import Repository
from bisectrix.github.comment import is_marked
from bisectrix.inputs.bot_command import parse_command, parse_verify
from bisectrix.model.errors import BadInput
from bisectrix.settings import Settings

EVENTS = ("issues", "issue_comment")
REPOSITORY_NAME = r"[A-Za-z0-9_-]+/[A-Za-z0-9_.-]*[A-Za-z0-9_-][A-Za-z0-9_.-]*"
_CLOSES = r"(?P<closes>\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +)?"
_MOST_MENTIONS = 50


def _storable(value: object) -> object:
    """Without NULs and lone surrogates, which the database refuses."""
    if isinstance(value, str):
        return value.replace("\0", "").encode(errors="replace").decode()
    return "" if value is None else value


_Text = Annotated[str, BeforeValidator(_storable)]
_Id = Annotated[int, Field(ge=0, lt=2**63)]
_Time = Annotated[datetime, AfterValidator(lambda at: at.replace(tzinfo=at.tzinfo or UTC))]


class _Account(BaseModel):
    login: _Text
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


class _Label(BaseModel):
    name: _Text


class Issue(BaseModel):
    number: _Id
    title: _Text = ""
    body: _Text = ""
    html_url: str | None = None
    state: str = "open"
    labels: list[_Label] = []
    user: _Account | None = None
    comments: int = 0  # how many
    created_at: _Time | None = None
    updated_at: _Time | None = None
    pull_request: object = None


class Comment(BaseModel):
    id: _Id | None = None
    user: _Account | None = None
    body: _Text = ""
    created_at: _Time | None = None


class _Repository(BaseModel):
    id: _Id | None = None
    full_name: str = Field(max_length=200, pattern=f"^{REPOSITORY_NAME}$")
    private: bool = True


class _Installation(BaseModel):
    id: _Id


class _Changes(BaseModel):
    """Where a transferred issue went: issues/transferred.schema.json in octokit/webhooks."""

    new_issue: Issue | None = None
    new_repository: _Repository | None = None


class Payload(BaseModel):
    """The part that the bot reads of an `issues` or `issue_comment` delivery."""

    action: str
    issue: Issue
    repository: _Repository
    sender: _Account
    comment: Comment | None = None
    label: _Label | None = None
    installation: _Installation | None = None
    changes: _Changes | None = None


class Cause(StrEnum):
    ISSUE = "issue"  # the label, or a new issue where all are triaged
    EDIT = "edit"  # of an issue's title or text
    REPLY = "reply"  # the reporter's comment, or an edit of one
    COMMAND = "command"
    VERIFY = "verify"  # that command, on a pull request
    STATE = "state"  # closed, reopened, transferred, or gone


class Event(BaseModel):
    cause: Cause
    payload: Payload

    @property
    def issue_key(self) -> str:
        return self.key_of(self.payload.issue.number)

    def key_of(self, number: int) -> str:
        """By the repository's id, which survives a change of its name."""
        repository = self.payload.repository
        return f"{repository.id or repository.full_name.lower()}#{number}"

    @property
    def repository(self) -> Repository:
        name, installation = self.payload.repository.full_name, self.payload.installation
        return Repository(name, installation.id if installation else None)

    @property
    def at_new_place(self) -> "Event | None":
        """For a transfer: the same event, about the issue where it is now."""
        changes = self.payload.changes
        if not (changes and changes.new_issue and changes.new_repository):
            return None
        place = {"issue": changes.new_issue, "repository": changes.new_repository}
        return Event(cause=self.cause, payload=self.payload.model_copy(update=place))

    @property
    def issues_named(self) -> list[int]:
        """This repository's issues in the title and the text: first those that it closes."""
        issue, name = self.payload.issue, re.escape(self.repository.name)
        before = rf"(?<![\w/])(?:{name})?#|https?://[\w.:-]+/{name}/issues/"
        text = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", f"{issue.title}\n{issue.body}")
        found = re.findall(rf"{_CLOSES}(?:{before})(\d{{1,12}})\b", text, re.IGNORECASE)
        found.sort(key=lambda pair: not pair[0])
        return [int(number) for _, number in found if int(number) != issue.number][:_MOST_MENTIONS]

    @property
    def is_withdrawn(self) -> bool:
        """The issue was deleted, or moved to where the public cannot read it."""
        if moved := self.at_new_place:
            return moved.payload.repository.private
        return self.cause is Cause.STATE and self.payload.action == "deleted"

    @property
    def closed(self) -> bool:
        if self.cause is Cause.STATE:
            return self.payload.action != "reopened"
        return self.payload.issue.state == "closed"

    @property
    def at(self) -> datetime | None:
        comment = self.payload.comment if self.payload.action == "created" else None
        return (comment and comment.created_at) or self.payload.issue.updated_at


def event_of(name: str, payload: Payload, settings: Settings) -> Event | None:
    cause = _cause(name, payload, settings)
    return Event(cause=cause, payload=payload) if cause else None


def _cause(name: str, payload: Payload, settings: Settings) -> Cause | None:
    action, issue = payload.action, payload.issue
    is_new_comment = name == "issue_comment" and action == "created" and not payload.sender.is_bot
    comment = payload.comment.body if payload.comment and is_new_comment else ""
    if issue.pull_request is not None:
        return Cause.VERIFY if _has_command(comment, parse_verify) else None
    if name == "issues" and action in ("closed", "reopened", "deleted", "transferred"):
        return Cause.STATE  # even by a bot, as when stale issues are closed
    if payload.sender.is_bot:
        return None
    if name == "issue_comment":
        if _has_command(comment, parse_command):
            return Cause.COMMAND
        is_news = payload.comment and action != "deleted" and is_reply(issue, payload.comment)
        return Cause.REPLY if is_news else None
    if action == "edited":
        return Cause.EDIT
    if action == "opened" and _triages_all(payload.repository.full_name, settings):
        return Cause.ISSUE
    by_action = {"opened": issue.labels, "labeled": [payload.label] if payload.label else []}
    added = {label.name.casefold() for label in by_action.get(action, [])}
    return Cause.ISSUE if settings.github_label.strip().casefold() in added else None


def is_reply(issue: Issue, comment: Comment) -> bool:
    """Whether it is the reporter's, and so a part of the report."""
    is_reporters = bool(issue.user and comment.user and issue.user.login == comment.user.login)
    is_command = _has_command(comment.body, parse_command)
    return is_reporters and not (is_command or is_marked(comment.body))


def _triages_all(repository: str, settings: Settings) -> bool:
    names = {"*", repository.lower(), repository.lower().partition("/")[0] + "/*"}
    return any(chosen.lower() in names for chosen in settings.github_auto)


def _has_command(body: str, parse: Callable[[str], object]) -> bool:
    try:
        # With a token the bot is an ordinary user, known only by its marker.
        return not is_marked(body) and parse(body) is not None
    except BadInput:
        return True
