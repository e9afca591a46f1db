"""The program of a runner: keeps its Ray node in the cluster, and serves the calls of its actor."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import NoRun, Obstacle, Run, Runner, Task, content_key
from bisectrix_runner.execute import Executor
from bisectrix_runner.obstacles import no_run_for
from bisectrix_runner.pools.local import DESCRIPTION_SECONDS
from bisectrix_runner.pools.pool import PoolError
from bisectrix_runner.pools.ray import joining
from bisectrix_runner.pools.ray.calls import Finished, RunnerState
from bisectrix_runner.pools.ray.process import SOCKET, JoinRefused, NodeSpec, node_process
from bisectrix_runner.pools.ray.rpc import POLL_SECONDS, RpcServer, socket_folder
from bisectrix_runner.pools.ray.shipping import FileBatch, IncomingCall

log = logging.getLogger(__name__)
_RETRY_SECONDS = 1.0
_STOP_SIGNALS = ("SIGTERM", "SIGINT", "SIGHUP", "SIGKILL")


class Agent:
    """`host` is this machine's address as the service sees it, if not the one that faces it."""

    def __init__(
        self,
        config: RunnerConfig,
        *,
        address: str,
        token: str,
        host: str | None = None,
        make_executor: Callable[[RunnerConfig], Executor] = Executor,
    ) -> None:
        self._versions = joining.own_versions()
        self._address = joining.parse_address(address)
        self._token = joining.checked_token(token)
        self._host = joining.own_address(host) if host else None
        self._config, self._executor = config, make_executor(config)
        self.runner = self._executor.describe()
        if not self.runner.sandboxes:
            self._executor.close()
            reasons = " ".join(self.runner.missing_sandboxes.values())
            raise PoolError(f"No sandbox works on this machine. {reasons}")
        self._calls: dict[str, IncomingCall] = {}
        self._draining = self._leaving = False  # plain flags, since a signal handler sets them
        self._has_service = False
        self._last_warning: str | None = None  # since joining; it is not repeated

    def drain(self) -> None:
        """Take no new task, and leave once the service has the results of those that run."""
        self._draining = True

    def leave(self) -> None:
        """End the runs now. The service tries them again elsewhere."""
        self._leaving = True

    def serve(self) -> None:
        """Returns after `drain` or `leave`. Raises PoolError if the cluster refuses this runner."""
        sweep = threading.Thread(target=self._executor.sweep, daemon=True)
        sweep.start()
        try:
            while not self._is_finished():
                try:
                    self._join_once()
                except JoinRefused:
                    raise
                except (PoolError, OSError) as error:
                    if str(error) != self._last_warning:
                        self._last_warning = str(error)
                        log.warning("%s Trying again until it works.", error)
                    time.sleep(_RETRY_SECONDS)
        finally:
            sweep.join()
            self._executor.close()

    def _is_finished(self) -> bool:
        return self._leaving or (self._draining and not self._has_service)

    def _join_once(self) -> None:
        host, cluster = joining.reach(self._address, self._host)
        spec = NodeSpec(self.runner.name, host, cluster, self._versions, slots=self.runner.slots)
        node_log = self._config.cache / "logs" / f"ray-{content_key(spec.name)[:8]}.log"
        # The node ends first. That cancels the calls in progress, which the server then waits for.
        with (
            socket_folder() as folder,
            RpcServer(folder / SOCKET, self),
            node_process(spec, folder, self._token, node_log) as check_alive,
        ):
            while not self._is_finished():
                check_alive()
                time.sleep(POLL_SECONDS)

    # The service calls the following methods, through the actor.

    def describe(self) -> Runner:
        try:
            self.runner = self._executor.describe()
        except Exception:
            log.exception("This machine could not be described")
        return self.runner

    def watch(self) -> Iterator[RunnerState | None]:
        """Streams this runner's state for as long as the service wants it in the pool."""
        self._has_service, was_draining, due = True, False, 0.0
        try:
            while True:
                if self._draining != was_draining or time.monotonic() > due:
                    was_draining, due = self._draining, time.monotonic() + DESCRIPTION_SECONDS
                    yield RunnerState(self.describe(), was_draining)
                time.sleep(POLL_SECONDS)
                yield None
        finally:
            self._has_service = False

    def log_admission(self, refusal: str | None) -> None:
        self._last_warning = None
        if not refusal:
            log.info("Joined the service.")
        elif not self._draining:
            log.warning("The service sends no task. %s", refusal)

    def cancel(self, call_id: str) -> None:
        if call := self._calls.get(call_id):
            call.cancel()

    def receive_files(self, call_id: str, batch: FileBatch) -> None:
        if call := self._calls.get(call_id):
            call.batches.put(batch)

    def work(self, call_id: str, task: Task, runs: bool) -> Iterator[object]:
        """Prepares or executes. Yields progress and requests for files, and `Finished` last."""
        call = self._calls[call_id] = IncomingCall(self._executor, self._config)
        thread = threading.Thread(target=self._work, args=(call, task, runs), daemon=True)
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

    def _work(self, call: IncomingCall, task: Task, runs: bool) -> None:
        name = self.runner.name
        try:
            outcome = call.carry_out(task, runs=runs)
        except Exception as error:
            outcome = no_run_for(error, name)
        # A machine that shuts down signals every process, the script among them.
        if isinstance(outcome, Run) and outcome.signal in _STOP_SIGNALS and self._draining:
            reason = f"The run got {outcome.signal} while the runner {name} was stopping."
            outcome = NoRun(Obstacle.LOST, reason, name)
        call.events.put(Finished(outcome))
