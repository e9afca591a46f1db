"""Finds out which sandboxes work on this machine, and holds one object for each."""

import contextlib
import threading
import time

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import SandboxKind
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.obstacles import LostError, NoRunError, UnrunnableError, no_run_for
from bisectrix_runner.sandboxes.bubblewrap import Bubblewrap
from bisectrix_runner.sandboxes.cgroups import writable_cgroups
from bisectrix_runner.sandboxes.interface import Sandbox
from bisectrix_runner.sandboxes.unconfined import Unconfined

_SECONDS_BETWEEN_TRIES = 30


class Sandboxes:
    """One that has worked stays available: while its engine restarts, runs are lost and retried."""

    def __init__(self, config: RunnerConfig) -> None:
        self._config, self._closing = config, threading.Event()
        self._lease = Lease(config, self._closing)
        # Whoever names a stronger runtime must not get bubblewrap in its place.
        chosen = config.sandbox or (SandboxKind.DOCKER if config.docker_runtime else None)
        self._allowed = [chosen] if chosen else [SandboxKind.DOCKER, SandboxKind.BUBBLEWRAP]
        self._lock = threading.Lock()
        self._open: dict[SandboxKind, Sandbox] = {}
        self._missing: dict[SandboxKind, str] = {}
        self._next_try = 0.0

    def survey(self) -> tuple[dict[SandboxKind, str], dict[SandboxKind, str]]:
        """The available ones, best first, with their default bases; and why the others are not."""
        with self._lock:
            if time.monotonic() >= self._next_try:
                for kind in self._allowed:
                    self._try(kind, is_needed=not self._open)
                self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES
            bases = {
                kind: self._open[kind].default.identity
                for kind in self._allowed
                if kind in self._open
            }
            return bases, dict(self._missing)

    def get(self, kind: SandboxKind) -> Sandbox:
        if kind not in self._allowed:
            raise UnrunnableError(
                f"This runner has no sandbox {kind}. Set BISECTRIX_SANDBOX={kind} on it."
            )
        if kind not in self._open:
            with self._lock:
                self._try(kind, is_needed=True)
                if kind in self._missing:
                    raise LostError(self._missing[kind])
        return self._open[kind]

    def sweep(self) -> None:
        if cgroups := writable_cgroups():
            cgroups.sweep()
        if SandboxKind.DOCKER in self._allowed:
            from bisectrix_runner.sandboxes.docker.containers import sweep_containers

            with contextlib.suppress(NoRunError):
                sweep_containers()

    def close(self) -> None:
        self._closing.set()
        for sandbox in list(self._open.values()):
            sandbox.close()
        self._lease.release()

    def _try(self, kind: SandboxKind, *, is_needed: bool) -> None:
        if kind in self._open:
            return
        try:
            if kind is SandboxKind.DOCKER:
                # Docker's SDK is slow to import.
                from bisectrix_runner.sandboxes.docker.containers import Docker

                self._open[kind] = Docker(self._lease)
            elif kind is SandboxKind.BUBBLEWRAP:
                self._open[kind] = Bubblewrap(self._lease, may_fetch=is_needed)
            else:
                self._open[kind] = Unconfined(self._config)
            self._missing.pop(kind, None)
        except (NoRunError, OSError) as error:
            self._missing[kind] = no_run_for(error).reason
