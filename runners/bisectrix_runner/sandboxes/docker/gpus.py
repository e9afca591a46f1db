"""The three ways to give a container its GPUs."""

import platform
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest

from bisectrix_runner.launch import RUN, GpuAccess, Layer

_CDI_KIND = "nvidia.com/gpu"
_LIBRARY_FOLDERS = (f"/usr/lib/{platform.machine()}-linux-gnu", "/usr/lib64")


def methods_to_try(
    setting: str,
    info: Mapping[str, Any],
    own_container: Mapping[str, Any] | None,
    uuids: tuple[str, ...],
) -> list[str]:
    """Of `cdi`, `toolkit` and `devices`, from the operator's setting and the engine's `info`.

    A CDI specification names the driver's files, so after an upgrade it starts no container:
    https://github.com/containers/podman/issues/23935
    """
    if setting != "auto":
        return [setting]
    # What gave our own container its GPUs works on this engine.
    for request in (own_container and own_container["HostConfig"].get("DeviceRequests")) or ():
        return ["cdi" if request.get("Driver") == "cdi" else "toolkit"]
    # Podman takes a request in the toolkit's form and ignores it.
    is_podman = "BuildahVersion" in info
    has_toolkit = "nvidia" in (info.get("Runtimes") or {}) or bool(
        shutil.which("nvidia-container-runtime-hook")
    )
    offered = {
        "cdi": all(_cdi_knows(uuid, info) for uuid in uuids),
        "toolkit": has_toolkit and not is_podman,
        "devices": True,
    }
    return [method for method, is_offered in offered.items() if is_offered]


def driver_layer(method: str | None, gpus: GpuAccess) -> Layer:
    """The host's driver. With `cdi` and `toolkit`, the engine mounts it.

    But NVIDIA's hook then prefers the newer driver in an image's /usr/local/cuda/compat (see
    cudacompat.go in its container toolkit), and a GeForce card refuses that with error 804. So
    links name the host's files wherever the engine may put them. The loader skips a dangling one.
    See https://github.com/NVIDIA/nvidia-docker/issues/1515.
    """
    if method not in ("cdi", "toolkit"):
        return gpus.driver
    files = {Path(mount.target).name: mount.source for mount in gpus.driver.mounts}
    files = {name: file for name, file in files.items() if ".so" in name and name != file.name}
    folders = sorted({*_LIBRARY_FOLDERS, *(str(file.parent) for file in files.values())})
    return Layer(
        links={
            f"driver{number}/{name}": f"{folder}/{file.name}"
            for number, folder in enumerate(folders)
            for name, file in files.items()
        },
        search={"LD_LIBRARY_PATH": tuple(f"{RUN}/driver{n}" for n in range(len(folders)))},
        variables=gpus.driver.variables,
    )


def host_options(
    method: str | None, uuids: Sequence[str], devices: Sequence[Path]
) -> dict[str, Any]:
    if method == "toolkit":
        request = DeviceRequest(device_ids=list(uuids), capabilities=[["gpu"]])
    elif method == "cdi":
        names = [f"{_CDI_KIND}={uuid}" for uuid in uuids]
        request = DeviceRequest(driver="cdi", device_ids=names)
    else:
        return {"devices": [f"{device}:/dev/{device.name}:rw" for device in devices]}
    return {"device_requests": [request]}


def hook_variables(method: str | None, uuids: Sequence[str]) -> dict[str, str]:
    """NVIDIA's images ask for every GPU, and get them where its runtime is the default."""
    return {
        "NVIDIA_VISIBLE_DEVICES": ",".join(uuids) if method == "toolkit" else "void",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        # The hook would refuse drivers on which minor-version compatibility works.
        "NVIDIA_DISABLE_REQUIRE": "1",
    }


def _cdi_knows(uuid: str, info: Mapping[str, Any]) -> bool:
    discovered = [device.get("ID") for device in info.get("DiscoveredDevices") or ()]
    if f"{_CDI_KIND}={uuid}" in discovered:
        return True
    specs = [spec for folder in info.get("CDISpecDirs") or () for spec in Path(folder).glob("*")]
    try:
        return any(_CDI_KIND in text and uuid in text for text in map(Path.read_text, specs))
    except (OSError, UnicodeError):
        return False
