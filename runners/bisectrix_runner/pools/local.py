"""The pool that runs tasks on this machine."""

import threading
import time
from collections.abc import Callable

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.execute import Executor
from bisectrix_runner.pools.pool import Pool
from bisectrix_runner.pools.records import Host

DESCRIPTION_SECONDS = 5.0  # how long a runner's description counts as fresh


class LocalPool(Pool):
    def __init__(
        self, config: RunnerConfig, make_executor: Callable[[RunnerConfig], Executor] = Executor
    ) -> None:
        super().__init__()
        self._executor = make_executor(config)
        self._describing = threading.Lock()
        self._host: Host | None = None
        self._described = 0.0
        self._sweep = threading.Thread(target=self._executor.sweep, daemon=True)
        self._sweep.start()

    def close(self) -> None:
        super().close()
        if self._has_worked:  # a command that ran nothing does not wait for Docker
            self._sweep.join()
        self._executor.close()

    def _refresh(self) -> None:
        """Describes the machine on first use, so a pool is cheap to make, and again when stale."""
        with self._describing:
            host = self._host
            if host is None:
                self._host = Host(self._executor, self._executor.describe())
                self.add(self._host)
            elif time.monotonic() - self._described < DESCRIPTION_SECONDS:
                return
            self._described = time.monotonic()
        if host:
            self.update(host, self._executor.describe())
