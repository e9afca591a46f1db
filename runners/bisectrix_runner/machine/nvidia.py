"""Asks NVIDIA's driver for its GPUs, their memory, their device nodes and its own files."""

import contextlib
import ctypes
import os
import platform
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bisectrix_runner.contract import Gpu
from bisectrix_runner.launch import DRIVER, BindMount, Layer

DEVICES = Path("/dev")
_NVML = "libnvidia-ml.so.1"
# WSL's libcuda only loads the real one from here: see driver-wsl.go in NVIDIA's container toolkit.
_WSL_DRIVER_STORE = Path("/usr/lib/wsl/drivers")
# Where drivers lie that the loader may not know of.
_DRIVER_FOLDERS = (
    "/usr/local/nvidia/lib64",
    "/usr/local/nvidia/lib",
    "/usr/lib/wsl/lib",
    "/run/opengl-driver/lib",
    f"/usr/lib/{platform.machine()}-linux-gnu",
    "/usr/lib64",
)
_DRIVER_FILE = re.compile(r"lib(cuda|cudadebugger|nvcuvid|dxcore|nvidia-[\w-]+)\.so(\.[\d.]+)?")
_GRAPHICS = re.compile(r"gl|gtk|wayland|rtcore|container|vksc|fbc|ngx|present|pkcs11")
_SHARED_NODES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "dxg")
_SECONDS_BETWEEN_LOOKS = 0.05


@dataclass(frozen=True)
class GpuInventory:
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    cuda: str | None = None  # the newest that the driver supports, as X.Y
    minors: Mapping[str, int | None] = field(default_factory=dict)  # by UUID
    layer: Layer = field(default_factory=Layer)

    def nodes(self, uuids: tuple[str, ...]) -> tuple[Path, ...]:
        if not (DEVICES / "nvidia-uvm").exists() and shutil.which("nvidia-modprobe"):
            # CUDA would have this done on its first use, which it cannot from a sandbox.
            subprocess.run(["nvidia-modprobe", "-u", "-c=0"], capture_output=True, timeout=60)
        own = [DEVICES / f"nvidia{self.minors[uuid]}" for uuid in uuids]
        if not all(node.exists() for node in own) and len(uuids) == len(self.minors):
            own = sorted(DEVICES.glob("nvidia[0-9]*"))  # some hosts number the nodes afresh
        shared = [DEVICES / name for name in _SHARED_NODES]
        return tuple(node for node in [*own, *shared] if node.exists())

    def driver_for(self, uuids: tuple[str, ...]) -> Layer:
        """WSL has one node for all GPUs, so there only CUDA itself can hide the others.

        See "Known limitations" in NVIDIA's CUDA on WSL guide.
        """
        if not (DEVICES / "dxg").exists():
            return self.layer
        store = [BindMount(_WSL_DRIVER_STORE, str(_WSL_DRIVER_STORE))] * _WSL_DRIVER_STORE.is_dir()
        return replace(
            self.layer,
            mounts=(*self.layer.mounts, *store),
            variables={"CUDA_VISIBLE_DEVICES": ",".join(uuids)},
        )


def discover() -> GpuInventory:
    library = _load_nvml()
    if library is None:
        return GpuInventory()
    import pynvml

    with contextlib.suppress(pynvml.NVMLError), contextlib.ExitStack() as stack:
        pynvml.nvmlInit()
        stack.callback(pynvml.nvmlShutdown)
        return _inventory(pynvml, library.parent)
    return GpuInventory()


