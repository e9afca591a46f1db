"""The program of a runner: keeps its Ray node in the cluster, and serves the calls of its actor."""

import logging
import threading
import time
from collections.abc import Callable

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import content_key
from bisectrix_runner.execute import Executor
from bisectrix_runner.pools.pool import PoolError
from bisectrix_runner.pools.ray import joining
from bisectrix_runner.pools.ray.calls import RunnerApi
from bisectrix_runner.pools.ray.process import SOCKET, JoinRefused, NodeSpec, node_process
from bisectrix_runner.pools.ray.rpc import POLL_SECONDS, RpcServer, socket_folder

log = logging.getLogger(__name__)
_RETRY_SECONDS = 1.0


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
        self._cache = config.cache
        self._executor = make_executor(config)
        self.runner = self._executor.describe()
        if not self.runner.sandboxes:
            self._executor.close()
            reasons = " ".join(self.runner.missing_sandboxes.values())
            raise PoolError(f"No sandbox works on this machine. {reasons}")
        self._api = RunnerApi(self._executor, self.runner, config)
        self._leaving = False  # a plain flag, since a signal handler sets it

    def drain(self) -> None:
        """Take no new task, and leave once the service has the results of those that run."""
        self._api.draining = True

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
                    if str(error) != self._api.last_warning:
                        self._api.last_warning = str(error)
                        log.warning("%s Trying again until it works.", error)
                    time.sleep(_RETRY_SECONDS)
        finally:
            sweep.join()
            self._executor.close()

    def _is_finished(self) -> bool:
        return self._leaving or (self._api.draining and not self._api.has_service)

    def _join_once(self) -> None:
        host, cluster = joining.reach(self._address, self._host)
        spec = NodeSpec(self.runner.name, host, cluster, self._versions, slots=self.runner.slots)
        node_log = self._cache / "logs" / f"ray-{content_key(spec.name)[:8]}.log"
        # The node ends first. That cancels the calls in progress, which the server then waits for.
        with (
            socket_folder() as folder,
            RpcServer(folder / SOCKET, self._api),
            node_process(spec, folder, self._token, node_log) as check_alive,
        ):
            while not self._is_finished():
                check_alive()
                time.sleep(POLL_SECONDS)
