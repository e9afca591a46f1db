"""Finds out which sandboxes work on this machine, and holds one object for each."""

import contextlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import SandboxKind
from bisectrix_runner.obstacles import LostError, NoRunError, UnrunnableError, explain_os_error
from bisectrix_runner.sandboxes.bubblewrap import Bubblewrap
from bisectrix_runner.sandboxes.cgroups import writable_cgroups
from bisectrix_runner.sandboxes.interface import Sandbox
from bisectrix_runner.sandboxes.unconfined import Unconfined

_SECONDS_BETWEEN_TRIES = 30


class Sandboxes:
    """One that has worked stays available: while its engine restarts, runs are lost and retried."""

    def __init__(self, config: RunnerConfig, fetch_bubblewrap: Callable[[], Path]) -> None:
        self._config = config
        self._fetch_bubblewrap = fetch_bubblewrap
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
                    if kind not in self._open:
                        self._try(kind)
                self._next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES
            available = [kind for kind in self._allowed if kind in self._open]
            return {kind: self._open[kind].default.identity for kind in available}, dict(
                self._missing
            )

    def get(self, kind: SandboxKind) -> Sandbox:
        if kind not in self._allowed:
            raise UnrunnableError(
                f"This runner has no sandbox {kind}. Set BISECTRIX_SANDBOX={kind} on it."
            )
        if kind not in self._open:
            with self._lock:
                if kind not in self._open and (why := self._try(kind, needed=True)):
                    raise LostError(why)
        return self._open[kind]

    def sweep(self) -> None:
        if cgroups := writable_cgroups():
            cgroups.sweep()
        if SandboxKind.DOCKER in self._allowed:
            from bisectrix_runner.sandboxes.docker.containers import sweep_containers

            with contextlib.suppress(NoRunError):
                sweep_containers()

    def close(self) -> None:
        for sandbox in list(self._open.values()):
            sandbox.close()

    def _try(self, kind: SandboxKind, *, needed: bool = False) -> str | None:
        try:
            self._open[kind] = self._make(kind, needed or not self._open)
            self._missing.pop(kind, None)
        except NoRunError as error:
            self._missing[kind] = str(error)
        except OSError as error:
            self._missing[kind] = explain_os_error(error)
        return self._missing.get(kind)

    def _make(self, kind: SandboxKind, needed: bool) -> Sandbox:
        if kind is SandboxKind.DOCKER:
            # Docker's SDK is slow to import.
            from bisectrix_runner.sandboxes.docker.containers import Docker

            return Docker(self._config)
        if kind is SandboxKind.BUBBLEWRAP:
            return Bubblewrap(self._config, self._fetch_bubblewrap if needed else None)
        return Unconfined(self._config)
