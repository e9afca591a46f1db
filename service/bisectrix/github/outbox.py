"""Brings each issue's one comment, and its labels, up to date with its job."""

import logging
import math
import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from bisectrix.background import Retries
from bisectrix.github.client import GitHubClient, Missing, Refused, Repository
from bisectrix.github.comment import has_answer, is_marked, text_of
from bisectrix.jobs.manager import Jobs
from bisectrix.model.errors import NotFound
from bisectrix.model.job import Job, State
from bisectrix.model.sweep import Status
from bisectrix.report.decision import decide
from bisectrix.settings import Settings
from bisectrix.store.issues import Behind, IssueRow, IssueStore
from bisectrix_runner.contract import content_key

log = logging.getLogger(__name__)
# In seconds. GitHub allows 80 writes a minute and 500 an hour.
_BETWEEN_WRITES = 1.0
_BETWEEN_PROGRESS = 12.0  # over all issues: 300 an hour, leaving the rest for answers
_BETWEEN_PROGRESS_OF_ISSUE = 30.0


class Outbox:
    """What is left to write is derived from the database, so a restart or outage loses nothing."""

    def __init__(
        self, settings: Settings, issues: IssueStore, jobs: Jobs, client: GitHubClient
    ) -> None:
        self._issues = issues
        self._jobs = jobs
        self._client = client
        self._settings = settings
        self._retries = Retries()
        self._wrote_at = self._progress_at = -math.inf
        self._shown_at: dict[str, float] = {}  # of the issues whose job is unfinished

    def undelivered(self) -> list[str]:
        """The issues, as owner/name#1, whose comment lacks an answer or a notice."""
        return [_name(one.issue) for one in self._issues.behind() if not _is_progress(one)]

    def work(self, stopping: threading.Event) -> None:
        def priority(one: Behind) -> tuple[bool, float]:
            """Answers before progress, and then the comment that has waited longest."""
            return _is_progress(one), self._shown_at.get(one.issue.key, -math.inf)

        for one in sorted(self._issues.behind(), key=priority):
            if not self._retries.is_due(one.issue.key) or self._is_throttled(one):
                continue
            if stopping.wait(max(self._wrote_at + _BETWEEN_WRITES - time.monotonic(), 0)):
                return
            # A job may be deleted this moment, which the next round sees.
            subject = f"The comment on {_name(one.issue)}"
            with self._retries.attempt(one.issue.key, subject), suppress(NotFound):
                if one.deleted_jobs:
                    self._delete_comment(one)
                else:
                    self._show(one.issue)

    def _is_throttled(self, one: Behind) -> bool:
        now = time.monotonic()
        return _is_progress(one) and (
            now - self._progress_at < _BETWEEN_PROGRESS
            or now - self._shown_at.get(one.issue.key, -math.inf) < _BETWEEN_PROGRESS_OF_ISSUE
        )

    def _show(self, issue: IssueRow) -> None:
        job = self._jobs.store.get(issue.job_id) if issue.job_id else None
        triggered = issue.edition != issue.shown_edition
        is_answer = bool(job and job.state is State.DONE)
        if issue.settled and not triggered and not is_answer:
            return  # the job has just been queued again; its last answer stays
        text = text_of(job, issue.notice, self._settings.public_url)
        shown: dict[str, Any] = {"shown_key": content_key(text), "settled": is_answer}
        try:
            is_news = triggered or shown["shown_key"] != issue.shown_key
            if (job or issue.notice) and is_news and self._may_speak(issue, job):
                shown["comment_id"] = self._post_or_edit(issue, text)
                if job and not job.state.is_final:
                    self._progress_at = self._shown_at[issue.key] = time.monotonic()
        except Refused as error:
            log.error("Gave up on the comment on %s: %s", _name(issue), error)
            shown = {"shown_key": None, "settled": True}  # the next answer gets one more try
        if job and job.state.is_final:
            self._shown_at.pop(issue.key, None)
        if job and is_answer:
            self._issues.update(issue.key, **shown)  # first, in case the labels have to wait
            self._set_labels(issue, job)
        self._issues.update(
            issue.key, shown_edition=issue.edition, shown_revision=job and job.revision, **shown
        )

    def _may_speak(self, issue: IssueRow, job: Job | None) -> bool:
        """A quiet bot still replies to a command, and replaces an answer that no longer holds."""
        if not self._settings.github_quiet or issue.options is not None or has_answer(job):
            return True
        if issue.notice:
            log.info("Nothing is posted on %s: %s", _name(issue), issue.notice)
        return bool(issue.comment_id and job and job.state is State.DONE)

    def _set_labels(self, issue: IssueRow, job: Job) -> None:
        """It removes only those that it added, and does not put back one that a person removed."""
        named, decision = self._settings.github_labels, decide(job)
        outcomes = [decision.status, job.finding.kind] if decision and job.finding else []
        if decision and decision.status is Status.NEEDS_INFORMATION and not decision.question:
            outcomes = outcomes[1:]  # the reporter cannot help, and the label may close the issue
        wanted = sorted(label for outcome, label in named.items() if outcome in outcomes)
        own, path = set(issue.labels or ()), f"issues/{issue.number}/labels"
        try:
            for label in own.difference(wanted):
                with suppress(Missing):
                    self._write(issue, "DELETE", f"{path}/{quote(label, safe='')}", None)
            own.intersection_update(wanted)
            if new := [label for label in wanted if label not in own]:
                listed = self._client.items(_repository(issue), path)
                there = {one["name"].lower() for one in listed}
                if new := [label for label in new if label.lower() not in there]:
                    self._write(issue, "POST", path, {"labels": new})
                    own.update(new)
        except Refused as error:
            log.error("Gave up on the labels of %s: %s", _name(issue), error)
        self._issues.update(issue.key, labels=sorted(own))

    def _post_or_edit(self, issue: IssueRow, text: str) -> int:
        path, data = f"issues/{issue.number}/comments", {"body": text}
        return (
            self._change(issue, "PATCH", issue.comment_id, data)
            # An earlier POST may have arrived although we never heard so, or died before noting it.
            or self._change(issue, "PATCH", self._find_own_comment(issue), data)
            or int(self._write(issue, "POST", path, data)["id"])
        )

    def _delete_comment(self, one: Behind) -> None:
        """Deleted, not edited: anyone can read a comment's earlier texts."""
        issue = one.issue
        try:
            self._change(issue, "DELETE", self._find_own_comment(issue) or issue.comment_id, None)
        except Refused as error:
            log.error("Gave up deleting the comment on %s: %s", _name(issue), error)
        self._issues.purged(issue.key, one.deleted_jobs)

    def _find_own_comment(self, issue: IssueRow) -> int | None:
        """Anyone can copy the marker, so the author counts too."""
        for comment in self._client.items(_repository(issue), f"issues/{issue.number}/comments"):
            if is_marked(comment.get("body") or ""):
                author, login = comment.get("user") or {}, self._client.login
                if author.get("login") == login if login else author.get("type") == "Bot":
                    return int(comment["id"])
        return None

    def _change(self, issue: IssueRow, verb: str, comment: int | None, data: object) -> int | None:
        """Gives the comment's id, or None if there is none or someone has deleted it."""
        if comment:
            with suppress(Missing):
                self._write(issue, verb, f"issues/comments/{comment}", data)
                return comment
        return None

    def _write(self, issue: IssueRow, method: str, path: str, data: object) -> Any:
        self._wrote_at = time.monotonic()
        return self._client.call(_repository(issue), method, path, data)


def _is_progress(one: Behind) -> bool:
    is_unfinished = one.state is not None and not one.state.is_final
    return is_unfinished and not one.deleted_jobs and one.issue.edition == one.issue.shown_edition


def _repository(issue: IssueRow) -> Repository:
    return Repository(issue.repository, issue.installation)


def _name(issue: IssueRow) -> str:
    return f"{issue.repository}#{issue.number}"
