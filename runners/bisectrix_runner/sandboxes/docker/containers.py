"""The sandbox `docker`: creates, follows and removes one container for each run.

A container starts as a shell that waits to be told its command. So it can be started ahead of need.
"""

import contextlib
import os
import secrets
import selectors
import shlex
import socket
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound
from docker.types import LogConfig, Mount

from bisectrix_runner.contract import Base, Limits, Run, content_key
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.launch import RUN, TMP, WORK, BindMount, Launch, Layer
from bisectrix_runner.obstacles import CancelFlag, LostError, NoRunError, tail_of
from bisectrix_runner.sandboxes import seccomp
from bisectrix_runner.sandboxes.docker import engine, gpus
from bisectrix_runner.sandboxes.docker.images import MEMORY, BaseImages
from bisectrix_runner.sandboxes.interface import Root, Sandbox
from bisectrix_runner.sandboxes.supervisor_output import STDOUT, FrameSplitter, SupervisorOutput
from bisectrix_runner.sandboxes.supervisor_request import (
    NOBODY,
    HardLimits,
    device_groups,
    write_request,
)
from bisectrix_runner.scratch import (
    check_not_deleted,
    has_died,
    is_unlocked,
    make_folders,
    scratch,
    this_process,
)

OWNER = "bisectrix.owner"
# For an owner whose process we cannot see, as in another container: the folder that it has locked.
SCRATCH = "bisectrix.scratch"
_SECONDS_OF_GRACE = 900  # after which a container that is not running has no owner
_MOST_READY, _SECONDS_READY = 8, 30
_WAIT_FOR_COMMAND = ("/bin/sh", "-c", 'read -r command && eval "exec $command"')


@dataclass(frozen=True)
class _Shape:
    """All that is fixed when a container is created."""

    image: str
    limits: HardLimits
    mounts: tuple[BindMount, ...] = ()
    inodes: tuple[int, ...] = ()  # of those, since one may be evicted and built again
    method: str | None = None  # by which it gets its GPUs
    uuids: tuple[str, ...] = ()
    devices: tuple[Path, ...] = ()


@dataclass(frozen=True)
class _Container:
    name: str
    folder: Path  # which it sees as RUN
    connection: socket.socket  # when that closes, even by our death, the container ends
    removal: contextlib.ExitStack

    def remove(self) -> None:
        with contextlib.suppress(NoRunError):  # the cache was deleted, which harms no run here
            self.removal.close()

    def begin(self, command: Sequence[str]) -> None:
        with contextlib.suppress(OSError):  # it has ended, and its output says why
            self.connection.sendall(f"{shlex.join(command)}\n".encode())


