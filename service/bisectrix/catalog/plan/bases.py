"""Chooses the smallest base that has what a cell needs: its os, compiler and CUDA toolkit.

torch's wheels bring their own CUDA, so a plain image does for them. Of NVIDIA's images, a shell
script gets `base`, CuPy gets `runtime`, and whatever needs nvcc or headers gets `devel`. What apt
or NVIDIA no longer has comes from conda-forge.
"""

from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class BaseNeeds:
    """What a cell needs of its root file system."""

    os: str | None
    compiles: bool
    gcc: str | None
    cuda: str | None
    flavour: str | None  # of NVIDIA's image: base, runtime or devel
    libraries: bool  # CUDA's own, such as cuBLAS, with their headers
    nvcc: bool
    cudnn: str | None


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
    compiles = traits.compiles or traits.compiles_cuda or GCC in axes
    return BaseNeeds(
        os=axes.get(OS),
        compiles=compiles,
        gcc=axes.get(GCC),
        cuda=version,
        flavour=flavour,
        libraries=libraries,
        nvcc=traits.compiles_cuda,
        cudnn=system.cudnn if system else None,
    )


class Bases:
    """For the runners of one job."""

    def __init__(self, images: ImageTable, default_image: str, runners: Sequence[Runner]) -> None:
        self._images, self._default_image, self._runners = images, default_image, runners
        offered = runners[0].sandboxes if runners else {}
        self.sandbox = next(iter(offered), SandboxKind.DOCKER)
        self._has_images = self.sandbox is SandboxKind.DOCKER

    def glibc(self, needs: BaseNeeds) -> int:
        """The minor version of the glibc that the cell's wheels will run on."""
        system, _ = self._root(needs)
        hosts = [runner.glibc for runner in self._runners if len(numbers(runner.glibc)) > 1]
        if hosts and not self._has_images:
            return min(numbers(glibc)[1] for glibc in hosts)
        return numbers(system.glibc if system else _ASSUMED_GLIBC)[1]

    def obstacle(self, needs: BaseNeeds) -> Hole | None:
        """Why no base can meet these needs, if so."""
        if needs.os and not self._has_images:
            wanted = self._images.named(needs.os)
            others = [r for r in self._runners if self._images.find(r.os) != wanted]
            if others:
                return Hole(
                    Verdict.UNRUNNABLE,
                    f"Without Docker a cell runs on the host's os, and {others[0].name} has "
                    f"{others[0].os or 'another'}, not {wanted.name}. Use --sandbox docker.",
                )
        newest = _newest_gcc(needs)
        if newest and needs.gcc and int(needs.gcc) > newest:
            return Hole(
                Verdict.UNBUILDABLE,
                f"gcc {needs.gcc} is too new for the nvcc of CUDA {needs.cuda}, which takes gcc "
                f"{newest} at most.",
            )
        return None

    def base(self, needs: BaseNeeds, *, preinstalled: bool) -> Base:
        system, image = self._root(needs)
        gcc, usual = (
            needs.gcc,
            system.gcc if system else None,
        )  # `usual` is the os's default compiler
        newest = _newest_gcc(needs)
        if not gcc and newest and (not usual or int(usual) > newest):
            gcc = str(newest)
        is_devel = needs.flavour == "devel"
        image_has_gcc = is_devel and self._cuda_image(needs) and gcc in (None, usual)
        # A host with a preinstalled environment is often offline, and has its own compiler.
        from_apt = (
            needs.compiles
            and self._has_images
            and not image_has_gcc
            and (image or not preinstalled)
        )
        template, build_args = None, {}
        if from_apt and system and (version := gcc or usual) and version in system.apt_gcc:
            image = image or self._default_image
            template = (DOCKERFILES / "base.Dockerfile").read_text(encoding="utf-8")
            build_args = {"GCC": version}
        elif from_apt and needs.os:
            gcc = gcc or usual  # from conda-forge, but still the one that this os would have
        return Base(
            image=image,
            template=template,
            build_args=build_args,
            compiles=needs.compiles,
            gcc=gcc,
            nvcc=(needs.cuda or "any") if needs.nvcc else None,
            cuda_libraries=(needs.cuda or "any") if needs.libraries else None,
            cudnn=needs.cudnn,
        )

    def _root(self, needs: BaseNeeds) -> tuple[OsImage | None, str | None]:
        """The os, where it is known, and the image, unless it is the default one."""
        if not self._has_images:
            return self._images.find(self._runners[0].os), None
        if found := self._cuda_image(needs):
            return found
        if needs.os:
            system = self._images.named(needs.os)
            return system, self._images.image(system)
        return self._images.find(self._default_image), None

    def _cuda_image(self, needs: BaseNeeds) -> tuple[OsImage, str] | None:
        if not needs.cuda or not needs.flavour:
            return None
        system = self._images.named(needs.os) if needs.os else None
        return self._images.with_cuda(needs.cuda, needs.flavour, system)


def _newest_gcc(needs: BaseNeeds) -> int | None:
    """The limit that nvcc sets, if the cell uses it."""
    return cuda.newest_gcc(needs.cuda) if needs.cuda and needs.nvcc else None
