"""Turns a cell into a Plan, or into a Hole that says why the cell cannot exist."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from bisectrix.catalog.index import files
from bisectrix.catalog.index.indexes import Indexes
from bisectrix.catalog.index.merged import MergedIndex
from bisectrix.catalog.lock.builds import BuildWheel
from bisectrix.catalog.lock.locks import LockResult, Locks
from bisectrix.catalog.lock.requirements import LockRequest, choose_distribution
from bisectrix.catalog.lock.resolver import NoSolution
from bisectrix.catalog.matrix.images import ImageTable
from bisectrix.catalog.plan.bases import BaseChoice, base_needs
from bisectrix.catalog.plan.gpus import choose_gpu
from bisectrix.catalog.plan.own_wheel import OwnWheel
from bisectrix.knowledge import cuda, packages, pythons
from bisectrix.knowledge.tables import table
from bisectrix.knowledge.versions import numbers, parse_version
from bisectrix.model.cell import (
    CUDA,
    ENV_PREFIX,
    GPU,
    PYTHON,
    Cell,
    Dependencies,
    Verdict,
    is_package_axis,
)
from bisectrix.model.evidence import Hole
from bisectrix.model.plan import Plan, Traits
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import Needs, Preinstalled, Runner


@dataclass(frozen=True)
class Planner:
    """For one cell of one job."""

    indexes: Indexes
    images: ImageTable
    request: JobRequest
    traits: Traits
    package: str | None
    cell: Cell
    runners: Sequence[Runner]
    build_wheel: BuildWheel
    own_wheel: OwnWheel | None

    def plan(self) -> Plan | Hole:
        if self._cuda and not cuda.exists(self._cuda):
            return Hole(Verdict.UNBUILDABLE, f"There is no CUDA {self._cuda}.")
        # First the checks that need no lock, since a lock needs the index.
        base = self._base(())
        asked = Needs(base.sandbox, self._gpus, self.cell.axes.get(GPU))
        gpu = choose_gpu(asked, self.runners)
        if hole := gpu if isinstance(gpu, Hole) else base.obstacle():
            return hole
        try:
            # The base's glibc limits the wheels, but the wheels may then need an older base.
            locked = self._lock(glibc := base.glibc())
            base = self._base(locked.files)
            if base.glibc() < glibc:
                locked = self._lock(base.glibc())
        except NoSolution as failure:
            return Hole(Verdict.UNBUILDABLE, str(failure))
        return base.obstacle() or self._plan_with(locked, base, asked)

    def _plan_with(self, locked: LockResult, base: BaseChoice, asked: Needs) -> Plan | Hole:
        lock, needs, preinstalled = locked.lock, base.needs, self._preinstalled
        bundled = files.bundled_cuda(file for file in locked.files if not file.is_preinstalled)
        version = needs.cuda if bundled in (None, cuda.CPU) else bundled
        torch = lock.versions.get("torch") if version == bundled else None
        if isinstance(chosen := choose_gpu(asked, self.runners, version, torch), Hole):
            return chosen
        notes = list(locked.notes)
        if self._cuda and bundled not in (None, self._cuda):
            notes.append(f"The wheels include CUDA {bundled}, the closest that they are built for.")
        elif needs.cuda and not (bundled or needs.flavour or needs.tools.cuda_libraries):
            notes.append(f"Nothing in this test uses CUDA {needs.cuda}.")
        return Plan(
            lock=replace(lock, preinstalled=preinstalled.identity if preinstalled else None),
            base=base.base(preinstalled=bool(preinstalled)),
            needs=chosen,
            variables=self._variables(),
            forced=locked.forced,
            notes=tuple(notes),
        )

    @property
    def _cuda(self) -> str | None:
        return self.cell.axes.get(CUDA)

    @property
    def _gpus(self) -> int:
        return self.request.gpus or int(GPU in self.cell.axes)

    @property
    def _preinstalled(self) -> Preinstalled | None:
        """The runners' preinstalled environment, unless the cell has another Python."""
        found = self.runners[0].preinstalled if self.runners else None
        return found if found and self.cell.axes.get(PYTHON) in (None, found.python) else None

    @cached_property
    def _installed(self) -> dict[str, files.File]:
        """The preinstalled packages, without torch if the cell asks for another CUDA."""
        found = files.preinstalled_files(self._preinstalled.packages if self._preinstalled else {})
        if self._cuda in (None, files.bundled_cuda(found.values())):
            return found
        return {name: file for name, file in found.items() if not packages.has_cuda_label(name)}

    def _base(self, locked: Sequence[files.File]) -> BaseChoice:
        needs = base_needs(self.cell, self.request, self.traits, self._gpus, locked)
        return BaseChoice(needs, self.images, self.runners)

    def _variables(self) -> dict[str, str]:
        """An empty value on an env.NAME axis leaves the variable unset."""
        axes = self.cell.values
        varied = {n.removeprefix(ENV_PREFIX): v for n, v in axes if n.startswith(ENV_PREFIX)}
        return {n: v for n, v in (self.request.env | varied).items() if varied.get(n) != ""}

    def _lock(self, glibc: int) -> LockResult:
        """From the first index that works. Only a conflict over torch is worth another's try."""
        failure = None
        for index in self._indexes():
            try:
                locks = Locks(index, self.indexes.archives, self.build_wheel)
                locked = locks.lock(self._lock_request(index, glibc))
                _check_cuda(locked, self._cuda)
                return locked
            except NoSolution as error:
                # What the PyTorch index lacks explains more than what the main one does.
                failure = error if index.variant or not failure else failure
                if not any(map(packages.has_cuda_label, error.packages)):
                    break
        raise failure or NoSolution("No index has this release.")

    def _indexes(self) -> list[MergedIndex]:
        """Those to try, in order."""
        main, installed = MergedIndex(self.indexes.main), self._installed
        for name, release in (*self.cell.values, *self.cell.pins):
            is_nightly = packages.has_cuda_label(name) and parse_version(release).is_prerelease
            is_installed = is_nightly and name in installed and installed[name].is_release(release)
            if is_nightly and not is_installed and not main.files_of(name, release):
                for index in self.indexes.prerelease_indexes(name, self._cuda):
                    if index.files_of(name, release):
                        return [index]
        if not self._cuda:
            return [main]
        variant = self.indexes.variant(self._cuda)
        # PyPI's wheel is shared with cells that name no CUDA, but an operator's mirror comes first.
        return [variant, main] if self.indexes.has_own_torch_index else [main, variant]

    def _lock_request(self, index: MergedIndex, glibc: int) -> LockRequest:
        releases, cutoff = {}, math.inf
        today = self.cell.dependencies is Dependencies.TODAY
        for package, release in self.cell.values:
            if is_package_axis(package):
                present = {n: f for n, f in self._installed.items() if f.is_release(release)}
                name = choose_distribution(package, f"=={release}", self._cuda, index, present)
                releases[name] = release
                if package == self.package and not today and name not in present:
                    cutoff = _cutoff(release, index.files(name))
        requirements, imports = tuple(self.request.with_), self.traits.imports
        if own := self.own_wheel:
            # Its requirements replace the release, whose bounds a fix may well have changed.
            package = packages.package_of(own.file.name)
            releases = {n: v for n, v in releases.items() if packages.package_of(n) != package}
            requirements += tuple(map(str, own.requires))
            imports = tuple(one for one in imports if one.partition(".")[0] not in own.modules)
        build_tools = table("packages")["build_tools"] if self.traits.compiles else []
        python = self._preinstalled.python if self._preinstalled else pythons.OWN
        return LockRequest(
            target=files.Target(self.cell.axes.get(PYTHON) or python, glibc),
            cutoff=cutoff,
            requirements=requirements,
            today=today,
            releases=releases,
            imports=imports,
            optional_imports=self.traits.optional_imports,
            tools=(*table("packages")["tools"], *build_tools),
            pins=dict(self.cell.pins),
            cuda=self._cuda,
            uses_gpu=bool(self._gpus),
            installed=self._installed,
        )


