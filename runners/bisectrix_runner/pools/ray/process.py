"""Starts and ends the process that holds this machine's Ray node."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from bisectrix_runner.pools.interface import PoolError
from bisectrix_runner.pools.ray.folders import socket_folder
from bisectrix_runner.pools.ray.versions import Versions

AGENT_VARIABLE = "BISECTRIX_AGENT_SOCKET"
# An operator's own RAY_* variables win over these.
_TUNING = {
    # A runner is dead after five failed checks: 5 s if it was killed, 25 s if it was cut off.
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "4000",
    "RAY_health_check_failure_threshold": "5",
    # How soon a node gives up on a cluster that has gone, or has given up on it.
    "RAY_gcs_rpc_server_reconnect_timeout_s": "30",
    "RAY_py_gcs_connect_timeout_s": "8",
    "RAY_raylet_liveness_self_check_interval_ms": "1000",
    # A reproducer that fills the memory or the cores is no reason to kill or starve the relay.
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_worker_oom_score_adjustment": "0",
    "RAY_worker_niceness": "0",
    # Each piece of a call travels inside its message, and never through the object store.
    "RAY_max_direct_call_object_size": str(2 << 20),
    # Histories that only Ray's dashboard reads, and that grow for as long as the cluster lives.
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_maximum_gcs_dead_node_cached_count": "50",
    "RAY_maximum_gcs_destroyed_actor_cached_count": "50",
    "RAY_ROTATION_MAX_BYTES": str(8 << 20),
    "RAY_ROTATION_BACKUP_COUNT": "1",
    "RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL": "minor",
}


@dataclass(frozen=True)
class NodeSpec:
    name: str
    host: str  # this machine's IP address
    cluster: tuple[str, int]  # the head's IP address and port
    versions: Versions
    head: bool = False
    agent: Path | None = None  # on a runner, the socket that calls are relayed to


@dataclass(frozen=True)
class Membership:
    """The service's node reports this when it is up, and at each change."""

    gateway: Path
    nodes: frozenset[str]  # the id of each runner's node
    refused: Mapping[str, str]  # why, by the runner's name


class Rejected(PoolError):
    """Trying again will not help."""


class NodeProcess:
    def __init__(self, line: Connection, log: Path) -> None:
        self._line, self._log = line, log

    def report(self, seconds: float) -> Membership | None:
        """Wait for news. Raises PoolError once the node has ended."""
        try:
            message: Membership | PoolError | None = None
            if self._line.poll(seconds):
                message = self._line.recv()
        except (EOFError, OSError):
            raise PoolError(f"Ray's node ended. See {self._log}.") from None
        if isinstance(message, PoolError):
            raise message
        return message


@contextmanager
def node_process(spec: NodeSpec, token: str, log: Path) -> Iterator[NodeProcess]:
    """The node also ends by itself, with all of Ray's processes, if this process is killed."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(socket_folder())
            (folder / "token").write_text(token)
            log.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):
                log.replace(log.with_suffix(".previous.log"))
            ours, theirs = socket.socketpair()
            line = stack.enter_context(Connection(ours.detach()))
            line.send((spec, folder))
            with theirs, log.open("wb") as output:
                # Not -m: Ray would put that module's folder on the import path of every runner.
                main = f"from {__package__}.node import main; main({theirs.fileno()})"
                child = subprocess.Popen(
                    [sys.executable, "-P", "-c", main],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd="/",
                    env=_environment(spec, folder),
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
        except OSError as error:
            raise PoolError(f"Ray's node cannot be started: {error}.") from None
        stack.callback(child.wait)
        stack.callback(end_session, child.pid)
        yield NodeProcess(line, log)


def end_session(session: int) -> None:
    """Kill every other process of a node. Ray gives its workers process groups of their own."""
    while members := [pid for pid in _members(session) if pid != os.getpid()]:
        for pid in members:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def _members(session: int) -> Iterator[int]:
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, _, its_session = (
                (folder / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            )
            if int(its_session) == session and state != b"Z":
                yield int(folder.name)


def _environment(spec: NodeSpec, folder: Path) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("BISECTRIX_", "RAY_AUTH_", "RAY_ADDRESS"))
    }
    fixed = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this only stops Ray from guessing this machine's address, and from
        # putting its guess in place of 127.0.0.1.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        AGENT_VARIABLE: str(spec.agent or ""),
    }
    return _TUNING | inherited | fixed
