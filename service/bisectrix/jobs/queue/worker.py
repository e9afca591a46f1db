"""Takes one job from the queue to its end, whatever goes wrong on the way."""

import logging
import threading
import time
from concurrent.futures import CancelledError

from bisectrix.jobs.loop.executor import JobExecutor, Stopped
from bisectrix.jobs.loop.job_loop import JobLoop
from bisectrix.jobs.queue.attempts import best_finding
from bisectrix.jobs.setup.services import Services
from bisectrix.model.errors import BadInput, BisectrixError, NotFound, Unavailable
from bisectrix.model.finding import Finding
from bisectrix.model.job import Job, State
from bisectrix.redaction.addresses import Addresses
from bisectrix.search.finding.build import no_answer

log = logging.getLogger(__name__)
_RUNNER_POLL_SECONDS = 0.5


class JobWorker(threading.Thread):
    """The service's workers wait out an outage, since no person is there to try again.

    Only a job that `is_owners`, which the owner of this process asked for, may use their hub token.
    """

    def __init__(
        self, services: Services, job_id: str, *, waits_out_outages: bool, is_owners: bool = False
    ) -> None:
        super().__init__(name=f"bisectrix-job-{job_id}", daemon=True)
        self.job_id = job_id
        self.error: BaseException | None = None  # what made the job fail
        self.is_stuck = False  # and the store could not end it, so it is there to be tried again
        self.ended = threading.Event()
        self._services, self._is_owners = services, is_owners
        self._retries = services.settings.retries if waits_out_outages else 0
        self._stopping = threading.Event()
        self._executor: JobExecutor | None = None

    def stop(self) -> None:
        """The job's state stays as it is, so a service goes on with it after a restart."""
        self._stopping.set()
        if executor := self._executor:
            executor.halt()

    def run(self) -> None:
        store = self._services.jobs
        try:
            if store.start(self.job_id):
                finding = self._run_with_retries()
                store.finish(
                    self.job_id, State.DONE, finding=finding and finding.model_dump(mode="json")
                )
        except (Stopped, NotFound, CancelledError):  # the last: the catalog was closed
            pass
        except Exception as error:
            self._fail(error)
        finally:
            self.ended.set()
            self._services.announce_change(self.job_id)

    def _run_with_retries(self) -> Finding | None:
        for retry in range(self._retries):
            try:
                return self._run_once()
            except Unavailable as error:
                log.warning("Job %s will be tried again: %s", self.job_id, error)
                self._wait(f"Waiting to try again. {error}", min(2 * 3**retry, 300))
        return self._run_once()

    def _run_once(self) -> Finding | None:
        deadline = time.monotonic() + self._services.settings.runner_wait
        while not self._services.pool.runners() and time.monotonic() < deadline:
            self._wait("Waiting for a runner to join", _RUNNER_POLL_SECONDS)
        return best_finding(self._services, self.job_id, self._search, self._wait)

    def _search(self, job: Job) -> Finding | None:
        reported = job.request.reported
        if reported and (why := job.request.nothing_to_run):
            return no_answer(job.package, why, question=reported.question)
        self._executor = executor = JobExecutor(self._services, job, self._stopping)
        try:
            executor.check_stopped()
            return JobLoop(self._services, job, executor, is_owners=self._is_owners).run()
        except BadInput as error:
            if not reported or not (reported.why_not or error.field == "hub"):
                raise
            # The reporter can act on this.
            return no_answer(
                job.package, reported.why_not or str(error), question=reported.question
            )
        finally:
            executor.close()

    def _fail(self, error: Exception) -> None:
        self.error, message = error, str(error)
        if isinstance(error, BisectrixError):  # a command prints it
            error.args = Addresses(self._services.settings).without_credentials(error.args)
        else:
            log.exception("Job %s failed", self.job_id)
            message = (
                f"Bisectrix itself failed ({type(error).__name__}: {error}). Please report this."
            )
        try:
            self.is_stuck = not self._services.jobs.fail(self.job_id, message)
        except Exception:
            self.is_stuck = True
            log.exception("Job %s could not be ended", self.job_id)

    def _wait(self, doing: str, seconds: float) -> None:
        running = self._services.jobs.publish(self.job_id, {"progress": {"doing": doing}})
        if not running or self._stopping.wait(seconds):
            raise Stopped
