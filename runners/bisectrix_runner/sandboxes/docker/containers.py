"""The sandbox `docker`: creates, follows and removes one container for each run."""

import contextlib
import secrets
import socket
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound
from docker.types import LogConfig
from docker.types import Mount as DockerMount

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Base, OnProgress, Run
from bisectrix_runner.launch import RUN, WORK, BindMount, Launch, Layer
from bisectrix_runner.obstacles import CancelFlag
from bisectrix_runner.sandboxes import seccomp
from bisectrix_runner.sandboxes.docker import gpus
from bisectrix_runner.sandboxes.docker.engine import (
    ENGINE_ERRORS,
    HostPaths,
    connect,
    engine_errors_as_lost,
    own_container,
)
from bisectrix_runner.sandboxes.docker.images import BaseImages
from bisectrix_runner.sandboxes.interface import Root
from bisectrix_runner.sandboxes.supervisor_output import (
    STDOUT,
    WAIT_SECONDS,
    FrameSplitter,
    SupervisorOutput,
)
from bisectrix_runner.sandboxes.supervisor_request import (
    NOBODY,
    TMP,
    HardLimits,
    device_groups,
    write_request,
)
from bisectrix_runner.scratch import has_died, is_unlocked, make_folders, scratch, this_process

OWNER = "bisectrix.owner"
# More labels, for an owner whose process we cannot see, such as one in another container.
SCRATCH = "bisectrix.scratch"  # the folder whose lock it holds while it lives
EXPIRES = "bisectrix.expires"  # when its run must be over
_SECONDS_OF_GRACE = 900


