"""Takes one job from the queue to its end, whatever goes wrong on the way."""

import logging
import threading
import time
from collections.abc import Callable

from bisectrix.jobs.attempt import Attempt, Stopped
from bisectrix.jobs.course import carry_out
from bisectrix.jobs.parts import Parts
from bisectrix.model.errors import BisectrixError, NotFound, Unavailable
from bisectrix.model.job import State
from bisectrix_runner.obstacles import without_credentials

log = logging.getLogger(__name__)
_RUNNER_POLL_SECONDS = 0.5


class JobWorker(threading.Thread):
    """A `patient` one outlasts an outage, since no person is there to try again."""

    def __init__(
        self, parts: Parts, job_id: str, on_change: Callable[[str], None], *, patient: bool
    ) -> None:
        super().__init__(name=f"bisectrix-job-{job_id}", daemon=True)
        self.job_id = job_id
        self.error: BaseException | None = None  # what made the job fail
        self.ended = threading.Event()
        self._parts = parts
        self._on_change = on_change
        self._patient = patient
        self._stopping = threading.Event()
        self._attempt: Attempt | None = None

    def stop(self) -> None:
        """The job's state stays as it is, so a service goes on with it after a restart."""
        self._stopping.set()
        if attempt := self._attempt:
            attempt.stop()

    def run(self) -> None:
        try:
            self._see_through()
        except Exception as error:
            # Not even the failure could be stored. The job stays unfinished, for another try.
            log.exception("Job %s could not be ended", self.job_id)
            self.error = self.error or error
        finally:
            self.ended.set()
            self._on_change(self.job_id)

    def _see_through(self) -> None:
        store = self._parts.jobs
        try:
            if store.start(self.job_id):
                self._persist()
        except (Stopped, NotFound):
            pass
        except Exception as error:
            self.error = error
            if not isinstance(error, BisectrixError):
                log.exception("Job %s failed", self.job_id)
            message = str(error) if isinstance(error, BisectrixError) else _own_fault(error)
            message = without_credentials(message)  # it may be posted in public
            if standing := self._parts.watched.put_off(self.job_id, message):
                store.finish(self.job_id, State.DONE, finding=standing)
            else:
                store.finish(self.job_id, State.FAILED, error=message)

    def _persist(self) -> None:
        retries = self._parts.settings.retries if self._patient else 0
        for retry in range(retries + 1):
            try:
                self._try()
                break
            except Unavailable as error:
                if retry == retries:
                    raise
                log.warning("Job %s will be tried again: %s", self.job_id, error)
                self._wait(f"Waiting to try again. {error}", min(2 * 3**retry, 300))

    def _try(self) -> None:
        parts = self._parts
        self._await_runner()
        self._attempt = attempt = Attempt(parts, parts.jobs.get(self.job_id), self._on_change)
        try:
            if self._stopping.is_set():
                raise Stopped
            finding = carry_out(attempt)
            attempt.publish()
            stored = finding.model_dump(mode="json") if finding else None
            parts.jobs.finish(self.job_id, State.DONE, finding=stored)
        except Unavailable:
            attempt.publish()  # the cells and counts so far
            raise
        finally:
            attempt.close()

    def _await_runner(self) -> None:
        deadline = time.monotonic() + self._parts.settings.runner_wait
        while not self._parts.pool.runners() and time.monotonic() < deadline:
            self._wait("Waiting for a runner to join", _RUNNER_POLL_SECONDS)

    def _wait(self, doing: str, seconds: float) -> None:
        running = self._parts.jobs.publish(self.job_id, {"progress": {"doing": doing}})
        if not running or self._stopping.wait(seconds):
            raise Stopped


def _own_fault(error: Exception) -> str:
    return f"Bisectrix itself failed ({type(error).__name__}: {error}). Please report this."
