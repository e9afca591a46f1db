"""Answers the questions that a search asks beyond runs: the methods of `model.facts.Facts`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from bisectrix.catalog.catalog import Catalog
from bisectrix.changes.across_releases import Traceback, source_changes
from bisectrix.changes.git.command import GitFailed
from bisectrix.changes.git.describe import describe, range_url
from bisectrix.changes.git.repository import GitRepository
from bisectrix.changes.git.suspects import rank_suspects
from bisectrix.changes.wheels.compare import diff_of, functions_in
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.jobs.loop.cells import CellRunner
from bisectrix.jobs.loop.changes.comparison import WheelComparison
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.knowledge.packages import commit_of_nightly
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.facts import (
    ChangedFunction,
    History,
    Question,
    SourceChange,
    Unanswerable,
    WheelChanges,
    WheelPair,
)
from bisectrix.model.finding import Commit, CommitRange, Finding
from bisectrix.model.plan import Release
from bisectrix.model.wording import sentence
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
            return Unanswerable(sentence(without_credentials(str(error))))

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

    def diff(self, pair: WheelPair, parts: tuple[str, ...], error: str) -> str:
        with self._compared(pair) as wheels:
            return diff_of(wheels.old, wheels.new, parts, error)

    def history(self, pair: WheelPair, parts: tuple[str, ...], compiled: bool) -> History:
        with self._compared(pair) as wheels:
            return wheels.tags.history(parts, compiled)

    def commits(self, pair: WheelPair, shas: tuple[str, ...]) -> tuple[Commit, ...]:
        with self._compared(pair) as wheels:
            tags = wheels.tags
            return tuple(describe(tags.git, sha, tags.new.commit, wheels.site) for sha in shas)

    def suspects(
        self, pair: WheelPair, names: tuple[str, ...], message: str, within: tuple[str, str] | None
    ) -> tuple[Commit, ...]:
        with self._compared(pair) as wheels:
            span = "..".join(within) if within else wheels.tags.span
            shas = rank_suspects(wheels.tags.git, span, names, message, self._setup.request.script)
        return self.commits(pair, tuple(shas))

    def nightly_commits(self, pair: WheelPair) -> CommitRange:
        with self._compared(pair) as wheels:
            return self._workspace.repositories.first_that(
                wheels.package, wheels.new, lambda repository: _nightly_range(repository, wheels)
            )

    def _listed(self, package: str, prereleases: bool = False) -> tuple[Release, ...]:
        try:
            cuda = self._setup.request.cuda
            return tuple(self._catalog.releases(package, prereleases=prereleases, cuda=cuda))
        except BadInput:
            return ()

    @contextmanager
    def _compared(self, pair: WheelPair) -> Iterator[WheelComparison]:
        plans = [self._cells.planned(cell).plan for cell in (pair.old, pair.new)]
        with self._workspace.working():
            yield self._workspace.compare(pair.package, *(plan.lock for plan in plans if plan))


def _nightly_range(repository: GitRepository, wheels: WheelComparison) -> CommitRange:
    def subject_of(sha: str) -> str:
        return repository.git.text("log", "-1", "--format=%s", repository.commit_of(sha))

    def main_commit(wheel: UnpackedWheel) -> str:
        text = (wheel.source(f"{wheels.package}/version.py") or b"").decode(errors="replace")
        if not (sha := commit_of_nightly(text, subject_of)):
            raise GitFailed(f"{wheel.version} does not say which commit it was built from.")
        return repository.commit_of(sha)

    after, up_to = main_commit(wheels.old), main_commit(wheels.new)
    return CommitRange(after=after, up_to=up_to, url=range_url(wheels.site, after, up_to))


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
