"""What the service can ask of a runner. Its actor calls these methods in the agent's process."""

import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import NoRun, Obstacle, Run, Runner, Task
from bisectrix_runner.obstacles import NoRunError
from bisectrix_runner.pools.interface import AnyExecutor
from bisectrix_runner.pools.local import DESCRIPTION_SECONDS
from bisectrix_runner.pools.ray.messages import FileBatch, Finished, RunnerState
from bisectrix_runner.pools.ray.rpc import POLL_SECONDS
from bisectrix_runner.pools.ray.shipping import IncomingCall

log = logging.getLogger(__name__)
_STOP_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGKILL")


class RunnerApi:
    def __init__(self, executor: AnyExecutor, runner: Runner, config: RunnerConfig) -> None:
        self._executor, self._runner, self._config = executor, runner, config
        self._calls: dict[str, IncomingCall] = {}
        self.draining = False
        self.has_service = False
        self.last_warning: str | None = None  # since joining; the agent does not repeat it

    def describe(self) -> Runner:
        try:
            self._runner = self._executor.describe()
        except Exception:
            log.exception("This machine could not be described")
        return self._runner

    def watch(self) -> Iterator[RunnerState | None]:
        """Streams this runner's state for as long as the service wants it in the pool."""
        self.has_service, was_draining, due = True, False, 0.0
        try:
            while True:
                if self.draining != was_draining or time.monotonic() > due:
                    was_draining, due = self.draining, time.monotonic() + DESCRIPTION_SECONDS
                    yield RunnerState(self.describe(), was_draining)
                time.sleep(POLL_SECONDS)
                yield None
        finally:
            self.has_service = False

    def log_admission(self, refusal: str | None) -> None:
        self.last_warning = None
        if not refusal:
            log.info("Joined the service.")
        elif not self.draining:
            log.warning("The service sends no task. %s", refusal)

    def cancel(self, call_id: str) -> None:
        if call := self._calls.get(call_id):
            call.cancel()

    def receive_files(self, call_id: str, batch: FileBatch) -> None:
        if call := self._calls.get(call_id):
            call.batches.put(batch)

    def work(self, method: str, call_id: str, task: Task) -> Iterator[object]:
        """Prepares or executes. Yields progress and requests for files, and `Finished` last."""
        call = self._calls[call_id] = IncomingCall(self._executor, self._config)
        thread = threading.Thread(target=self._work, args=(call, method, task), daemon=True)
        thread.start()
        try:
            event = None
            while not isinstance(event, Finished):
                event = None
                with suppress(queue.Empty):
                    event = call.events.get(timeout=POLL_SECONDS)
                yield event
        finally:
            call.cancel()  # for a service that has gone before the end
            thread.join()
            del self._calls[call_id]

    def _work(self, call: IncomingCall, method: str, task: Task) -> None:
        name = self._runner.name
        try:
            outcome = call.execute(task) if method == "execute" else call.prepare(task)
        except NoRunError as error:
            outcome = NoRun(error.obstacle, error.reason, name)
        except Exception as error:
            log.exception("A task failed")
            outcome = NoRun(Obstacle.LOST, f"The runner {name} failed: {error}", name)
        # A machine that shuts down signals every process, the script among them.
        if isinstance(outcome, Run) and outcome.signal in _STOP_SIGNALS and self.draining:
            reason = f"The run got {outcome.signal} while the runner {name} was stopping."
            outcome = NoRun(Obstacle.LOST, reason, name)
        call.events.put(Finished(outcome))
