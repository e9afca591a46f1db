"""Has a package compute one number on the GPU. Argument: the package's module."""

import importlib
import re
import sys
from typing import Any


def torch(module: Any) -> None:
    module.cuda.init()
    # Asked first: without kernels, an old release may spend many minutes before it says so.
    major, minor = module.cuda.get_device_capability()
    built = module.cuda.get_arch_list() if hasattr(module.cuda, "get_arch_list") else []
    fits = [
        (int(first), int(last)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, last in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(built))
    ]
    if fits and not any(fits):
        sys.exit(f"no kernel image for sm_{major}{minor}; it was built for {' '.join(built)}")
    (module.ones(1, device="cuda") + 1).item()


def cupy(module: Any) -> None:
    (module.ones(1) + 1).item()


def jax(module: Any) -> None:
    (module.device_put(1.0, module.devices("gpu")[0]) + 1).block_until_ready()


if __name__ == "__main__":
    {"torch": torch, "cupy": cupy, "jax": jax}[sys.argv[1]](importlib.import_module(sys.argv[1]))