class Docker:
    def __init__(self, config: RunnerConfig) -> None:
        self._config = config
        self._api = connect()
        self._images = BaseImages(self._api, config)
        self._unremoved: set[str] = set()  # to remove once the engine is back
        with engine_errors_as_lost():
            self._own_container = own_container(self._api)
            self._host_paths = HostPaths(self._own_container)
            self._host_paths.of(config.cache)
            self._default = self._images.default()
        self._default_is_here = True
        self.identity = self._default.identity

    def root(self, base: Base, on_progress: OnProgress, cancel: CancelFlag) -> Root:
        if not base.image and not base.template and self._default_is_here:
            return self._default
        with engine_errors_as_lost():
            root = self._images.get(
                base.image or self._config.base_image, base, on_progress, cancel
            )
        if not base.image and not base.template:
            self._default, self.identity, self._default_is_here = root, root.identity, True
        return root

    def run(self, launch: Launch, root: Root, cancel: CancelFlag) -> Run:
        with engine_errors_as_lost():
            if not launch.gpus:
                return self._run(launch, root, None, cancel)
            *first, last = gpus.methods_to_try(
                self._config.gpu_access, self._api.info(), self._own_container, launch.gpus.uuids
            )
            for method in first:
                with contextlib.suppress(APIError):  # the engine would not start it that way
                    return self._run(launch, root, method, cancel)
            return self._run(launch, root, last, cancel)

    def _run(self, launch: Launch, root: Root, method: str | None, cancel: CancelFlag) -> Run:
        name = f"bisectrix-{secrets.token_hex(8)}"
        with scratch(self._config.cache) as folder:
            try:
                self._create(name, launch, root, method, folder / "run")
                output = self._follow(name, launch, cancel)
                killed = not output.complete and self._was_killed_for_memory(name)
                return output.run(out_of_memory=killed)
            except NotFound:
                self._default_is_here = False  # someone may have pruned it
                raise
            finally:
                self._remove(name)

    def close(self) -> None:
        self._remove()
        self._api.close()

    def _create(
        self, name: str, launch: Launch, root: Root, method: str | None, folder: Path
    ) -> None:
        layers, options = list(launch.layers), {}
        if method and launch.gpus:
            options = gpus.host_options(method, launch.gpus)
            layers.append(gpus.driver_layer(method, launch.gpus))
        command = write_request(folder, launch, layers, root, seccomp=seccomp.program())
        hard_limits = HardLimits.over(launch.limits)
        seconds = launch.most_seconds + _SECONDS_OF_GRACE
        host_config = self._api.create_host_config(
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            # Under SELinux a container reads no mount or GPU that has the host's label, and
            # relabelling would change the host's own driver. NVIDIA's CDI guide does the same.
            security_opt=["no-new-privileges", "label=disable"],
            init=False,  # the supervisor must be process 1
            ipc_mode="private",
            mem_limit=hard_limits.memory,
            memswap_limit=hard_limits.memory,
            shm_size=hard_limits.memory,
            pids_limit=hard_limits.processes,
            # With exec, for compiled extensions.
            tmpfs=dict.fromkeys(
                (WORK, TMP), f"rw,exec,nosuid,nodev,mode=1777,size={hard_limits.disk}"
            ),
            mounts=self._mounts(layers, folder),
            group_add=[str(group) for group in device_groups(launch)],
            log_config=LogConfig(type=LogConfig.types.NONE),
            runtime=self._config.docker_runtime,
            **options,
        )
        self._api.create_container(
            root.identity,
            name=name,
            entrypoint=command,
            user=f"{NOBODY}:{NOBODY}",
            hostname="localhost",
            working_dir="/",
            stdin_open=True,  # it closes when we hang up or die, and the supervisor leaves
            environment=gpus.hook_variables(method, launch.gpus),
            stop_signal="SIGKILL",  # or an engine that shuts down waits for the supervisor
            use_config_proxy=False,
            healthcheck={"test": ["NONE"]},
            labels={
                OWNER: this_process(),
                SCRATCH: str(folder.parent),
                EXPIRES: str(int(time.time() + seconds)),
            },
            host_config=host_config,
        )

    def _mounts(self, layers: Sequence[Layer], folder: Path) -> list[DockerMount]:
        mounts = [mount for layer in layers for mount in (*layer.mounts, *layer.image_only_mounts)]
        mounts += [BindMount(folder, RUN), *_readable_root_home(mounts, folder.with_name("root"))]
        return [
            DockerMount(target, self._host_paths.of(source), type="bind", read_only=True)
            for target, source in {mount.target: mount.source for mount in mounts}.items()
        ]

    def _follow(self, name: str, launch: Launch, cancel: CancelFlag) -> SupervisorOutput:
        output, frames = SupervisorOutput(launch), FrameSplitter()
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        attached: Any = self._api.attach_socket(name, params=streams)
        connection: socket.socket = getattr(attached, "_sock", attached)

        def receive() -> bool:
            try:
                data = connection.recv(1 << 16)
            except TimeoutError:
                return True
            for stream, payload in frames.split(data):
                (output.feed if stream == STDOUT else output.sandbox_stderr.extend)(payload)
            return bool(data)

        try:
            connection.settimeout(WAIT_SECONDS)
            self._api.start(name)
            output.follow(receive, cancel)
        finally:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            if response := getattr(attached, "_response", None):
                response.close()
            connection.close()
        return output

    def _was_killed_for_memory(self, name: str) -> bool:
        self._api.wait(name, timeout=30)
        return bool(self._api.inspect_container(name)["State"]["OOMKilled"])

    def _remove(self, *names: str) -> None:
        for name in [*names, *self._unremoved.copy()]:
            if _remove(self._api, name):
                self._unremoved.discard(name)
            else:
                self._unremoved.add(name)


def sweep_containers() -> None:
    with engine_errors_as_lost(), connect() as api:
        for container in api.containers(all=True, filters={"label": OWNER}):
            labels = container["Labels"]
            expired = float(labels.get(EXPIRES, "inf")) < time.time()
            is_left = has_died(labels[OWNER]) or (
                SCRATCH in labels and is_unlocked(Path(labels[SCRATCH]))
            )
            if is_left or (expired and container["State"] != "running"):
                _remove(api, container["Id"])


def _remove(api: docker.APIClient, container: str) -> bool:
    try:
        api.remove_container(container, v=True, force=True)
    except NotFound:
        return True
    except ENGINE_ERRORS:
        return False
    return True


def _readable_root_home(mounts: Sequence[BindMount], folder: Path) -> list[BindMount]:
    """An image's /root is closed to our user, and a preinstalled Python may lie under it."""
    below = [mount for mount in mounts if mount.target.startswith("/root/")]
    for mount in below:
        place = folder / Path(mount.target).relative_to("/root")
        make_folders(place if mount.source.is_dir() else place.parent)
        place.touch()
    return [BindMount(folder, "/root")] if below else []
