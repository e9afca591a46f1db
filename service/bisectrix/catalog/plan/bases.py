"""Chooses the smallest base that has what a cell needs: its os, compiler and CUDA toolkit.

torch's wheels bring their own CUDA, so a plain image does for them. Of NVIDIA's images, a shell
script gets `base`, CuPy gets `runtime`, and whatever needs nvcc or headers gets `devel`. What apt
or NVIDIA no longer has comes from conda-forge.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bisectrix.bundled import DOCKERFILES
from bisectrix.catalog.index.files import File, bundled_cuda
from bisectrix.catalog.matrix.images import ImageTable, OsImage
from bisectrix.knowledge import cuda, packages
from bisectrix.knowledge.versions import numbers
from bisectrix.model.cell import CUDA, GCC, OS, Cell, Verdict
from bisectrix.model.evidence import Hole
from bisectrix.model.plan import Traits
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import Base, Language, Runner, SandboxKind
from bisectrix_runner.environments.recipes import linked_libraries

# For an image that no table describes: that of Ubuntu 22.04, which most such images are built on.
_ASSUMED_GLIBC = "2.35"
# From this CUDA on, CuPy 13.3 and later compile kernels with headers that `runtime` images lack:
# https://github.com/cupy/cupy/issues/8466
_NEEDS_HEADERS_FROM = (12, 2)


class BaseNeeds(NamedTuple):
    """What a cell needs of its root file system."""

    os: str | None
    cuda: str | None
    flavour: str | None  # of NVIDIA's image: base, runtime or devel
    tools: Base  # the compilers and libraries, with no image chosen yet


def base_needs(
    cell: Cell, request: JobRequest, traits: Traits, gpus: int, locked: Sequence[File]
) -> BaseNeeds:
    """What the script needs and the `locked` packages do not include."""
    axes, wheels = cell.axes, [file for file in locked if not file.is_preinstalled]
    asked = axes.get(CUDA) if axes.get(CUDA) != cuda.CPU else None
    bundled = bundled_cuda(locked)
    # CuPy's wheels load CUDA's libraries from the base, whatever else is installed.
    loaders = [file.name for file in wheels if packages.package_of(file.name) != file.name]
    version = asked or next(map(packages.cuda_of, loaders), None)
    if not version and traits.compiles_cuda and bundled != cuda.CPU:
        version = bundled_cuda(wheels)
    loaded = (packages.system_libraries(file.name, file.version) for file in wheels if gpus)
    if system := next(filter(None, loaded), None):
        version = version or system.cuda
    if traits.compiles_cuda:
        # torch's ATen/cuda/CUDAContext.h includes the headers of cuBLAS, cuSPARSE and cuSOLVER.
        is_extension = any(file.name == "torch" for file in wheels)
        sources = (request.script, *request.files.values())
        libraries = bool(loaders or system or is_extension or any(map(linked_libraries, sources)))
    else:
        libraries = bool(version and (loaders or system or (gpus and not bundled)))
    flavour = None
    if traits.compiles_cuda:
        flavour = "devel"
    elif libraries and not system:  # cuDNN comes from conda-forge, and the libraries with it
        flavour = "devel" if numbers(version or "") >= _NEEDS_HEADERS_FROM else "runtime"
    elif asked and not bundled and request.language is Language.SHELL:
        flavour = "base"
    tools = Base(
        compiles=traits.compiles or traits.compiles_cuda or GCC in axes,
        gcc=axes.get(GCC),
        nvcc=(version or "any") if traits.compiles_cuda else None,
        cuda_libraries=(version or "any") if libraries else None,
        cudnn=system.cudnn if system else None,
    )
    return BaseNeeds(axes.get(OS), version, flavour, tools)


class BaseChoice:
    """The os and the image that meet these needs on the runners of one job."""

    def __init__(self, needs: BaseNeeds, images: ImageTable, runners: Sequence[Runner]) -> None:
        self.needs, self._images, self._runners = needs, images, runners
        self.sandbox = next(iter(runners[0].sandboxes if runners else ()), SandboxKind.DOCKER)
        self._has_images = self.sandbox is SandboxKind.DOCKER
        self._asked = images.named(needs.os) if needs.os else None
        self._cuda_image = images.with_cuda(needs.cuda, needs.flavour, self._asked)
        self._newest_gcc = cuda.newest_gcc(needs.tools.nvcc) if needs.tools.nvcc else None

    def glibc(self) -> int:
        """The minor version of the glibc that the cell's wheels will run on."""
        system, _ = self._root()
        hosts = [runner.glibc for runner in self._runners if len(numbers(runner.glibc)) > 1]
        if hosts and not self._has_images:
            return min(numbers(glibc)[1] for glibc in hosts)
        return numbers(system.glibc if system else _ASSUMED_GLIBC)[1]

    def obstacle(self) -> Hole | None:
        """Why no base can meet the needs, if so."""
        for runner in self._runners:
            if self._asked and not self._has_images and self._images.find(runner.os) != self._asked:
                return Hole(
                    Verdict.UNRUNNABLE,
                    f"Without Docker a cell runs on the host's os, and {runner.name} has "
                    f"{runner.os or 'another'}, not {self._asked.name}. Use --sandbox docker.",
                )
        gcc, newest = self.needs.tools.gcc, self._newest_gcc
        if newest and gcc and int(gcc) > newest:
            return Hole(
                Verdict.UNBUILDABLE,
                f"gcc {gcc} is too new for the nvcc of CUDA {self.needs.cuda}, which takes gcc "
                f"{newest} at most.",
            )
        return None

    def base(self, *, preinstalled: bool) -> Base:
        (system, image), tools, newest = self._root(), self.needs.tools, self._newest_gcc
        usual = system.gcc if system else None  # the os's default compiler
        gcc = tools.gcc
        if not gcc and newest and (not usual or int(usual) > newest):
            gcc = str(newest)
        base = replace(tools, image=image, gcc=gcc)
        image_has_gcc = self.needs.flavour == "devel" and self._cuda_image and gcc in (None, usual)
        # A host with a preinstalled environment is often offline, and has its own compiler.
        has_own_gcc = image_has_gcc or (preinstalled and not image)
        if not tools.compiles or not self._has_images or has_own_gcc:
            return base
        if system and (version := gcc or usual) and version in system.apt_gcc:
            template = (DOCKERFILES / "base.Dockerfile").read_text(encoding="utf-8")
            image = image or self._images.default
            return replace(base, image=image, template=template, build_args={"GCC": version})
        # From conda-forge, but still the one that an os which was asked for would have.
        return replace(base, gcc=gcc or usual) if self._asked else base

    def _root(self) -> tuple[OsImage | None, str | None]:
        """The os, where it is known, and the image, unless it is the default one."""
        if not self._has_images:
            return self._images.find(self._runners[0].os), None
        if self._cuda_image:
            return self._cuda_image
        if self._asked:
            return self._asked, self._images.image(self._asked)
        return self._images.find(self._images.default), None
