"""Makes a lock for each LockRequest, and caches it for as long as it stays valid.

A lock whose cut-off has passed is kept until a project that it found missing appears. Any other is
kept until an index page that it read changes.
"""

import math
import time
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from bisectrix.catalog.index.archives import Archives, UnusableFile
from bisectrix.catalog.index.files import File
from bisectrix.catalog.index.merged import MergedIndex
from bisectrix.catalog.lock.builds import FAILURE_SECONDS, Builds, BuildWheel
from bisectrix.catalog.lock.requirements import LockRequest, LockRequirements
from bisectrix.catalog.lock.resolver import NoSolution, Solution
from bisectrix.catalog.lock.snapshot import Snapshot
from bisectrix.catalog.lock.solver import Solver
from bisectrix.knowledge.tables import table
from bisectrix_runner.contract import Lock, Wheel, content_key

_MAX_REASON_LENGTH = 700


class LockResult(NamedTuple):
    lock: Lock
    files: tuple[File, ...]  # includes the preinstalled packages that it uses
    forced: bool  # a pin breaks a declared bound
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Locks:
    index: MergedIndex
    archives: Archives
    build_wheel: BuildWheel

    @property
    def builds(self) -> Builds:
        return Builds(self.archives, lambda tools: self.lock(tools).lock, self.build_wheel)

    def lock(self, request: LockRequest) -> LockResult:
        """Raises NoSolution."""
        rules, disk = [table("packages"), table("names")["modules"]], self.archives.disk
        with disk.lock(key := content_key(self.index.identity, asdict(request), rules)):
            entry = disk.read("locks", key)
            if not entry or not self._is_valid(entry):
                entry = self._make_entry(request)
                disk.write("locks", key, entry)
        if "reason" in entry:
            raise NoSolution(entry["reason"], entry.get("packages", ()))
        files = tuple(File(*row) for row in entry["files"])
        try:
            wheels = tuple(self._wheel(file, request) for file in files if not file.is_preinstalled)
        except UnusableFile as error:
            raise NoSolution(str(error)) from None
        lock = Lock(request.target.python, wheels)
        return LockResult(lock, files, entry["forced"], tuple(entry["notes"]))

    def _make_entry(self, request: LockRequest) -> dict[str, Any]:
        """A cache entry: `files` or a `reason`, and what `_is_valid` checks."""
        seen: dict[str, list[File]] = {}
        index = replace(self.index, seen=seen)
        try:
            requirements = LockRequirements(request, index, self.archives)
        except NoSolution as failure:
            return {"reason": str(failure), "expires": 0}
        solver = Solver(requirements, lambda file: self.builds.wheel_of(file, request)[0])
        entry: dict[str, Any]
        try:
            solution = solver.solve()
            entry = {
                "files": sorted(solution.files.values(), key=lambda file: file.name),
                "forced": solver.is_forced(solution),
                "notes": [*_notes_on(solution, solver.snapshot), *requirements.notes],
            }
        except NoSolution as failure:
            reason = _why_no_lock(failure, solver.snapshot)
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

    def _is_valid(self, entry: dict[str, Any]) -> bool:
        """Whether it has not expired, and none of the index pages that it lists has changed."""
        return entry.get("expires", math.inf) > time.time() and all(
            content_key(self.index.files(name)) == digest
            for name, digest in entry.get("pages", {}).items()
        )

    def _wheel(self, file: File, request: LockRequest) -> Wheel:
        wheel, built_from = (file, None) if file.is_wheel else self.builds.wheel_of(file, request)
        return replace(self.archives.for_lock(wheel), built_from=built_from)


def _notes_on(solution: Solution, snapshot: Snapshot) -> list[str]:
    late = [
        f"{file.name} {file.version} ({_date(file.uploaded)})"
        for name, file in solution.files.items()
        if file.uploaded and file.uploaded > snapshot.cutoff_of(name) and name not in snapshot.exact
    ]
    notes = [
        f"{file.name} {file.version} has no wheel, and was built from source in a sandbox."
        for file in solution.files.values()
        if file.is_source
    ]
    if late:
        notes.append(
            f"The dependencies did not resolve at the cut-off date, {_date(snapshot.cutoff)}, so "
            f"it was moved forward for {', '.join(late)}."
        )
    return notes + [f"Not used: {reason}" for reason in snapshot.unusable.values()]


def _why_no_lock(failure: NoSolution, snapshot: Snapshot) -> str:
    """uv's reason, after what uv cannot know: why a file or a package was hidden from it."""
    absent = [
        snapshot.why_no_wheel(name)
        for name in sorted(failure.packages)
        if name not in snapshot.installed
        and name not in snapshot.unusable
        and not any(map(snapshot.target.fit, snapshot.index.files(name)))
    ]
    text = " ".join(dict.fromkeys([*snapshot.unusable.values(), *absent[:2], str(failure)]))
    return text if len(text) <= _MAX_REASON_LENGTH else text[:_MAX_REASON_LENGTH] + "..."


def _date(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).date().isoformat()
