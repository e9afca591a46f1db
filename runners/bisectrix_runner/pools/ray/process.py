"""Starts and ends the process that holds this machine's Ray node."""

import ipaddress
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bisectrix_runner.pools.pool import PoolError
from bisectrix_runner.pools.ray.joining import Versions
from bisectrix_runner.pools.ray.rpc import SOCKET_VARIABLE
from bisectrix_runner.pools.ray.tls import write_certificates
from bisectrix_runner.scratch import process_status

# In a node's folder: the socket of the service's driver or of a runner's agent, and why it ended.
SOCKET, ERROR = "rpc", "error"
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
    # A reproducer that fills the memory or the cores is no reason to kill or starve the actor.
    "RAY_memory_monitor_refresh_ms": "0",
    "RAY_worker_oom_score_adjustment": "0",
    "RAY_worker_niceness": "0",
    # A batch of files travels inside its message, and not through the small object store.
    "RAY_max_direct_call_object_size": str(8 << 20),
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
    slots: int = 0  # 0 on the service's node, which runs nothing


class JoinRefused(PoolError):
    """The cluster refused this machine's token or versions, so trying again will not help."""


@contextmanager
def node_process(
    spec: NodeSpec, folder: Path, token: str, log: Path
) -> Iterator[Callable[[], None]]:
    """Gives a function that raises PoolError once the node has ended.

    The node also ends by itself, with all of Ray's processes, if this process is killed.
    """
    (folder / "token").write_text(token)
    log.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        log.replace(log.with_suffix(".previous.log"))
    with log.open("wb") as output:
        child = subprocess.Popen(
            # Not -m: Ray would put that module's folder on the import path of every runner.
            [sys.executable, "-P", "-c", f"from {__package__}.node import main; main()"],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd="/",
            env=_environment(spec, folder, token),
            start_new_session=True,
        )

    def check_alive() -> None:
        if child.poll() is not None:
            with suppress(OSError, EOFError):
                raise pickle.loads((folder / ERROR).read_bytes())
            raise PoolError(f"Ray's node ended. See {log}.")

    with child:
        try:
            assert child.stdin
            with suppress(BrokenPipeError):
                pickle.dump((spec, folder), child.stdin)
            yield check_alive
        finally:
            kill_session(child.pid)


def kill_session(session: int) -> None:
    """Kills every other process of a node. Ray gives its workers process groups of their own."""
    while True:
        pids = {int(folder.name) for folder in Path("/proc").glob("[0-9]*")} - {os.getpid()}
        if not (members := [pid for pid in pids if process_status(pid)[3:4] == [str(session)]]):
            return
        for pid in members:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def _environment(spec: NodeSpec, folder: Path, token: str) -> dict[str, str]:
    is_local = ipaddress.ip_address(spec.cluster[0]).is_loopback
    tls = {} if is_local else write_certificates(token, spec.host, folder)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("BISECTRIX_", "RAY_AUTH_", "RAY_ADDRESS"))
    }
    fixed = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_AUTO_CONNECT": "0",  # or a stray call would start a cluster in Ray's own way
        # Despite its name, this only stops Ray from guessing this machine's address, and from
        # putting its guess in place of 127.0.0.1.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        SOCKET_VARIABLE: str(folder / SOCKET),
    }
    return _TUNING | tls | inherited | fixed
