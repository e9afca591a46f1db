"""Bases, registries and engines."""

import io
import os
import secrets
import shutil
import socket
import subprocess
import sysconfig
import tarfile
import tempfile
import threading
from pathlib import Path

import docker
import pytest

import bisectrix_runner
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Base, Obstacle, SandboxKind, Stage
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.execute import Executor
from bisectrix_runner.sandboxes.docker import engine
from bisectrix_runner.sandboxes.docker.images import BaseImages
from tests.runner.support import (
    OUR_PYTHON,
    lock_of,
    processes_with,
    python_entry,
    sleeper,
    wait_until,
)
from tests.support.wheels import build_wheel

pytestmark = pytest.mark.docker

IMAGE = "debian:bookworm"
ENGINE = Path(__file__).parents[2] / "scripts/docker-engine"


@pytest.fixture
def client():
    return docker.from_env()


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    program = shutil.which("docker-registry")
    if not program:
        pytest.skip("docker-registry is not installed")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    folder = tmp_path_factory.mktemp("registry")
    (folder / "config.yml").write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}}}}}\n"
        f"http: {{addr: '127.0.0.1:{port}'}}\n"
    )

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [program, "serve", folder / "config.yml"], stdout=-3, stderr=-3
    ) as server:
        try:
            wait_until(listens)
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture
def pushed(client, registry):
    """The name of an image that only the registry holds."""
    repository, archive = f"{registry}/{secrets.token_hex(4)}", io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        member = tarfile.TarInfo("data")
        member.size = 1 << 20
        tar.addfile(member, io.BytesIO(os.urandom(member.size)))
    client.api.import_image_from_data(archive.getvalue(), repository, "1")
    assert "error" not in client.images.push(repository, "1")
    client.images.remove(f"{repository}:1")
    yield f"{repository}:1"
    for image in client.images.list(repository):
        image.remove(force=True)


def test_a_base_is_pulled_with_progress(make_bench, client, pushed):
    bench = make_bench("docker")
    assert bench.prepare(base=Base(image=pushed)) is None
    assert client.images.get(pushed)
    assert any(p.subject == pushed and p.bytes_total for p in bench.progress)


def test_a_default_base_that_is_pruned_and_comes_back_newer_ends_the_jobs_runs(
    make_bench, client, pushed, word
):
    container = client.containers.create(IMAGE, "true")
    older = container.commit(*pushed.rsplit(":", 1), changes=f"ENV OLDER={word}")
    container.remove()
    bench = make_bench("docker", base_image=pushed)
    began_on = bench.executor.describe().sandboxes[SandboxKind.DOCKER]
    older.remove(force=True)
    assert bench.run(default_base=began_on).obstacle is Obstacle.LOST
    assert "base changed" in bench.prepare(default_base=began_on).reason
    newer = bench.executor.describe().sandboxes[SandboxKind.DOCKER]
    assert newer != began_on and bench.prepare(default_base=newer) is None


