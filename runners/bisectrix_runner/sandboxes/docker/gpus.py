"""The three ways to give a container its GPUs."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from docker.types import DeviceRequest

from bisectrix_runner.launch import GpuAccess

_CDI_KIND = "nvidia.com/gpu"


def choose_method(
    setting: str,
    info: Mapping[str, Any],
    own_container: Mapping[str, Any] | None,
    uuids: tuple[str, ...],
) -> str:
    """`toolkit`, `cdi` or `devices`, from the operator's setting and the engine's `info`."""
    if setting != "auto":
        return setting
    # What gave our own container its GPUs works on this engine.
    for request in (own_container and own_container["HostConfig"].get("DeviceRequests")) or ():
        return "cdi" if request.get("Driver") == "cdi" else "toolkit"
    if all(_cdi_knows(uuid, info) for uuid in uuids):
        return "cdi"
    # Podman takes a request in the toolkit's form and ignores it.
    is_podman = "BuildahVersion" in info
    has_toolkit = "nvidia" in (info.get("Runtimes") or {}) or bool(
        shutil.which("nvidia-container-runtime-hook")
    )
    return "toolkit" if has_toolkit and not is_podman else "devices"


def host_options(method: str, gpus: GpuAccess) -> dict[str, Any]:
    if method == "toolkit":
        request = DeviceRequest(device_ids=list(gpus.uuids), capabilities=[["gpu"]])
    elif method == "cdi":
        names = [f"{_CDI_KIND}={uuid}" for uuid in gpus.uuids]
        request = DeviceRequest(driver="cdi", device_ids=names)
    else:
        return {"devices": [f"{device}:/dev/{device.name}:rw" for device in gpus.devices]}
    return {"device_requests": [request]}


def hook_variables(method: str | None, gpus: GpuAccess | None) -> dict[str, str]:
    """NVIDIA's images ask for every GPU, and get them where its runtime is the default."""
    return {
        "NVIDIA_VISIBLE_DEVICES": ",".join(gpus.uuids) if gpus and method == "toolkit" else "void",
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        # The hook would refuse drivers on which minor-version compatibility works.
        "NVIDIA_DISABLE_REQUIRE": "1",
    }


def _cdi_knows(uuid: str, info: Mapping[str, Any]) -> bool:
    if f"{_CDI_KIND}={uuid}" in [
        device.get("ID") for device in info.get("DiscoveredDevices") or ()
    ]:
        return True
    specs = [spec for folder in info.get("CDISpecDirs") or () for spec in Path(folder).glob("*")]
    try:
        return any(_CDI_KIND in text and uuid in text for text in map(Path.read_text, specs))
    except (OSError, UnicodeError):
        return False
