"""The operator's choices for one runner. No task can change them."""

from dataclasses import dataclass
from pathlib import Path

from bisectrix_runner.contract import SandboxKind

DEFAULT_BASE_IMAGE = "debian:bookworm"


@dataclass(frozen=True)
class RunnerConfig:
    cache: Path
    home: Path | None = None  # the service's, which no run may see
    name: str = ""  # default: the host's name
    sandbox: SandboxKind | None = None  # None picks Docker, else bubblewrap, and never NONE
    base_image: str = DEFAULT_BASE_IMAGE
    slots: int | None = None  # runs at once; default: from the cores and the memory
    cache_budget: int = 60 << 30
    min_free_disk: int = 2 << 30
    preinstalled: Path | None = None  # the interpreter of an environment to layer cells on
    conda_channel: str = "conda-forge"  # a name, a URL or a folder
    docker_runtime: str | None = None  # as in "runsc" for gVisor
    docker_build_network: str | None = None  # None: the engine's bridge, or "host" without one
    gpu_access: str = "auto"  # under Docker: "auto", "toolkit", "cdi" or "devices"
