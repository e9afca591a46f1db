"""The sandbox `bubblewrap`: the host's system folders, read-only, in namespaces of their own."""

import contextlib
import itertools
import os
import platform
import re
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bisectrix_runner.contract import Limits, Run
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.conda import from_conda
from bisectrix_runner.environments.recipes import Recipe
from bisectrix_runner.launch import RUN, TMP, WORK, Launch, Layer
from bisectrix_runner.obstacles import CancelFlag, LostError, NoRunError, tail_of
from bisectrix_runner.sandboxes import seccomp
from bisectrix_runner.sandboxes.cgroups import MOUNT, Cgroups, writable_cgroups
from bisectrix_runner.sandboxes.interface import Root, Sandbox
from bisectrix_runner.sandboxes.supervisor_output import supervise
from bisectrix_runner.sandboxes.supervisor_request import NOBODY, HardLimits, write_request
from bisectrix_runner.scratch import scratch

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/os-release")
_SETTINGS = ("/etc/ld.so.cache", "/etc/alternatives", "/etc/fonts", "/sys/devices/system")
# CUDA finds its devices and its kernel module here.
_FOR_GPUS = ("/sys/devices", "/sys/bus", "/sys/class", "/sys/module", "/etc/ld.so.conf.d")
# Where operators keep applications and their settings.
_HIDDEN = ("/usr/src", "/usr/local/etc", "/usr/local/var")
# No account has these ids. One for each run keeps the kernel's limits per user apart.
_SPARE_USERS = range(0x7000_0000, 0x7100_0000)
# From 24.04 on, Ubuntu gives user namespaces only to programs with a profile, which names a path.
# See https://github.com/containers/bubblewrap/issues/632.
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_ALLOWED_BY_APPARMOR = "/usr/bin/bwrap"
_APPARMOR_CURE = (
    "AppArmor allows that only to the system's own bubblewrap, with its profile. Run `sudo apt "
    "install bubblewrap`, and on Ubuntu 24.04 also `sudo apt install apparmor-profiles && sudo cp "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && sudo systemctl "
    "reload apparmor`"
)


class Bubblewrap(Sandbox):
    def __init__(self, lease: Lease, *, may_fetch: bool) -> None:
        """`lease` keeps conda-forge's program, for a host that has none that is new enough."""
        super().__init__(config := lease.config)
        self._system = _system_arguments(config.cache, config.home or config.cache, Path.home())
        self._lease, self._path = lease, system_bubblewrap()
        if not self._path and not may_fetch:
            raise LostError(
                "This machine has no bubblewrap 0.7 or later. "
                "It is fetched from conda-forge if you choose `--sandbox bubblewrap`."
            )
        try:
            self._program()
        except NoRunError as error:
            raise LostError(f"{error.reason} Or install bubblewrap 0.7 or later.") from None
        # Root becomes a real other user. In a user namespace it would still own the host's files.
        users = [True, False] if _may_become_any_user() else [False]
        cgroups = [*filter(None, [writable_cgroups()]), None]
        for method in itertools.product(users, cgroups):
            self._as_root, self._cgroups = method
            if not (error_text := self._try()):
                return
        cure = _APPARMOR_CURE if _apparmor_restricts() else "Allow unprivileged user namespaces"
        raise LostError(
            f"bubblewrap cannot make a sandbox here ({tail_of(error_text, 200)}). {cure}, or "
            "start a Docker engine."
        )

    def run(self, launch: Launch, root: Root, cancel: CancelFlag) -> Run:
        user = secrets.choice(_SPARE_USERS) if self._as_root else None
        layers = [*launch.layers, launch.gpus.driver, _accounts(user or NOBODY)]
        with (
            scratch(self._config.cache) as folder,
            self._isolation(launch.limits) as (command, cgroup, descriptors),
        ):
            if launch.gpus.uuids:
                command += _read_only(_FOR_GPUS)
                for device in launch.gpus.devices:
                    command += ["--dev-bind", str(device), f"/dev/{device.name}"]
            for layer in layers:
                for mount in layer.mounts:
                    command += _mount(mount.source, mount.target)
            command += _mount(folder / "run", RUN)
            for name in layers[-1].files:
                command += ["--symlink", f"{RUN}/{name}", f"/etc/{name}"]
            command += ["--remount-ro", "/dev", "--remount-ro", "/", "--"]
            most = HardLimits.over(launch.limits).processes
            most += 0 if user else _other_threads_in_rlimit()
            command += write_request(
                folder / "run", launch, layers, root, user=user, most_processes=most
            )
            output = supervise(command, launch, cancel, descriptors)
            killed = not output.complete and cgroup is not None and cgroup.killed_for_memory()
            return output.run(out_of_memory=killed)

    @contextlib.contextmanager
    def _isolation(self, limits: Limits) -> Iterator[tuple[list[str], Cgroups | None, list[int]]]:
        """The start of the command, the run's cgroup, and the descriptors to pass on."""
        hard_limits = HardLimits.over(limits)
        with contextlib.ExitStack() as stack:
            command = [str(self._program()), "--die-with-parent", "--new-session", "--as-pid-1"]
            command += ["--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts"]
            command += ["--unshare-cgroup-try", "--hostname", "localhost", "--cap-drop", "ALL"]
            if self._as_root:
                command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
            else:
                command += ["--unshare-user", "--uid", str(NOBODY), "--gid", str(NOBODY)]
            command += [*self._system, "--proc", "/proc", "--dev", "/dev"]
            sizes = {WORK: hard_limits.disk, TMP: hard_limits.disk, "/dev/shm": hard_limits.memory}
            for path, size in sizes.items():
                command += ["--perms", "1777", "--size", str(size), "--tmpfs", path]
            command += ["--symlink", TMP, "/var/tmp"]
            descriptors = []
            if rules := seccomp.program():
                descriptors.append(_pipe_holding(rules))
                stack.callback(os.close, descriptors[0])
                command += ["--seccomp", str(descriptors[0])]
            cgroup = self._cgroups and stack.enter_context(self._cgroups.child(hard_limits))
            if cgroup:
                command = [*cgroup.command_prefix(), *command]
                for controller, folder in cgroup.folders.items():
                    command += _mount(folder, str(MOUNT / controller))
            yield command, cgroup, descriptors

    def _program(self) -> Path:
        if not (self._path and self._path.exists()):
            self._lease.is_intact(every_file=True)  # which removes a damaged copy
            entry = from_conda(Recipe("bubblewrap", ["bubblewrap >=0.8"]), self._lease)
            self._path = entry.root / "bin/bwrap"
        return self._path

    def _try(self) -> str:
        """Starts an empty sandbox. Returns the error, or "" if it worked."""
        try:
            with self._isolation(Limits()) as (command, _, descriptors):
                trial = subprocess.run(
                    [*command, "--", "/bin/sh", "-c", ":"],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    env={},
                    pass_fds=descriptors,
                    timeout=60,
                )
        except (OSError, subprocess.TimeoutExpired) as error:
            return str(error)
        return (trial.stderr.decode(errors="replace") or "it failed") if trial.returncode else ""


