"""Runs the bot: one thread turns deliveries into jobs, and another writes the comments."""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from bisectrix.background import repeating
from bisectrix.github.client import GitHubClient
from bisectrix.github.inbox import Inbox
from bisectrix.github.outbox import Outbox
from bisectrix.jobs.manager import Jobs
from bisectrix.settings import Settings
from bisectrix.store.database import Database
from bisectrix.store.issues import IssueStore

log = logging.getLogger(__name__)
_IDLE_SECONDS = 0.5  # retries fall due, and other processes change jobs, without waking us


class Bot:
    """Only the process that is `jobs.serving()` may run it: two would each post a comment."""

    def __init__(self, settings: Settings, database: Database, jobs: Jobs) -> None:
        self._has_webhook = bool(settings.github_webhook_secret)
        self._client = GitHubClient(settings)
        self.inbox = Inbox(settings, IssueStore(database), jobs, self._client)
        self.outbox = Outbox(settings, IssueStore(database), jobs, self._client)
        self._changed = threading.Event()
        jobs.subscribe(lambda _: self._changed.set())

    @contextmanager
    def working(self, *, takes_deliveries: bool = False) -> Iterator[bool]:
        """Act on deliveries and write comments. Gives False, and idles, without credentials."""

        def read_inbox(stopping: threading.Event) -> None:
            if takes_deliveries and self._has_webhook:
                self.inbox.catch_up()
            self.inbox.work(stopping)
            self._changed.set()

        with closing(self._client):
            if self._client.has_credentials:
                with (
                    repeating("The bot's inbox", read_inbox, _IDLE_SECONDS, self.inbox.delivered),
                    repeating("The bot's outbox", self.outbox.work, _IDLE_SECONDS, self._changed),
                ):
                    yield True
                return
            if self._has_webhook:
                log.error(
                    "GitHub's deliveries are stored, and wait until github_token is set, or "
                    "github_app_id and github_private_key."
                )
            yield False
