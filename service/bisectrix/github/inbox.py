"""Turns stored deliveries into jobs. Each step is safe to repeat after a crash."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from urllib.parse import quote

from bisectrix.background import Retries
from bisectrix.github.client import GitHubClient, Missing, Refused
from bisectrix.github.comment import awaits_the_reporter
from bisectrix.github.events import Cause, Event
from bisectrix.github.missed import missed_events
from bisectrix.github.reports import replies_on, request_for
from bisectrix.inputs.bot_command import parse_command, parse_verify
from bisectrix.jobs.manager import Jobs
from bisectrix.model.errors import BadInput, Conflict, NotFound, QueueFull, Unavailable
from bisectrix.model.job import Job, State
from bisectrix.redaction.addresses import Addresses
from bisectrix.redaction.stand_ins import without_secrets
from bisectrix.settings import Settings
from bisectrix.store.issues import IssueRow, IssueStore
from bisectrix.store.jobs import Sender
from bisectrix_runner.contract import content_key

log = logging.getLogger(__name__)
_CATCHING_UP = "missed deliveries"  # among the retries, whose other keys are issues
_INTERNAL_ERROR = "It failed while reading this report. The service's log has the cause."


class _JobIsRunning(Exception):
    """An edit or a reply waits to see whether the job asks for one. It holds up no command."""


class Inbox:
    def __init__(
        self, settings: Settings, issues: IssueStore, jobs: Jobs, client: GitHubClient
    ) -> None:
        self._settings = settings
        self._has_caught_up = False
        self._issues = issues
        self._jobs = jobs
        self._client = client
        self._retries = Retries()
        self.delivered = threading.Event()

    def store(self, delivery_id: str, event: Event) -> bool:
        """False if this delivery has come before."""
        stored = without_secrets(event).model_dump(mode="json")
        is_new = self._issues.add_delivery(delivery_id, event.issue_key, stored)
        self.delivered.set()
        return is_new

    def catch_up(self) -> None:
        """Stores the deliveries that were missed. Once that has worked, it does nothing."""
        if self._has_caught_up or not self._retries.is_due(_CATCHING_UP):
            return
        with self._retries.attempt(_CATCHING_UP, "The look for missed deliveries"):
            for delivery_id, event in missed_events(self._settings, self._issues, self._client):
                log.info("Delivery %s was missed, and is taken now", delivery_id)
                self.store(delivery_id, event)
            self._has_caught_up = True

    def work(self, stopping: threading.Event) -> None:
        """An issue's deliveries keep their order; one that has to wait holds up no other issue."""
        blocked: set[str] = set()
        for delivery_id, issue_key in self._issues.waiting_deliveries():
            if stopping.is_set():
                return
            if issue_key not in blocked and self._retries.is_due(issue_key):
                with self._retries.attempt(issue_key, f"Delivery {delivery_id}"):
                    self._take(delivery_id)
            if self._retries.has_failed(issue_key):
                blocked.add(issue_key)

    def _take(self, delivery_id: str) -> None:
        try:
            self._act(delivery_id, Event.model_validate(self._issues.event(delivery_id)))
        except (Unavailable, QueueFull):
            raise
        except _JobIsRunning:
            return
        except Exception as error:
            is_expected = isinstance(error, Refused)
            log.error("Gave up on delivery %s: %s", delivery_id, error, exc_info=not is_expected)
        self._issues.finish_delivery(delivery_id)

    def _act(self, delivery_id: str, event: Event) -> None:
        issue = self._issues.get(event.issue_key)
        if issue:
            self._note_state(issue, event)
        if event.cause is Cause.STATE or (issue and _is_before(event.at, issue.asked_at)):
            return
        current, is_more = self._job_of(issue), event.cause in (Cause.EDIT, Cause.REPLY)
        if is_more and (event.closed or not _has_no_answer(issue, current)):
            return
        if not self._serves(account := event.repository.name.partition("/")[0]):
            log.warning("Ignored a delivery from %s, which is not in github_accounts", account)
            return
        is_command = event.cause in (Cause.COMMAND, Cause.VERIFY)
        if is_command and not self._may_write(event):
            login, repository = event.payload.sender.login, event.repository.name
            log.info("Ignored a command from %s, who cannot write to %s", login, repository)
            return
        sender = Sender(f"github:{event.repository.name}", delivery_id)
        # A maintainer's options still hold when the reporter answers.
        options = {} if is_command else issue.options if issue and is_more else None
        outcome: dict[str, object] = {"notice": None}
        try:
            if event.cause is Cause.COMMAND and event.payload.comment:
                options = parse_command(event.payload.comment.body)
            if event.cause is Cause.VERIFY:
                outcome["job_id"] = self._verify(event, sender)
            else:
                outcome |= self._triage(event, sender, issue, current, options or {})
        except (BadInput, Conflict) as error:
            outcome["notice"] = Addresses(self._settings).hidden(str(error))
        except (Unavailable, QueueFull):
            raise
        except Exception:
            log.exception("Delivery %s started no job", delivery_id)
            outcome["notice"] = _INTERNAL_ERROR
        self._issues.ask(
            event.issue_key,
            repository=event.repository.name,
            number=event.payload.issue.number,
            installation=event.repository.installation,
            asked_at=event.at,
            options=options,
            **({} if issue else _state(event)),
            **outcome,
        )
        if current and outcome.get("job_id", current.id) != current.id:
            with suppress(NotFound):
                self._jobs.cancel(current.id)

    def _note_state(self, issue: IssueRow, event: Event) -> None:
        if event.is_withdrawn:
            for job_id in self._issues.jobs_of(issue.key):
                with suppress(NotFound):
                    self._jobs.set_public(job_id, False)
        if not _is_before(event.payload.issue.updated_at, issue.state_at):
            self._issues.update(issue.key, **_state(event))
        if event.cause is Cause.STATE and (moved := event.at_new_place):
            new = moved.payload.issue
            place = {"repository": moved.repository.name, "number": new.number}
            self._issues.move(issue.key, moved.issue_key, **place, closed=new.state == "closed")

    def _triage(
        self,
        event: Event,
        sender: Sender,
        issue: IssueRow | None,
        current: Job | None,
        options: Mapping[str, object],
    ) -> dict[str, str]:
        payload, is_public = event.payload, not event.payload.repository.private
        request = request_for(
            payload.issue,
            payload.comment if event.cause is Cause.COMMAND else None,
            is_public,
            {**options, "public": is_public},  # the bot never has the operator's hub token
            self._settings,
            self._jobs.keeper,
            replies=replies_on(payload.issue, event.repository, self._client, payload.comment),
        )
        key = content_key(request.model_dump(mode="json"))
        if issue and current and issue.request_key == key:
            # An issue that is opened with the label comes as two deliveries.
            is_answered = current.state is State.DONE and event.cause is not Cause.COMMAND
            if is_answered or not current.state.is_final:
                return {}
        return {"job_id": self._jobs.submit(request, sender), "request_key": key}

    def _verify(self, event: Event, sender: Sender) -> str:
        """Starts the job that tells whether a pull request fixes the issue that it names."""
        payload, is_public = event.payload, not event.payload.repository.private
        try:
            numbers = parse_verify(payload.comment.body if payload.comment else "")
            found = (self._issues.get(event.key_of(n)) for n in numbers or event.issues_named)
            job_id = next((issue.job_id for issue in found if issue and issue.job_id), None)
            if not job_id:
                raise BadInput("This pull request names no issue that Bisectrix has answered.")
            # By its hash, so that the answer is about the commit that was there when someone asked.
            pull = self._client.call(event.repository, "GET", f"pulls/{payload.issue.number}")
            sha, clone = pull["head"]["sha"], pull["base"]["repo"]["clone_url"]
            return self._jobs.verify_ref(job_id, sha, clone, sender, public=is_public)
        except (BadInput, Conflict, NotFound, Refused) as error:
            cure = "To try again, comment /verify #NUMBER with the issue's."
            raise BadInput(f"{error} {cure}") from None

    def _job_of(self, issue: IssueRow | None) -> Job | None:
        with suppress(NotFound):
            return self._jobs.store.get(issue.job_id) if issue and issue.job_id else None
        return None

    def _serves(self, account: str) -> bool:
        """Anyone may be able to install an App. A token's webhooks are the operator's own."""
        listed = {one.lower() for one in self._settings.github_accounts}
        if not self._client.is_app or listed & {"*", account.lower()}:
            return True
        return account.lower() == self._client.owner.lower()

    def _may_write(self, event: Event) -> bool:
        """`author_association` proves nothing either way, so GitHub is asked."""
        path = f"collaborators/{quote(event.payload.sender.login, safe='')}/permission"
        try:
            permission = self._client.call(event.repository, "GET", path)["permission"]
        except Missing:
            return False
        return permission in ("admin", "maintain", "write")


def _has_no_answer(issue: IssueRow | None, job: Job | None) -> bool:
    """If so, more from the reporter is worth reading."""
    if not job:
        return bool(issue and issue.notice)
    if not (job.state.is_final or job.request.nothing_to_run):
        raise _JobIsRunning
    return bool(job.request.nothing_to_run) or awaits_the_reporter(job)


def _state(event: Event) -> dict[str, object]:
    return {"closed": event.closed, "state_at": event.payload.issue.updated_at}


def _is_before(one: datetime | None, other: datetime | None) -> bool:
    return bool(one and other and one < other)