class Docker(Sandbox):
    def __init__(self, lease: Lease) -> None:
        super().__init__(config := lease.config)
        self._api = engine.connect()
        self._images = BaseImages(self._api)
        self._unremoved: set[str] = set()  # to remove once the engine is back
        self._default_is_here = True
        self._lock = threading.Lock()
        self._ready: dict[_Shape, tuple[Future[_Container], threading.Timer]] = {}
        self._background = ThreadPoolExecutor(2 * _MOST_READY, "bisectrix-container")
        with engine.errors_as_lost():
            self._own_container = engine.own_container(self._api)
            engine.host_path(config.cache, self._own_container)
            self.default = self._images.default(lease)
            set_up = os.environ.get("DOCKER_HOST"), self.default.image, config.docker_runtime
            self._has_worked = config.cache / MEMORY / content_key(set_up)
            if not config.sandbox and not self._has_worked.exists():
                self._try()

    def root(self, base: Base, lease: Lease) -> Root:
        is_default = not base.image and not base.template
        if is_default and self._default_is_here:
            return self.default
        with engine.errors_as_lost():
            root = self._images.get(base, lease)
        if is_default:
            self.default, self._default_is_here = root, True
        return root

    def run(self, launch: Launch, root: Root, cancel: CancelFlag) -> Run:
        try:
            with engine.errors_as_lost():
                if not (uuids := launch.gpus.uuids):
                    return self._run(launch, root, None, cancel)
                setting, info = self._config.gpu_access, self._api.info()
                *first, last = gpus.methods_to_try(setting, info, self._own_container, uuids)
                for method in first:
                    with contextlib.suppress(APIError):  # the engine would not start it that way
                        return self._run(launch, root, method, cancel)
                return self._run(launch, root, last, cancel)
        except LostError:
            self._has_worked.unlink(missing_ok=True)
            raise

    def get_ready(self, launch: Launch, root: Root) -> None:
        shape = _shape_of(launch, launch.layers, root, None)
        with self._lock:
            if shape not in self._ready and len(self._ready) < _MOST_READY:
                expiry = threading.Timer(_SECONDS_READY, self._discard, [shape])
                expiry.daemon = True
                self._ready[shape] = self._background.submit(self._start, shape), expiry
                expiry.start()

    def close(self) -> None:
        for shape in self._ready.copy():
            self._background.submit(self._discard, shape)
        self._background.shutdown()
        self._remove()
        self._api.close()

    def _try(self) -> None:
        """For `auto`: an engine may answer, and yet start no container or not see the cache."""
        container = self._start(_Shape(self.default.image, HardLimits.over(Limits())))
        with container.removal:
            make_folders(container.folder / "seen")
            container.begin(["/bin/sh", "-c", f"cd {RUN}/seen"])
            if self._api.wait(container.name, timeout=60)["StatusCode"]:
                frames = FrameSplitter().split(container.connection.recv(1 << 16))
                said = b"".join(payload for _, payload in frames).decode(errors="replace")
                raise LostError(
                    f"A container failed: {tail_of(said)}. Check that the base has a shell, and "
                    "that the engine sees BISECTRIX_CACHE at the same path."
                )
        self._has_worked.parent.mkdir(parents=True, exist_ok=True)
        self._has_worked.touch()

    def _run(self, launch: Launch, root: Root, method: str | None, cancel: CancelFlag) -> Run:
        layers = [*launch.layers, gpus.driver_layer(method, launch.gpus)]
        shape = _shape_of(launch, layers, root, method)
        container = self._take_ready(shape) or self._start(shape)
        with container.removal as removal:
            rules = seccomp.program()
            container.begin(write_request(container.folder, launch, layers, root, seccomp=rules))
            if launch.may_repeat:
                self.get_ready(launch, root)
            try:
                output = _follow(container.connection, launch, cancel)
            except BaseException:  # it was cancelled, so it will not be repeated
                self._discard(shape)
                raise
            check_not_deleted(container.folder.parent)
            if output.complete:  # then nothing of the script is alive
                self._background.submit(removal.pop_all().close)
            killed = not output.complete and self._was_killed_for_memory(container.name)
            return output.run(out_of_memory=killed)

    def _take_ready(self, shape: _Shape) -> _Container | None:
        with self._lock:
            if shape not in self._ready:
                return None
            started, expiry = self._ready.pop(shape)
        expiry.cancel()
        if started.exception():
            return None
        container = started.result()
        with selectors.PollSelector() as selector:
            selector.register(container.connection, selectors.EVENT_READ)
            if not selector.select(0):  # it says nothing unless it has ended
                return container
        container.remove()
        return None

    def _discard(self, shape: _Shape) -> None:
        if container := self._take_ready(shape):
            container.remove()

    def _start(self, shape: _Shape) -> _Container:
        name = f"bisectrix-{secrets.token_hex(8)}"
        with contextlib.ExitStack() as removal:
            folder = removal.enter_context(scratch(self._config.cache))
            removal.callback(self._remove, name)
            make_folders(folder / "run")
            try:
                self._create(name, shape, folder)
            except NotFound:
                self._default_is_here = False  # someone may have pruned it
                raise
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            attached: Any = self._api.attach_socket(name, params=streams)
            removal.callback(_hang_up, attached)
            self._api.start(name)
            connection = getattr(attached, "_sock", attached)
            return _Container(name, folder / "run", connection, removal.pop_all())

    def _create(self, name: str, shape: _Shape, folder: Path) -> None:
        limits = shape.limits
        mounts = [*shape.mounts, BindMount(folder / "run", RUN)]
        mounts += _readable_root_home(mounts, folder / "root")
        sources = {one.target: engine.host_path(one.source, self._own_container) for one in mounts}
        host_config = self._api.create_host_config(
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            # Under SELinux a container reads no mount or GPU that has the host's label, and
            # relabelling would change the host's own driver. NVIDIA's CDI guide does the same.
            # The supervisor sets no-new-privileges itself, since Ubuntu's snap of Docker starts
            # nothing with that option: https://bugs.launchpad.net/snapd/+bug/1908448.
            security_opt=["label=disable"],
            init=False,  # the supervisor must be process 1
            ipc_mode="private",
            mem_limit=limits.memory,
            memswap_limit=limits.memory,
            shm_size=limits.memory,
            pids_limit=limits.processes,
            # With exec, for compiled extensions.
            tmpfs=dict.fromkeys((WORK, TMP), f"rw,exec,nosuid,nodev,mode=1777,size={limits.disk}"),
            mounts=[Mount(*pair, type="bind", read_only=True) for pair in sources.items()],
            group_add=[str(group) for group in device_groups(shape.devices)],
            log_config=LogConfig(type=LogConfig.types.NONE),
            runtime=self._config.docker_runtime,
            **gpus.host_options(shape.method, shape.uuids, shape.devices),
        )
        self._api.create_container(
            shape.image,
            name=name,
            entrypoint=list(_WAIT_FOR_COMMAND),
            user=f"{NOBODY}:{NOBODY}",
            hostname="localhost",
            working_dir="/",
            stdin_open=True,
            environment=gpus.hook_variables(shape.method, shape.uuids),
            stop_signal="SIGKILL",  # or an engine that shuts down waits for the supervisor
            use_config_proxy=False,
            healthcheck={"test": ["NONE"]},
            labels={OWNER: this_process(), SCRATCH: str(folder)},
            host_config=host_config,
        )

    def _was_killed_for_memory(self, name: str) -> bool:
        self._api.wait(name, timeout=30)
        return bool(self._api.inspect_container(name)["State"]["OOMKilled"])

    def _remove(self, *names: str) -> None:
        for name in [*names, *self._unremoved.copy()]:
            if _remove(self._api, name):
                self._unremoved.discard(name)
            else:
                self._unremoved.add(name)