@pytest.mark.filterwarnings("ignore:docker-credential-")
def test_a_broken_credential_helper_stops_no_pull_or_build(
    make_bench, client, pushed, tmp_path, monkeypatch, word
):
    (tmp_path / "config.json").write_text('{"credsStore": "uninstalled"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    base = Base(pushed, f"ARG BASE\nFROM $BASE\nLABEL {word}=1")
    assert make_bench("docker").prepare(base=base) is None
    client.images.remove(client.images.list(filters={"label": word})[0].tags[0], force=True)


def test_selinux_labels_are_off_so_that_mounts_can_be_read(make_bench, client, word):
    make_bench("docker").start(sleeper(word))
    [script] = wait_until(lambda: processes_with(word))
    running = [client.api.inspect_container(one) for one in client.api.containers(quiet=True)]
    [ours] = [one for one in running if one["State"]["Pid"] in [p.pid for p in script.parents()]]
    assert "label=disable" in ours["HostConfig"]["SecurityOpt"]


def test_auto_puts_docker_first_and_tries_it_only_once(tmp_path, monkeypatch):
    for _ in range(2):
        runner = Executor(RunnerConfig(tmp_path)).describe()
        assert next(iter(runner.sandboxes)) is SandboxKind.DOCKER
        assert SandboxKind.NONE not in runner.sandboxes
        monkeypatch.delattr(docker.api.container.ContainerApiMixin, "start", raising=False)


@pytest.mark.bubblewrap
def test_auto_pulls_the_default_base_and_passes_over_one_that_cannot_run(client, pushed, own_cache):
    runner = Executor(RunnerConfig(own_cache, base_image=pushed)).describe()
    assert client.images.get(pushed) and list(runner.sandboxes) == [SandboxKind.BUBBLEWRAP]
    assert "/bin/sh" in runner.missing_sandboxes[SandboxKind.DOCKER]


@pytest.mark.bubblewrap
def test_auto_passes_over_an_engine_that_sees_other_files(own_cache, monkeypatch):
    monkeypatch.setattr(engine, "host_path", lambda *_: str(own_cache / "pythons"))
    runner = Executor(RunnerConfig(own_cache)).describe()
    assert list(runner.sandboxes) == [SandboxKind.BUBBLEWRAP]
    assert "can't cd" in runner.missing_sandboxes[SandboxKind.DOCKER]


def test_auto_never_takes_bubblewrap_for_a_stronger_runtime(tmp_path):
    assert not Executor(RunnerConfig(tmp_path, docker_runtime="no-such")).describe().sandboxes


def test_ubuntus_snap_runs_a_script_that_can_gain_no_privileges(make_bench, monkeypatch):
    def as_the_snap(api, image, **options):
        if "no-new-privileges" in str(options["host_config"]):
            options["entrypoint"] = ["sh", "-c", "echo exec: operation not permitted; exit 255"]
        return create(api, image, **options)

    create = docker.APIClient.create_container
    monkeypatch.setattr(docker.APIClient, "create_container", as_the_snap)
    status = make_bench("docker").output("print(open('/proc/self/status').read())")
    assert "NoNewPrivs:\t1" in status


def test_a_base_is_the_same_in_both_of_dockers_stores(make_bench, monkeypatch):
    classic = make_bench("docker").executor.describe().sandboxes
    inspect = docker.APIClient.inspect_image
    manifest = {"Id": f"sha256:{secrets.token_hex(32)}"}
    monkeypatch.setattr(docker.APIClient, "inspect_image", lambda *both: inspect(*both) | manifest)
    assert make_bench("docker").executor.describe().sandboxes == classic


def test_a_deleted_cuda_image_gives_way_to_ubuntu_and_conda_forge(make_bench, client, registry):
    plain, image = (
        f"{registry}/library/ubuntu:22.04",
        f"{registry}/nvidia/cuda:11.8.0-devel-ubuntu22.04",
    )
    client.images.get(IMAGE).tag(plain)
    try:
        lease = Lease(make_bench("docker").config, threading.Event())
        root = BaseImages(client.api).get(Base(image, nvcc="12.0"), lease)
        assert (root.image, root.facts) == (client.images.get(IMAGE).id, {"image": plain})
        for base, words in (
            (Base(image, nvcc="11.8"), "none before 12.0"),
            (Base(image), "deletes"),
        ):
            assert words in make_bench("docker").prepare(base=base).reason
    finally:
        client.images.remove(plain)


def test_a_missing_tag_is_unbuildable_and_a_failing_registry_is_not(make_bench, registry, index):
    bench = make_bench("docker")
    assert bench.prepare(base=Base(image=f"{registry}/no:such")).obstacle is Obstacle.UNBUILDABLE
    index.fail("/v2/", 403, times=100)
    failing = index.root("base:1").removeprefix("http://")
    assert bench.prepare(base=Base(image=failing)).obstacle is Obstacle.LOST


@pytest.mark.bubblewrap
def test_auto_asks_a_failing_registry_only_once(index, shared_cache):
    index.fail("/v2/", 403, times=100)
    image = index.root(f"{secrets.token_hex(4)}:1").removeprefix("http://")
    asked = []
    for _ in range(2):
        runner = Executor(RunnerConfig(shared_cache, base_image=image)).describe()
        assert list(runner.sandboxes) == [SandboxKind.BUBBLEWRAP]
        assert f"docker pull {image}" in runner.missing_sandboxes[SandboxKind.DOCKER]
        asked.append(len(index.requests))
    assert asked[0] == asked[1] > 0


def test_a_template_is_built_once_with_its_arguments(make_bench, client, word, monkeypatch):
    monkeypatch.setenv("no_proxy", "from-the-host")
    template = (
        "ARG BASE\nFROM $BASE\nARG GCC\nENV FROM_IMAGE=yes PYTHONHOME=/wrong\n"
        f'RUN echo "$GCC $no_proxy" > /built\nLABEL {word}=1\nCMD ["false"]\n'
    )
    bench = make_bench("docker")
    base = Base(IMAGE, template, {"GCC": "9"})
    try:
        script = "import os; print(open('/built').read(), os.environ['FROM_IMAGE'])"
        assert bench.output(script, base=base).split() == ["9", "from-the-host", "yes"]
        assert bench.prepare(base=base) is None
        builds = [p for p in bench.progress if p.stage is Stage.BUILDING and IMAGE in p.subject]
        assert len(builds) == 1
    finally:
        for tag in {t for image in client.images.list(filters={"label": word}) for t in image.tags}:
            client.images.remove(tag, force=True)


@pytest.mark.parametrize(
    ("said", "obstacle"),
    [
        ("E: Unable to locate package g++-2", Obstacle.UNBUILDABLE),
        ("W: Failed to fetch the lists. E: Unable to locate package g++-9", Obstacle.LOST),
        ("E: Failed to fetch http://m.invalid/libc6-dev.deb 404 Not Found", Obstacle.UNBUILDABLE),
    ],
)
def test_a_failed_build_is_final_only_if_the_network_worked(make_bench, said, obstacle):
    base = Base(IMAGE, f"ARG BASE\nFROM $BASE\nRUN echo '{said}'; exit 100\n")
    refusal = make_bench("docker").prepare(base=base)
    assert refusal.obstacle is obstacle and said in refusal.reason


@pytest.mark.parametrize(("status", "obstacle"), [(100, "unbuildable"), (137, "lost")])
def test_a_failed_build_is_read_in_podmans_words_too(make_bench, monkeypatch, status, obstacle):
    """They are those of Podman 4.3, and only in the field that API 1.48 keeps."""
    failure = f'building at STEP "RUN apt-get": while running runtime: exit status {status}\n'
    events = [
        {"stream": "STEP 2/2: RUN apt-get || echo timed out\n"},
        {"stream": "E: Unable to locate package g++-2\n"},
        {"errorDetail": {"message": failure}},
    ]
    monkeypatch.setattr(docker.APIClient, "build", lambda *_, **__: events)
    assert make_bench("docker").prepare(base=Base(IMAGE, "FROM never")).obstacle == obstacle


def test_a_build_can_be_cancelled(make_bench, word):
    bench = make_bench("docker")
    template = f'ARG BASE\nFROM $BASE\nRUN ["sh", "-c", "sleep 600; :", "{word}"]\n'
    future = bench.start(base=Base(IMAGE, template))
    wait_until(lambda: processes_with(word))
    bench.cancel.set()
    assert future.result().obstacle is Obstacle.CANCELLED
    wait_until(lambda: not processes_with(word))


def test_an_unknown_runtime_is_explained(make_bench):
    lost = make_bench("docker", docker_runtime="no-such").run()
    assert lost.obstacle is Obstacle.LOST and "BISECTRIX_DOCKER_RUNTIME" in lost.reason


@pytest.mark.bubblewrap
def test_without_an_engine_or_a_bubblewrap_one_is_fetched(make_bench, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/nothing.sock")
    monkeypatch.setenv("PATH", str(tmp_path))
    bench = make_bench("bubblewrap")
    bench.executor = Executor(RunnerConfig(bench.config.cache))
    runner = bench.executor.describe()
    assert list(runner.sandboxes) == [SandboxKind.BUBBLEWRAP]
    assert "DOCKER_HOST" in runner.missing_sandboxes[SandboxKind.DOCKER]
    assert bench.output("print(1)") == "1"


def test_a_run_is_lost_when_the_engine_restarts(make_bench, client, monkeypatch, word):
    if os.geteuid() or not shutil.which("dockerd"):
        pytest.skip("only root can start an engine of its own")
    with tempfile.TemporaryDirectory(prefix="engine") as folder:
        try:
            subprocess.run([ENGINE, "start", folder], check=True)
            monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/docker.sock")
            docker.from_env().images.load(client.api.get_image(IMAGE))
            bench = make_bench("docker")
            future = bench.start(sleeper(word))
            wait_until(lambda: processes_with(word))
            subprocess.run([ENGINE, "stop", folder], check=True)
            assert future.result().obstacle is Obstacle.LOST
            assert bench.run().obstacle is Obstacle.LOST
            subprocess.run([ENGINE, "start", folder], check=True)
            assert bench.output("print(1)") == "1"
            api = docker.from_env().api
            wait_until(lambda: not api.containers(all=True, filters={"status": "exited"}))
        finally:
            subprocess.run([ENGINE, "stop", folder], check=True)
            subprocess.run(["umount", "--quiet", f"{folder}/exec/netns/default"])


IN_A_CONTAINER = """
import threading
from pathlib import Path
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import *
from bisectrix_runner.execute import Executor

kind = SandboxKind.DOCKER
task = Task("print(6 * 7)", Language.PYTHON, Lock("3.11"), Needs(kind))
executor = Executor(RunnerConfig(Path("/data/cache"), sandbox=kind))
print(executor.execute(task, lambda _: None, threading.Event()).stdout, end="")
print(Executor(RunnerConfig(Path("/unmounted"), sandbox=kind)).describe().missing_sandboxes[kind])
"""


def test_a_runner_in_a_container_finds_its_cache_on_the_host(client, own_cache, shared_cache):
    place = Path(os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
    mounts = {
        own_cache.parent: "/data",
        place: "/var/run/docker.sock",
        python_entry(shared_cache, OUR_PYTHON) / "root": "/python:ro",
        sysconfig.get_path("purelib"): "/libraries:ro",
        Path(bisectrix_runner.__file__).parents[1]: "/source:ro",
    }
    said = client.containers.run(
        IMAGE,
        ["/python/bin/python3", "-c", IN_A_CONTAINER],
        environment={"PYTHONPATH": "/source:/libraries"},
        volumes=[f"{source}:{target}" for source, target in mounts.items()],
        user=os.getuid(),
        group_add=[place.stat().st_gid],
        network_mode="none",
        remove=True,
    )
    answer, complaint = said.decode().splitlines()
    assert answer == "42"
    assert "cannot see /unmounted" in complaint


def test_the_next_container_is_ready_and_is_used_once(make_bench, client, own_cache, tmp_path):
    def ours():
        running = client.api.containers(filters={"label": "bisectrix.scratch"})
        return [
            one["Id"] for one in running if str(own_cache) in one["Labels"]["bisectrix.scratch"]
        ]

    bench, lock = make_bench("docker", own_cache), lock_of(build_wheel(tmp_path, "lib", "1.0"))
    script = "import lib, os; print(os.listdir('/tmp'), open('/proc/self/mountinfo').read())"
    script += "; open('/tmp/left', 'w')"
    assert bench.prepare(lock=lock) is None
    [ready] = wait_until(ours)
    first, second = (bench.output(script, lock=lock) for _ in range(2))
    assert ready in first and ready not in second and second.startswith("['home']")

    assert bench.prepare(lock=lock) is None
    shutil.rmtree(own_cache / "environments")
    assert bench.run(script, lock=lock).exit_code == 0, "not in one that has the old files"
    bench.close()
    assert not ours()