@contextlib.contextmanager
def watching_memory(uuid: str, on_use: Callable[[int], object]) -> Iterator[int]:
    """Gives the bytes that are free now. `on_use` then gets how many of those are in use.

    It gives 0 for a GPU that does not report its memory. This is for the whole GPU, since NVML
    names processes by the host's ids, which a runner in a container lacks.
    """
    import pynvml

    def watch() -> None:
        with contextlib.suppress(pynvml.NVMLError):  # the check after the run finds a lost GPU
            while not done.wait(_SECONDS_BETWEEN_LOOKS):
                on_use(free - pynvml.nvmlDeviceGetMemoryInfo(handle).free)

    done, free = threading.Event(), 0
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            stack.callback(pynvml.nvmlShutdown)
            handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
            free = pynvml.nvmlDeviceGetMemoryInfo(handle).free
            thread = threading.Thread(target=watch, name="bisectrix-gpu-memory", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(done.set)
        yield free


def _inventory(nvml: Any, folder: Path) -> GpuInventory:
    gpus = []
    minors: dict[str, int | None] = {}
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            uuid, name = nvml.nvmlDeviceGetUUID(handle), nvml.nvmlDeviceGetName(handle)
            major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
        except nvml.NVMLError:
            continue  # fallen off the bus, or kept from us by a cgroup
        memory, minors[uuid], is_partitioned = 0, None, False
        with contextlib.suppress(nvml.NVMLError):
            memory = nvml.nvmlDeviceGetMemoryInfo(handle).total
        with contextlib.suppress(nvml.NVMLError):
            minors[uuid] = nvml.nvmlDeviceGetMinorNumber(handle)
        # With MIG on, CUDA sees only the GPU's instances, whose device nodes no run is given.
        # See https://github.com/pytorch/pytorch/issues/130181. Most GPUs have no MIG.
        with contextlib.suppress(nvml.NVMLError):
            is_partitioned = nvml.nvmlDeviceGetMigMode(handle)[0] == nvml.NVML_DEVICE_MIG_ENABLE
        if _is_ours(index, uuid) and not is_partitioned:
            gpus.append(Gpu(uuid, name, f"{major}.{minor}", memory))
    cuda = None
    with contextlib.suppress(nvml.NVMLError):
        level = nvml.nvmlSystemGetCudaDriverVersion()
        cuda = f"{level // 1000}.{level % 1000 // 10}"
    driver = nvml.nvmlSystemGetDriverVersion()
    return GpuInventory(tuple(gpus), driver, cuda, minors, _driver_layer(folder))


def _is_ours(index: int, uuid: str) -> bool:
    """On a shared machine, the runner's own CUDA_VISIBLE_DEVICES says which GPUs it may use."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None or setting == "all":
        return True
    names = [name.strip() for name in setting.split(",")]
    return str(index) in names or any(n.startswith("GPU-") and uuid.startswith(n) for n in names)


def _load_nvml() -> Path | None:
    """Loads NVML and returns its path. After that, pynvml finds it by name in any folder."""
    for name in [_NVML, *(f"{folder}/{_NVML}" for folder in _DRIVER_FOLDERS)]:
        with contextlib.suppress(OSError):
            ctypes.CDLL(name)
            maps = Path("/proc/self/maps").read_text(errors="replace")
            if found := re.search(r" (/.*/libnvidia-ml\.so[.\d]*)$", maps, re.MULTILINE):
                return Path(found[1])
    return None


def _driver_layer(folder: Path) -> Layer:
    """File by file: the driver's folder is often the system's, whose libc would break a base."""
    files: dict[str, Path] = {}
    for place in (folder, *map(Path, _DRIVER_FOLDERS)):
        for path in sorted(place.glob("lib*.so*")):
            named = _DRIVER_FILE.fullmatch(path.name)
            if named and not _GRAPHICS.search(named[1]) and path.is_file():
                files.setdefault(path.name, path.resolve())
        if "libcuda.so.1" in files:
            files.setdefault("libcuda.so", files["libcuda.so.1"])  # to link with, as Triton does
            break
    if tool := shutil.which("nvidia-smi") or shutil.which(folder.parent / "bin/nvidia-smi"):
        files["nvidia-smi"] = Path(tool).resolve()
    return Layer(
        mounts=tuple(BindMount(source, f"{DRIVER}/{name}") for name, source in files.items()),
        search=dict.fromkeys(("PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH"), (DRIVER,)),
    )
