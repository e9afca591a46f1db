"""How Docker is asked for GPUs. NVIDIA's toolkit is played by mounts such as it makes."""

import docker
import pytest

from bisectrix_runner.contract import Base
from bisectrix_runner.sandboxes.docker import gpus
from tests.runner.test_gpus import NODES

pytestmark = [pytest.mark.docker, pytest.mark.usefixtures("health")]


def test_a_stale_cdi_specification_is_passed_over(make_bench, monkeypatch):
    monkeypatch.setattr(gpus, "_cdi_knows", lambda *_: True)  # but the engine cannot use it
    assert make_bench("docker").output(NODES, gpus=1) == "nvidia-uvm nvidia4 nvidiactl"
    assert "engine failed" in make_bench("docker", gpu_access="cdi").run(gpus=1).reason


def test_the_hosts_driver_goes_before_an_images_own(make_bench, driver_files, monkeypatch, word):
    host_file = (driver_files / "libcuda.so.1").resolve()
    mounted, as_devices = f"{gpus._LIBRARY_FOLDERS[0]}/{host_file.name}", gpus.host_options

    def as_the_toolkit(method, *access):
        return as_devices("devices", *access) | {"binds": [f"{host_file}:{mounted}:ro"]}

    monkeypatch.setattr(gpus, "host_options", as_the_toolkit)
    # Another library stands in for the image's driver, which the loader finds by itself.
    compat = f"RUN cd {gpus._LIBRARY_FOLDERS[0]} && cp libz.so.1 libcuda.so.1"
    base = Base(template=f"ARG BASE\nFROM $BASE\n{compat}\nLABEL {word}=1")
    script = "import ctypes; ctypes.CDLL('libcuda.so.1'); print(open('/proc/self/maps').read())"
    try:
        maps = make_bench("docker", gpu_access="toolkit").output(script, gpus=1, base=base)
    finally:
        images = docker.from_env().images
        images.remove(images.list(filters={"label": word})[0].tags[0], force=True)
    assert mounted in maps