def system_bubblewrap() -> Path | None:
    """The `bwrap` on the path, unless it is too old (before 0.7) to limit a folder's size."""
    allowed = shutil.which(_ALLOWED_BY_APPARMOR) if _apparmor_restricts() else None
    if program := allowed or shutil.which("bwrap"):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            usage = subprocess.run([program, "--help"], capture_output=True, timeout=60)
            return Path(program) if b"--size" in usage.stdout else None
    return None


def _apparmor_restricts() -> bool:
    return _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1"


def _may_become_any_user() -> bool:
    users = Path("/proc/self/uid_map")
    everyone = not users.exists() or users.read_text().split()[-1:] == ["4294967295"]
    return os.geteuid() == 0 and everyone


def _other_threads_in_rlimit() -> int:
    """Before Linux 5.14, RLIMIT_NPROC counts the user's threads outside the sandbox too."""
    if [int(part) for part in re.findall(r"\d+", platform.release())[:2]] >= [5, 14]:
        return 0
    threads_on_the_machine = Path("/proc/loadavg").read_text().split()[3].partition("/")[2]
    return int(threads_on_the_machine)


def _system_arguments(*private: Path) -> list[str]:
    arguments = ["--dir", "/etc"]
    for path in map(Path, _SYSTEM):
        if path.is_symlink() and path.resolve().is_relative_to("/usr"):
            arguments += ["--symlink", str(path.resolve()), str(path)]
        elif path.exists():
            arguments += ["--ro-bind", str(path), str(path)]
    hidden = [path for path in map(Path, _HIDDEN) if path.is_dir() and not path.is_symlink()]
    for path in map(Path.resolve, private):
        is_shown = path.is_relative_to("/usr") and len(path.parts) > 3 and path.is_dir()
        if is_shown and not any(path.is_relative_to(other) for other in hidden):
            hidden.append(path)
    for path in hidden:
        if not os.access(path, os.R_OK) or any(path.iterdir()):
            arguments += ["--perms", "0555", "--size", "4096", "--tmpfs", str(path)]
    return arguments + _read_only(_SETTINGS)


def _read_only(paths: tuple[str, ...]) -> list[str]:
    return [word for path in paths for word in _mount(path, path, "--ro-bind-try")]


def _mount(source: Path | str, target: str, option: str = "--ro-bind") -> list[str]:
    """Makes the parent explicitly, since a folder that bubblewrap adds is private to its owner."""
    return ["--dir", str(Path(target).parent), option, str(source), target]


def _accounts(user: int) -> Layer:
    """Stand-ins for the files of /etc that would reveal the host's users and names."""
    files = {
        "passwd": f"nobody:x:{user}:{user}::{TMP}/home:/bin/sh\n",
        "group": f"nogroup:x:{user}:\n",
        "hosts": "127.0.0.1 localhost\n::1 localhost\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
    }
    return Layer(files={name: text.encode() for name, text in files.items()})


def _pipe_holding(data: bytes) -> int:
    readable, writable = os.pipe()
    os.write(writable, data)
    os.close(writable)
    return readable