def _shape_of(launch: Launch, layers: Sequence[Layer], root: Root, method: str | None) -> _Shape:
    mounts = tuple(one for layer in layers for one in (*layer.mounts, *layer.image_only_mounts))
    inodes = tuple(mount.source.stat().st_ino for mount in mounts)
    limits, access = HardLimits.over(launch.limits), launch.gpus
    return _Shape(root.image, limits, mounts, inodes, method, access.uuids, access.devices)


def _follow(connection: socket.socket, launch: Launch, cancel: CancelFlag) -> SupervisorOutput:
    output, frames = SupervisorOutput(launch), FrameSplitter()

    def feed(data: bytes) -> None:
        for stream, payload in frames.split(data):
            (output.feed if stream == STDOUT else output.sandbox_stderr.extend)(payload)

    output.follow(connection, feed, cancel)
    return output


def _hang_up(attached: Any) -> None:
    connection = getattr(attached, "_sock", attached)
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    if response := getattr(attached, "_response", None):
        response.close()
    connection.close()


def sweep_containers() -> None:
    with engine.errors_as_lost(), engine.connect() as api:
        for container in api.containers(all=True, filters={"label": OWNER}):
            labels = container["Labels"]
            expired = container["Created"] + _SECONDS_OF_GRACE < time.time()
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
    except engine.ERRORS:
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
