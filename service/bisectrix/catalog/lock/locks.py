"""Makes a lock for each LockRequest, and caches it for as long as it stays valid.

A lock whose cut-off has passed is kept until a project that it found missing appears. Any other is
kept until an index page that it read changes.
"""

import math
import time
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from bisectrix.catalog.index.archives import Archives
from bisectrix.catalog.index.disk import DiskCache
from bisectrix.catalog.index.downloads import UnusableFile
from bisectrix.catalog.index.files import File
from bisectrix.catalog.index.merged import MergedIndex
from bisectrix.catalog.index.metadata import Requirement
from bisectrix.catalog.index.snapshot import CUTOFF_DELAY
from bisectrix.catalog.lock.builds import FAILURE_SECONDS, BuildWheel, built_once, source_build
from bisectrix.catalog.lock.explain import notes_on, why_no_lock, why_no_wheel
from bisectrix.catalog.lock.requirements import LockRequest, LockRequirements
from bisectrix.catalog.lock.resolver import NoSolution, Solution
from bisectrix.catalog.lock.solver import Solver
from bisectrix.knowledge import pythons
from bisectrix.knowledge.tables import table
from bisectrix.model.plan import SourceBuild
from bisectrix_runner.contract import Lock, Wheel, content_key

# Build tools from before this date do not all support PEP 517.
_EARLIEST_BUILD_CUTOFF = datetime(2021, 6, 1, tzinfo=UTC).timestamp()
_MAX_BUILD_DEPTH = 3


class LockResult(NamedTuple):
    files: tuple[File, ...]  # includes the preinstalled packages that it uses
    wheels: tuple[Wheel, ...]  # what is to be installed
    forced: bool  # a pin breaks a declared bound
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Locks:
    archives: Archives
    disk: DiskCache
    build_wheel: BuildWheel

    def lock(self, request: LockRequest, index: MergedIndex) -> LockResult:
        """Raises NoSolution."""
        rules = [table("packages"), table("names")["modules"]]
        key = content_key(index.identity, asdict(request), rules)
        with self.disk.lock(key):
            entry = self.disk.read("locks", key)
            if not entry or not _is_valid(entry, index):
                entry = self._make_entry(request, index)
                self.disk.write("locks", key, entry)
        if "reason" in entry:
            raise NoSolution(entry["reason"], entry.get("packages", ()))
        files = tuple(File(*row) for row in entry["files"])
        try:
            wheels = [self._wheel(f, request, index) for f in files if not f.is_preinstalled]
        except UnusableFile as error:
            raise NoSolution(str(error)) from None
        return LockResult(files, tuple(wheels), entry["forced"], tuple(entry["notes"]))

    def plan_build(self, source: File, tools: LockRequest, index: MergedIndex) -> SourceBuild:
        """`tools` gets the archive's build requirements. Raises UnusableFile."""

        def lock_tools(requirements: list[Requirement]) -> Lock:
            if tools.build_depth >= _MAX_BUILD_DEPTH:
                raise UnusableFile(f"{source.filename} needs a chain of builds that does not end.")
            lines = tuple(map(str, requirements))
            request = replace(tools, requirements=lines, build_depth=tools.build_depth + 1)
            try:
                return Lock(tools.target.python, self.lock(request, index).wheels)
            except NoSolution as failure:
                raise UnusableFile(f"{source.filename} cannot be built: {failure}") from None

        return source_build(source, self.archives, lock_tools)

    def _make_entry(self, request: LockRequest, index: MergedIndex) -> dict[str, Any]:
        """A cache entry: `files` or a `reason`, and what `_is_valid` checks."""
        seen: dict[str, list[File]] = {}
        index = replace(index, seen=seen)
        try:
            requirements = LockRequirements(request, index, self.archives)
        except NoSolution as failure:
            return {"reason": str(failure), "expires": 0}
        solver = Solver(
            replace(requirements.snapshot(), relaxed=requirements.pinned_by_later_releases()),
            requirements.pins,
            self.archives,
            self.disk.root / "uv",
            lambda file: self._built(file, request, index)[0],
        )
        entry: dict[str, Any]
        try:
            solution = _solve(requirements, solver)
            entry = {
                "files": sorted(solution.files.values(), key=lambda file: file.name),
                "forced": solver.is_forced(solution, requirements.required),
                "notes": [*notes_on(solution, solver.snapshot), *requirements.notes],
            }
        except NoSolution as failure:
            reason = why_no_lock(failure, solver.snapshot)
            entry = {"reason": reason, "packages": sorted(failure.packages)}
        # An index or a wheel may be back at any moment; a failed build is remembered for a while.
        unusable = solver.snapshot.unusable
        if requirements.index_unreachable or any(name.endswith(".whl") for name in unusable):
            entry["expires"] = 0
        elif unusable:
            entry["expires"] = time.time() + FAILURE_SECONDS
        # The past is fixed only where we saw it: a project that seemed to be missing may be back.
        may_change = "reason" in entry or not index.past_is_fixed or request.cutoff > time.time()
        entry["pages"] = {
            name: content_key(files)
            for name, files in list(seen.items())
            if may_change or not files
        }
        return entry

    def _wheel(self, file: File, request: LockRequest, index: MergedIndex) -> Wheel:
        wheel, built_from = (file, None) if file.is_wheel else self._built(file, request, index)
        return replace(self.archives.for_lock(wheel), built_from=built_from)

    def _built(self, source: File, request: LockRequest, index: MergedIndex) -> tuple[File, str]:
        """The build tools are those of the archive's date, but no older than the Python."""
        earliest = max(_EARLIEST_BUILD_CUTOFF, pythons.released(request.target.python).timestamp())
        cutoff = max(source.uploaded + CUTOFF_DELAY, earliest) if source.uploaded else math.inf
        tools = LockRequest(
            request.target, cutoff, (), tools=("wheel",), build_depth=request.build_depth
        )
        plan = partial(self.plan_build, source, tools, index)
        return built_once(source, request.target.python, plan, self.build_wheel, self.disk)


def _solve(requirements: LockRequirements, solver: Solver) -> Solution:
    required = requirements.required
    for name in solver.snapshot.exact.keys() & {each.name for each in required}:
        if not solver.snapshot.candidates(name):
            raise NoSolution(why_no_wheel(name, solver.snapshot), [name])
    assumed = requirements.assumed_by(requirements.exact_files())
    optional = list(dict.fromkeys([*assumed, *requirements.optional]))
    solution = solver.solve_with_optional(required, optional)
    # A package that came in as a dependency may need an extra, or assume others: solve once more.
    extras = list(requirements.cuda_extras(solution, solver))
    assumed = [r for r in requirements.assumed_by(solution.files.values()) if r not in optional]
    if extras or assumed:
        solution = solver.solve_with_optional([*required, *extras], [*assumed, *optional])
    asked = dict.fromkeys(each.name for each in [*assumed, *optional])
    if left_out := ", ".join(name for name in asked if name not in solution.files):
        requirements.notes.append(f"Left out, since it cannot be installed here: {left_out}.")
    return solution


def _is_valid(entry: dict[str, Any], index: MergedIndex) -> bool:
    """Whether it has not expired, and none of the index pages that it lists has changed."""
    return entry.get("expires", math.inf) > time.time() and all(
        content_key(index.files(name)) == digest for name, digest in entry.get("pages", {}).items()
    )
