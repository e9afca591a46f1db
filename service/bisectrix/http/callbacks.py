"""Sends each ended job to its `callback_url`, signed, until the receiver accepts it."""

import asyncio
import hmac
import logging
import ssl
import threading
from contextlib import AbstractContextManager, nullcontext, suppress
from datetime import timedelta

import httpx

from bisectrix.background import repeating
from bisectrix.model.errors import BadInput, NotFound, Unavailable
from bisectrix.model.job import Job
from bisectrix.settings import Settings
from bisectrix.store.callbacks import CallbackRow, CallbackStore
from bisectrix.store.database import now
from bisectrix.store.jobs import JobStore

log = logging.getLogger(__name__)
_POLL_SECONDS = 0.5
_ANSWER_SECONDS = 10
_AT_ONCE = 16
_LONGEST_PAUSE = timedelta(hours=1)
_MOST_FAILURES = 84  # three days, at that pause


class Callbacks:
    def __init__(self, settings: Settings, store: CallbackStore, jobs: JobStore) -> None:
        self._hosts = {host.lower() for host in settings.callback_hosts}
        if self._hosts and not settings.callback_secret:
            raise BadInput("Callbacks are signed, so callback_hosts needs a callback_secret too.")
        secret = settings.callback_secret
        self._key = secret.get_secret_value().encode() if secret else b""
        self._store = store
        self._jobs = jobs

    def check(self, address: str) -> None:
        """The address is read by the parser that will send to it, so the two cannot disagree."""
        try:
            url = httpx.URL(address)
            host, port = url.host, url.port or (443 if url.scheme == "https" else 80)
        except (httpx.InvalidURL, ValueError) as error:
            raise BadInput(f"callback_url cannot be read: {error}.", "callback_url") from None
        if url.userinfo:
            raise BadInput(
                "callback_url holds a password. Remove it, and check the callback's signature "
                "instead.",
                "callback_url",
            )
        if not self._hosts & {host, f"{host}:{port}"}:
            raise BadInput(
                f"This service sends no callbacks to {host}. Ask its operator to add that to "
                "callback_hosts, or poll with ?wait=SECONDS.",
                "callback_url",
            )

    def running(self) -> AbstractContextManager[None]:
        """They are sent from an event loop of their own, which can wait for the database."""
        if not self._hosts:
            return nullcontext()
        return repeating("Callbacks", lambda stop: asyncio.run(self._deliver_until(stop)), 1)

    async def _deliver_until(self, stopping: threading.Event) -> None:
        under_way: dict[str, asyncio.Task[None]] = {}
        context = ssl.create_default_context()
        client = httpx.AsyncClient(verify=context, follow_redirects=False, timeout=None)
        async with client:
            while not stopping.is_set():
                under_way = {job_id: task for job_id, task in under_way.items() if not task.done()}
                with suppress(Unavailable):
                    for due in self._store.due(_AT_ONCE):
                        if due.job_id not in under_way:
                            under_way[due.job_id] = asyncio.create_task(self._deliver(client, due))
                await asyncio.sleep(_POLL_SECONDS)
            for task in under_way.values():
                task.cancel()

    async def _deliver(self, client: httpx.AsyncClient, due: CallbackRow) -> None:
        try:
            job = self._jobs.get(due.job_id)
            if not job.state.is_final:
                return
            trouble = await self._send(client, job)
            if trouble and due.failures < _MOST_FAILURES:
                log.warning("The callback of job %s will be sent again: %s", job.id, trouble)
                pause = min(timedelta(seconds=2 ** min(due.failures, 20)), _LONGEST_PAUSE)
                self._store.put_off(due, now() + pause)
                return
            if trouble:
                log.error("The callback of job %s is given up: %s", job.id, trouble)
            self._store.settle(job.id, job.revision)
        except NotFound:
            pass
        except Exception:
            log.exception("The callback of job %s failed", due.job_id)

    async def _send(self, client: httpx.AsyncClient, job: Job) -> str | None:
        """Gives what went wrong if it is worth another try, and otherwise None."""
        url = self._jobs.row(job.id).callback_url or ""
        try:
            # The operator's list may have changed since the job was accepted.
            self.check(url)
        except BadInput as error:
            log.warning("The callback of job %s is not sent: %s", job.id, error)
            return None
        body = job.model_dump_json().encode()
        headers = {
            "Content-Type": "application/json",
            "X-Bisectrix-Delivery": f"{job.id}.{job.revision}",
            "X-Bisectrix-Signature-256": "sha256="
            + hmac.new(self._key, body, "sha256").hexdigest(),
        }
        try:
            # Streamed, so that the answer's body is never read.
            sending = client.stream("POST", url, content=body, headers=headers)
            async with asyncio.timeout(_ANSWER_SECONDS), sending as answer:
                return None if answer.is_success else f"the answer was {answer.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__
