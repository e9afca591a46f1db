"""Real Ray between network namespaces, with executors whose runs end when a test says so."""

import dataclasses
import os
import select
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Ending, Obstacle, Run, SandboxKind, Stage
from bisectrix_runner.pools.pool import PoolError
from bisectrix_runner.pools.ray.agent import Agent
from bisectrix_runner.pools.ray.pool import RayPool
from tests.runner.support import mount_of
from tests.support.fake_executor import FakeExecutor, a_runner, a_task, ignore, until
from tests.support.netns import Network

pytestmark = pytest.mark.ray
TOKEN = "the token of the test's cluster".replace(" ", "-")
LONG = 120
EVERY_PROTOCOL = 3  # ETH_P_ALL


class Cluster:
    def __init__(self, network, folder):
        self.network, self.folder = network, folder
        self.head = network.machine()

    def service(self, machine=None, state="head", **options):
        machine = machine or self.head
        usual = {"address": None, "host": machine.address, "port": 6379, "token": TOKEN}
        with machine.inside():
            pool = RayPool(
                RunnerConfig(self.folder), state_dir=self.folder / state, **usual | options
            )
        self.network.callback(pool.close)
        return pool

    def runner(self, runner, token=TOKEN):
        fake = FakeExecutor(runner)
        fake.machine = self.network.machine()
        config = RunnerConfig(self.folder / fake.machine.address)
        threads = self.network.enter_context(ThreadPoolExecutor(1))
        fake.agent = Agent(
            config, address=self.head.address, token=token, make_executor=lambda _: fake
        )
        with fake.machine.inside():
            fake.served = threads.submit(fake.agent.serve)
        self.network.callback(fake.agent.leave)
        return fake


@pytest.fixture
def cluster(tmp_path):
    with Network() as network:
        yield Cluster(network, tmp_path)


def connected(pool):
    return sorted(one.runner.name for one in pool.status().runners if not one.refused)


def refusals(pool):
    return [one.refused for one in pool.status().runners if one.refused]


def test_runners_join_work_drain_and_leave(cluster):
    pool = cluster.service()
    first = pool.submit(a_task("sent before any runner joined"), ignore)
    sandboxes = {SandboxKind.BUBBLEWRAP: "host", SandboxKind.NONE: "host"}
    described = dataclasses.replace(a_runner("gpu", 2, ["T4"], driver="580.9"), sandboxes=sandboxes)
    gpu = cluster.runner(described)
    assert first.result(LONG).runner == "gpu"
    (announced,) = pool.runners()
    assert (announced.gpus, announced.driver, announced.slots) == (described.gpus, "580.9", 2)
    assert list(announced.sandboxes) == [SandboxKind.BUBBLEWRAP]
    twin = cluster.runner(a_runner("gpu"))

    seen, long_script = [], "é" * 3_000_000
    assert pool.submit(a_task(long_script, python="new"), seen.append).result(LONG).stdout == (
        long_script
    )
    assert [progress.stage for progress in seen] == [Stage.BUILT, Stage.RUNNING]

    # A wheel built from source comes back whole, though it is larger than Ray's object store.
    gpu.failures["builds"] = Run(Ending.EXITED, 0, collected={"a.whl": bytes(100 << 20)})
    assert pool.submit(a_task("builds"), ignore).result(LONG) == gpu.failures.pop("builds")

    files = {f"lib/{n}.py": f"# {n}" for n in range(1400)} | {"lib/big.so": os.urandom(9 << 20)}
    mount = mount_of(cluster.folder, files)
    patched = dataclasses.replace(a_task("patched"), mounts=(mount,))
    assert pool.submit(patched, ignore).result(LONG).stdout == "patched"
    arrived = (cluster.folder / gpu.machine.address / "files").iterdir()
    assert {path.name for path in arrived} == {one.sha256 for one in mount.files}

    elsewhere = dataclasses.replace(a_task("x"), default_base="another base")
    assert "another base" in pool.submit(elsewhere, ignore).result(LONG).reason

    kept, cancelled = (pool.submit(a_task(f"slow-{one}", one), ignore) for one in ("a", "b"))
    until(lambda: {"slow-a", "slow-b"} <= set(gpu.started), LONG)
    pool.cancel("b")
    assert cancelled.result(LONG).reason == "Cancelled."  # the executor's own answer

    assert "--name" in until(lambda: refusals(pool), LONG)[0]
    gpu.agent.drain()
    until(lambda: pool.status().runners[0].draining, LONG)
    later = pool.submit(a_task("later"), ignore)
    assert not gpu.served.done()
    gpu.release("slow-a")
    assert kept.result(LONG).stdout == "slow-a"
    gpu.served.result(LONG)
    assert (gpu.machine.processes(), gpu.closed) == (set(), True)
    later.result(LONG)
    assert twin.started == ["later"]

    lost = pool.submit(a_task("slow"), ignore)
    until(lambda: "slow" in twin.started, LONG)
    twin.agent.leave()
    twin.served.result(LONG)
    assert lost.result(LONG).obstacle is Obstacle.LOST
    pool.close()
    assert cluster.head.processes() == twin.machine.processes() == set()
    assert [one.tries_to_get_out() for one in (cluster.head, gpu.machine)] == [0, 0]


def test_the_pool_outlives_each_of_rays_processes_and_its_traffic_cannot_be_read(cluster):
    pool = cluster.service()
    only = cluster.runner(a_runner("only"))
    for machine, victim in ((only.machine, "ray::Runner"), (cluster.head, "gcs_server")):
        running = pool.submit(a_task(f"slow-{victim}"), ignore)
        until(lambda victim=victim: f"slow-{victim}" in only.started, LONG)
        (pid,) = (
            pid for pid in machine.processes() if psutil.Process(pid).name().startswith(victim)
        )
        os.kill(pid, signal.SIGKILL)
        assert running.result(LONG).obstacle is Obstacle.LOST
    with only.machine.inside(), socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        wire.bind(("eth0", EVERY_PROTOCOL))
        assert pool.submit(a_task("a private script"), ignore).result(LONG).runner == "only"
        packets = []
        while select.select([wire], [], [], 0)[0]:
            packets.append(wire.recv(1 << 16))
    assert packets and not any(b"private script" in one or b"Bearer" in one for one in packets)


def test_a_service_joins_a_cluster_with_its_token(cluster):
    owner, machine = cluster.service(), cluster.network.machine()
    joining = {"address": cluster.head.address, "host": "127.0.0.1", "state": "guest"}
    with pytest.raises(PoolError, match="refused the token"):
        cluster.service(machine, token=TOKEN[::-1], **joining)
    assert machine.processes() == set()
    cluster.runner(a_runner("shared"))
    until(lambda: connected(owner), LONG)
    guest = cluster.service(machine, **joining)
    assert "works for another service" in until(lambda: refusals(guest), LONG)[0]
    # The cluster stays, as one that others manage would, while its first service lets go.
    owner._watch = lambda *_: None
    owner._schedule.hosts[0].executor.has_failed = True
    assert guest.submit(a_task("x"), ignore).result(LONG).runner == "shared"
