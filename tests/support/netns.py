"""Machines as network namespaces, joined by one switch and with no route out. Needs root."""

import contextlib
import ctypes
import os
import signal
import subprocess
import uuid
from pathlib import Path

_CLONE_NEWNET = 0x40000000


def _ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


class Machine:
    def __init__(self, namespace, address):
        self.namespace, self.address = namespace, address

    def start(self, command, *, hidden=(), **options):
        """`hidden` folders are empty for this command, as another machine's files would be."""
        hide = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1" || exit; shift; done; shift; '
        wrapper = ["ip", "netns", "exec", self.namespace, "sh", "-c", hide + 'exec "$@"', "sh"]
        return subprocess.Popen([*wrapper, *hidden, "--", *command], **options)

    @contextlib.contextmanager
    def inside(self):
        """Sockets, threads and processes that this thread makes meanwhile are the machine's."""
        with Path("/proc/thread-self/ns/net").open() as before:
            with Path("/run/netns", self.namespace).open() as there:
                _enter(there)
            try:
                yield
            finally:
                _enter(before)

    def processes(self):
        pids = {int(pid) for pid in _ip("netns", "pids", self.namespace).split()}
        return pids - {os.getpid()}

    def tries_to_get_out(self):
        """How often something here has addressed a machine beyond the switch."""
        with self.inside():
            names, counts = Path("/proc/thread-self/net/snmp").read_text().splitlines()[:2]
        return int(counts.split()[names.split().index("OutNoRoutes")])

    def power_off(self):
        while pids := self.processes():
            for pid in sorted(pids):  # parents first, so that none sees its children die
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def unplug(self):
        """Its packets vanish, with no error on either side."""
        _ip("-n", self._switch, "link", "set", self._port, "nomaster")

    def plug(self):
        _ip("-n", self._switch, "link", "set", self._port, "master", "switch", "up")

    def wire_to(self, switch):
        self._switch, self._port = switch, f"port{self.address.rpartition('.')[2]}"
        pair = ["type", "veth", "peer", "name", "eth0", "netns", self.namespace]
        _ip("-n", switch, "link", "add", self._port, *pair)
        _ip("-n", self.namespace, "address", "add", f"{self.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            _ip("-n", self.namespace, "link", "set", device, "up")
        self.plug()


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


class Network(contextlib.ExitStack):
    """Leaving it ends every process on its machines."""

    def __enter__(self):
        self._machines = 0
        self._switch = self._namespace()
        _ip("-n", self._switch, "link", "add", "switch", "up", "type", "bridge")
        return self

    def machine(self):
        self._machines += 1
        machine = Machine(self._namespace(), f"192.0.2.{self._machines}")
        self.callback(machine.power_off)
        machine.wire_to(self._switch)
        return machine

    def _namespace(self):
        name = f"bisectrix-{uuid.uuid4().hex[:12]}"
        _ip("netns", "add", name)
        self.callback(_ip, "netns", "delete", name)
        return name
