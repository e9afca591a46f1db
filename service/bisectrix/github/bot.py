"""Runs the bot: one thread turns deliveries into jobs, and another writes the comments."""

import logging
import threading
from collections.abc import Iterator
from contextlib import (
    AbstractAsyncContextManager,
    closing,
    contextmanager,
)
from functools import cached_property
from typing import TYPE_CHECKING

from bisectrix.background import repeating
from bisectrix.github.client import GitHubClient
from bisectrix.github.events import Event
from bisectrix.github.inbox import Inbox
from bisectrix.github.outbox import Outbox
from bisectrix.github.pacing import Pace
from bisectrix.jobs.manager import Jobs
from bisectrix.settings import Settings
from bisectrix.store.database import Database

if TYPE_CHECKING:
    from fastapi import APIRouter

log = logging.getLogger(__name__)
_IDLE_SECONDS = 0.5  # retries fall due, and other processes change jobs, without waking us


class Bot:
    """Only the process that is `jobs.serving()` may run it: two would each post a comment."""

    def __init__(
        self, settings: Settings, database: Database, jobs: Jobs, pace: Pace | None = None
    ) -> None:
        pace = pace or Pace()
        self._settings = settings
        self._has_webhook = False
        self._client = GitHubClient(settings)
        self._inbox = Inbox(settings, database, jobs, self._client, pace)
        self._outbox = Outbox(settings, database, jobs, self._client, pace)
        self._delivered, self._changed = threading.Event(), threading.Event()
        jobs.subscribe(lambda _: self._changed.set())

    @cached_property
    def router(self) -> "APIRouter":
        from bisectrix.github.webhook import router_for

        return router_for(self._settings, self._store)

    def owed(self) -> list[str]:
        """The issues, as owner/name#1, whose comment has yet to get its latest answer."""
        return self._outbox.undelivered()

    def running(self) -> AbstractAsyncContextManager[object]:
        """`working`, for the service's lifespan."""
        from fastapi.concurrency import contextmanager_in_threadpool

        self._has_webhook = bool(self._settings.github_webhook_secret)
        return contextmanager_in_threadpool(self.working())

    @contextmanager
    def working(self) -> Iterator[bool]:
        """Act on deliveries and write comments. Gives False, and idles, without credentials."""
        with closing(self._client):
            if self._client.has_credentials:
                with (
                    repeating("The bot's inbox", self._read_inbox, _IDLE_SECONDS, self._delivered),
                    repeating("The bot's outbox", self._outbox.work, _IDLE_SECONDS, self._changed),
                ):
                    yield True
                return
            if self._settings.github_webhook_secret:
                log.error(
                    "GitHub's deliveries are stored, and wait until github_token is set, or "
                    "github_app_id and github_private_key."
                )
            yield False

    def _store(self, delivery_id: str, event: Event) -> bool:
        is_new = self._inbox.store(delivery_id, event)
        self._delivered.set()
        return is_new

    def _read_inbox(self, stopping: threading.Event) -> None:
        if self._has_webhook:
            self._inbox.catch_up()
        self._inbox.work(stopping)
        self._changed.set()