def _cutoff(release: str, listed: list[files.File]) -> float:
    """A .postN may come years later with the same code, so it gets its base release's cut-off."""
    groups, version = files.by_release(listed), parse_version(release)
    base = parse_version(re.sub(r"\.post\d+$", "", version.public))
    dates = (files.first_upload(groups.get(each, [])) for each in (base, version))
    uploaded = next(filter(None, dates), None)
    return uploaded + files.CUTOFF_DELAY if uploaded else math.inf


def _check_cuda(locked: LockResult, asked: str | None) -> None:
    """torch must have exactly that CUDA; for other packages only the major can be chosen."""
    if not asked:
        return
    bundled = files.bundled_cuda(locked.files)
    labelled = [file for file in locked.files if packages.has_cuda_label(file.name)]
    if labelled and bundled != asked:
        name, version = labelled[0].name, labelled[0].version
        raise NoSolution(f"{name} {version} has no wheel for CUDA {asked}.", [name])
    loaded = (packages.system_libraries(wheel.name, wheel.version) for wheel in locked.lock.wheels)
    for built in filter(None, [bundled, *(each.cuda for each in loaded if each)]):
        if asked != cuda.CPU and numbers(built)[:1] != numbers(asked)[:1]:
            raise NoSolution(f"These releases are built for CUDA {built}, and not for {asked}.")
