"""Answers the questions that a search asks beyond runs: the methods of `model.facts.Facts`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from bisectrix.catalog.catalog import Catalog
from bisectrix.changes.across_releases import Traceback, source_changes
from bisectrix.changes.git.command import GitFailed
from bisectrix.changes.git.describe import describe, range_url
from bisectrix.changes.git.history import COMPILED_SOURCES, PACKAGING
from bisectrix.changes.git.repository import GitRepository
from bisectrix.changes.git.suspects import rank_suspects
from bisectrix.changes.wheels.compare import diff_of, files_defining, functions_in, new_helpers
from bisectrix.changes.wheels.unpacked import kind_of
from bisectrix.jobs.loop.cells import CellRunner
from bisectrix.jobs.loop.changes.comparison import WheelComparison, built_from, tagged
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.model.cell import Cell
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.facts import (
    Branch,
    ChangedFunction,
    FileKind,
    History,
    Question,
    SourceChange,
    Unanswerable,
    WheelChanges,
    WheelPair,
)
from bisectrix.model.finding import Commit, CommitRange, Finding, Main
from bisectrix.model.notes import ForOperator
from bisectrix.model.plan import Release
from bisectrix.model.wording import sentence
from bisectrix_runner.contract import Lock
from bisectrix_runner.obstacles import without_credentials

_MOST_READING_SECONDS = 10


class JobFacts:
    def __init__(self, workspace: Workspace, cells: CellRunner, build_seconds: float) -> None:
        self._workspace, self._cells, self._build_seconds = workspace, cells, build_seconds
        self._catalog, self._setup = workspace.services.catalog, workspace.setup

    def answer(self, question: Question) -> object:
        """Trouble is an answer too, but an answer must not lack a dependency's releases."""
        try:
            return getattr(self, question.method)(*question.arguments)
        except BisectrixError as error:
            if question.method == "releases":
                raise
            return Unanswerable(ForOperator(sentence(without_credentials(str(error)))))

    def releases(self, package: str) -> tuple[str, ...]:
        return tuple(release.version for release in self._listed(package))

    def prereleases(self, package: str) -> tuple[str, ...]:
        return tuple(release.version for release in self._listed(package, prereleases=True))

    def yanked(self, package: str) -> frozenset[str]:
        return frozenset(release.version for release in self._listed(package) if release.yanked)

    def source_changes(
        self, frames: tuple[tuple[str, str], ...], message: str
    ) -> Mapping[str, SourceChange]:
        """The reading may take as long as half a build. The search does as well without it."""
        paths = sorted({path for path, _ in frames})
        read = partial(self._catalog.read_files, self._setup.survey.package or "", paths)
        seconds = min(self._build_seconds / 2, _MOST_READING_SECONDS)
        return source_changes(Traceback(frames, message), self._setup.values, read, seconds)

    def wheel_changes(self, pair: WheelPair) -> WheelChanges:
        with self._compared(pair) as wheels:
            return wheels.changes

    def functions(self, pair: WheelPair, paths: tuple[str, ...]) -> tuple[ChangedFunction, ...]:
        with self._compared(pair) as wheels:
            return tuple(functions_in(wheels.old, wheels.new, paths, self._workspace.lease.cancel))

    def files_defining(self, pair: WheelPair, name: str) -> tuple[str, ...]:
        with self._compared(pair) as wheels:
            return tuple(files_defining(wheels.old, wheels.new, name, wheels.sources))

    def new_helpers(self, pair: WheelPair, parts: tuple[str, ...]) -> tuple[str, ...]:
        with self._compared(pair) as wheels:
            return tuple(new_helpers(wheels.old, wheels.new, parts, wheels.sources))

    def diff(self, pair: WheelPair, parts: tuple[str, ...], error: str, commit: str) -> str:
        with self._compared(pair) as wheels:
            if commit:
                old, new = map(wheels.tags.files_at, (f"{commit}^", commit))
                return diff_of(old, new, parts, error)
            return diff_of(wheels.old, wheels.new, parts, error)

    def history(self, pair: WheelPair, parts: tuple[str, ...], compiled: bool) -> History:
        with self._compared(pair) as wheels:
            return wheels.tags.history(parts, compiled)

    def changed_by(self, pair: WheelPair, commit: str) -> tuple[str, ...]:
        with self._compared(pair) as wheels:
            paths = wheels.tags.changed_by(commit)
            old, new = map(wheels.tags.files_at, (f"{commit}^", commit))
            sources = (path for path in paths if kind_of(path) is FileKind.PYTHON)
            functions = functions_in(old, new, sources, self._workspace.lease.cancel)
            return (*(one.part for one in functions), *paths)

    def undoing(self, pair: WheelPair, commit: str) -> tuple[str, ...]:
        with self._compared(pair) as wheels:
            return tuple(wheels.tags.undoing(commit))

    def default_branch(self, package: str, release: Cell) -> Branch:
        workspace, lock = self._workspace, self._lock_of(release)

        def find(repository: GitRepository) -> tuple[str, str]:
            tagged(repository, package, wheel)  # or it is another package's repository
            name, sha = repository.default_branch()
            return name, repository.commit_of(sha)

        with workspace.working():
            wheel = workspace.unpacked(package, lock)
            name, sha = workspace.repositories.first_that(package, wheel, find)
            wheels = workspace.compare(package, lock, lock, sha)
            tags = wheels.tags
            is_released = not tags.git.text("rev-list", "-1", tags.span)
            if is_released and tags.differs_in([]):
                raise GitFailed(f"The branch {name} is older than the tag {tags.old.tag}.")
            return Branch(
                Main(verdict="fail", sha=sha, branch=name, repository=wheels.site),
                is_released,
                needs_build=bool(tags.old.differing)
                or tags.differs_in([*COMPILED_SOURCES, *PACKAGING]),
            )

    def built_from(self, package: str, nightly: Cell) -> str | None:
        lock = self._lock_of(nightly)
        with self._workspace.working():
            return built_from(package, self._workspace.unpacked(package, lock))

    def commits(self, pair: WheelPair, shas: tuple[str, ...]) -> tuple[Commit, ...]:
        with self._compared(pair) as wheels:
            tags = wheels.tags
            return tuple(describe(tags.git, sha, tags.end, wheels.site) for sha in shas)

    def suspects(
        self, pair: WheelPair, names: tuple[str, ...], message: str, within: tuple[str, str] | None
    ) -> tuple[Commit, ...]:
        with self._compared(pair) as wheels:
            span = "..".join(within) if within else wheels.tags.span
            shas = rank_suspects(wheels.tags.git, span, names, message, self._setup.request.script)
        return self.commits(pair, tuple(shas))

    def nightly_commits(self, pair: WheelPair) -> CommitRange:
        with self._compared(pair) as wheels:
            after, up_to = wheels.tags.old.commit, wheels.tags.new.commit
            return CommitRange(after=after, up_to=up_to, url=range_url(wheels.site, after, up_to))

    def _listed(self, package: str, prereleases: bool = False) -> tuple[Release, ...]:
        try:
            cuda = self._setup.request.cuda
            return tuple(self._catalog.releases(package, prereleases=prereleases, cuda=cuda))
        except BadInput:
            return ()

    def _lock_of(self, cell: Cell) -> Lock:
        plan = self._cells.planned(cell).plan
        assert plan  # the cell has been run
        return plan.lock

    @contextmanager
    def _compared(self, pair: WheelPair) -> Iterator[WheelComparison]:
        old, new = self._lock_of(pair.old), self._lock_of(pair.old if pair.tip else pair.new)
        with self._workspace.working():
            yield self._workspace.compare(pair.package, old, new, pair.tip)


def upstream_links(catalog: Catalog, finding: Finding) -> dict[str, str]:
    links: dict[str, str] = {}
    package, culprit = finding.package, finding.culprit
    if package and finding.first_bad and finding.over in (None, package):
        links |= catalog.links(package, finding.last_good, finding.first_bad)
    if package and finding.nightly:
        links |= catalog.links(package, finding.nightly.last_good, finding.nightly.first_bad)
    if culprit and culprit.first_bad and culprit.package != package:
        links |= catalog.links(culprit.package, culprit.last_good, culprit.first_bad)
    return links
