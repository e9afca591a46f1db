"""What to take from conda-forge and how to call nvcc, for runs and for exported Dockerfiles."""

import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from bisectrix_runner.contract import SCRIPT_NAMES, Language
from bisectrix_runner.launch import COMPILERS, CUDA, PYTHON, RUN, Layer
from bisectrix_runner.obstacles import UnbuildableError

MACHINE = platform.machine()
CUDA_TARGET = "targets/" + {"aarch64": "sbsa-linux"}.get(MACHINE, f"{MACHINE}-linux")
DEFAULT_GCC = "12"  # new enough for C++20, and old enough for every CUDA 12
_GXX = "gxx_impl_" + {"x86_64": "linux-64"}.get(MACHINE, f"linux-{MACHINE}")
BINARY = "./repro.out"
_LIBRARIES = {
    "cublas": "cublas",
    "cublasLt": "cublasLt",
    "cufft": "cufft",
    "curand.h": "curand",
    "cusolver": "cusolver",
    "cusparse": "cusparse",
    "nvrtc": "nvrtc",
    "cudnn": "cudnn",
    "nccl": "nccl",
}


@dataclass(frozen=True)
class Recipe:
    title: str
    specs: list[str]
    inside: str | None = None  # where a sandbox sees it
    layer: Layer = field(default_factory=Layer)  # its variables and links
    facts: Mapping[str, str] = field(default_factory=dict)  # the package whose version each one is


def python(version: str) -> Recipe:
    spec = f"=={version}" if version.count(".") == 2 else f"{version}.*"
    return Recipe(f"Python {_checked(version, 'Python')}", [f"python {spec}"], PYTHON)


def gcc(major: str) -> Recipe:
    tools = f"{COMPILERS}/bin/{MACHINE}-conda-linux-gnu"
    links = {f"bin/{name}": f"{tools}-{name}" for name in ("ar", "as", "ld", "nm", "ranlib")}
    # What a new gcc compiles needs its libstdc++, even where torch has loaded one before.
    links |= {f"lib/{so}": f"{COMPILERS}/lib/{so}" for so in ("libstdc++.so.6", "libgcc_s.so.1")}
    layer = compiler_layer(f"{tools}-gcc", f"{tools}-g++", links)
    specs = [f"{_GXX} {_checked(major, 'gcc')}.*"]
    return Recipe(f"gcc {major}", specs, COMPILERS, layer, {"gcc": _GXX})


def compiler_layer(gcc: str, gxx: str, links: Mapping[str, str] = {}) -> Layer:
    return Layer(
        links={**links, "bin/gcc": gcc, "bin/cc": gcc, "bin/g++": gxx, "bin/c++": gxx},
        search={"PATH": (f"{RUN}/bin",), **({"LD_LIBRARY_PATH": (f"{RUN}/lib",)} if links else {})},
        variables={"CC": f"{RUN}/bin/gcc", "CXX": f"{RUN}/bin/g++"},
    )


def nvcc(version: str, newest: str | None = None) -> Recipe:
    """`version` may be "any", which is the newest up to `newest`."""
    title, limit = "nvcc", f" <={newest}" if newest else ""
    if version != "any":
        title, limit = f"nvcc {version}", f" {_checked(version, 'CUDA')}.*"
    target = f"{CUDA}/{CUDA_TARGET}"
    search = {
        "PATH": (f"{CUDA}/bin", f"{CUDA}/nvvm/bin"),
        "CPATH": (f"{target}/include",),
        "LIBRARY_PATH": (f"{target}/lib", f"{target}/lib/stubs"),
    }
    layer = Layer(search=search, variables={"CUDA_HOME": CUDA, "CUDA_PATH": CUDA})
    specs = ["cuda-nvcc-impl", "cuda-driver-dev", f"cuda-version{limit}"]
    return Recipe(title, specs, CUDA, layer, {"nvcc": specs[0]})


def cuda_libraries(version: str, cudnn: str | None = None) -> Recipe:
    inside = home = f"{CUDA}-libraries"
    specs = [f"cudatoolkit {_checked(version, 'CUDA')}.*"]
    if int(version.split(".")[0]) >= 12:
        # With the headers, which NVRTC needs to compile CuPy's kernels.
        specs = ["cuda-libraries", "cuda-libraries-dev", f"cuda-version {version}.*"]
        home = f"{inside}/{CUDA_TARGET}"
    facts, loaded = {"cuda_libraries": specs[0].split()[0]}, [f"{home}/lib"]
    if cudnn:
        specs.append(f"cudnn {_checked(cudnn, 'cuDNN')}.*")
        facts["cudnn"] = "cudnn"
        loaded.append(f"{inside}/lib")
    search = {
        "LD_LIBRARY_PATH": tuple(dict.fromkeys(loaded)),
        "LIBRARY_PATH": (f"{home}/lib",),
        "CPATH": (f"{home}/include",),
    }
    layer = Layer(search=search, variables={"CUDA_PATH": home})
    return Recipe(f"CUDA {version} libraries", specs, inside, layer, facts)


def _checked(version: str, of: str) -> str:
    """Allows only numbers, since the version becomes part of a conda specification."""
    if not re.fullmatch(r"\d+(\.\d+){0,2}", version):
        raise UnbuildableError(f"{version!r} is not a version of {of}. Give numbers.")
    return version


def linked_libraries(source: str) -> list[str]:
    """CUDA's libraries whose headers it includes."""
    included = re.findall(r'^[ \t]*#[ \t]*include[ \t]*[<"]([\w.]+)', source, re.MULTILINE)
    return [lib for start, lib in _LIBRARIES.items() if any(h.startswith(start) for h in included)]


def nvcc_arguments(script: str, files: Iterable[str]) -> list[str]:
    # A source that the script does not include is compiled beside it.
    others = [f"./{file}" for file in files if file.endswith((".cu", ".cpp", ".cc", ".c"))]
    others = [file for file in others if f'{PurePosixPath(file).name}"' not in script]
    libraries = linked_libraries(script)
    libraries += ["cuda"] if re.search(r"\bcu[A-Z]\w+\s*\(", script) else []
    sources = [SCRIPT_NAMES[Language.CUDA], *others]
    return ["-o", BINARY, *sources, "-Xlinker", "--as-needed", *(f"-l{name}" for name in libraries)]
