"""What is refused before Ray is started."""

import socket
from importlib import metadata

import pytest

from bisectrix.cli.runner import runner
from bisectrix.model.errors import BadInput
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.contract import Runner, SandboxKind
from bisectrix_runner.pools.pool import PoolError
from bisectrix_runner.pools.ray.agent import Agent
from bisectrix_runner.pools.ray.joining import parse_address
from bisectrix_runner.pools.ray.pool import RayPool
from tests.support.fake_executor import FakeExecutor

TOKEN = "t" * 32


@pytest.fixture(autouse=True)
def no_node(monkeypatch):
    for module in ("pool", "agent"):
        monkeypatch.setattr(f"bisectrix_runner.pools.ray.{module}.node_process", None)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("10.0.0.5:7000", ("10.0.0.5", 7000)),
        (" Service.Example \r\n", ("service.example", 6379)),
        ("[fd00::5]:7000", ("fd00::5", 7000)),
    ],
)
def test_addresses_are_parsed(text, address):
    assert parse_address(text) == address


@pytest.mark.parametrize(
    "text", ["", ":6379", "a:0", "a:65536", "a:port", "http://a:8000", "a:1/", "me@a", "a..b", "[a"]
)
def test_malformed_addresses_are_refused(text):
    with pytest.raises(PoolError, match=r"as in 10\.0\.0\.5:6379"):
        parse_address(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"join": None}, "--join"),
        ({"join": "http://127.0.0.1:8000"}, "not a cluster's address"),
        ({"name": " "}, "--name"),
        ({"name": "a\nb"}, "--name"),
        ({"slots": 0}, "slots"),
        ({"sandbox": "podman"}, "sandbox"),
        ({"host": "0.0.0.0"}, "cannot call back"),
        ({"token": None}, "BISECTRIX_RAY_TOKEN"),
        ({"token": b"short"}, "at least 16"),
        ({"token": b"\xff" * 32}, "ASCII"),
    ],
    ids=str,
)
def test_bad_options_are_refused_with_advice(tmp_path, monkeypatch, options, message):
    monkeypatch.setenv("BISECTRIX_HOME", str(tmp_path))
    options = {"join": "127.0.0.1", "token": TOKEN.encode(), **options}
    if token := options.pop("token"):
        (tmp_path / "ray-token").write_bytes(token)
    with pytest.raises(BadInput, match=message):
        runner(**options)


def start_pool(folder, **options):
    usual = {"address": None, "host": "127.0.0.1", "port": 0, "token": TOKEN, "state_dir": folder}
    RayPool(RunnerConfig(folder), **usual | options)


def test_a_port_in_use_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(PoolError, match="_PORT"):
        start_pool(tmp_path, port=other.getsockname()[1])


def test_an_address_with_no_cluster_is_explained(tmp_path):
    with socket.socket() as deaf, pytest.raises(PoolError, match="No cluster answers"):
        deaf.bind(("127.0.0.1", 0))
        start_pool(tmp_path, address=f"127.0.0.1:{deaf.getsockname()[1]}")


def test_a_missing_ray_says_how_to_install_it(tmp_path, monkeypatch):
    def missing(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", missing)
    with pytest.raises(PoolError, match=r"pip install '\.\[ray\]'"):
        start_pool(tmp_path)


def test_a_machine_with_no_sandbox_does_not_join(tmp_path):
    bare = FakeExecutor(Runner("bare", {}, missing_sandboxes={SandboxKind.DOCKER: "Start Docker."}))
    with pytest.raises(PoolError, match="Start Docker"):
        Agent(
            RunnerConfig(tmp_path), address="127.0.0.1", token=TOKEN, make_executor=lambda _: bare
        )
