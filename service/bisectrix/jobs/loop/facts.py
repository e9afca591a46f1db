"""Answers the questions that a search asks beyond runs: the methods of `model.facts.Facts`."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from bisectrix.catalog.catalog import Catalog
from bisectrix.changes.across_releases import Frames, source_changes
from bisectrix.changes.wheels.compare import WheelComparison
from bisectrix.jobs.loop.cells import CellRunner
from bisectrix.jobs.loop.changes.workspace import Workspace
from bisectrix.model.errors import BadInput, BisectrixError
from bisectrix.model.facts import Question, SourceChange, Unanswerable, WheelPair
from bisectrix.model.finding import Finding
from bisectrix.model.notes import ForOperator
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
            return Unanswerable(ForOperator(sentence(without_credentials(str(error)))))

    def releases(self, package: str) -> tuple[str, ...]:
        return tuple(release.version for release in self._listed(package))

    def prereleases(self, package: str) -> tuple[str, ...]:
        return tuple(release.version for release in self._listed(package, prereleases=True))

    def yanked(self, package: str) -> frozenset[str]:
        return frozenset(release.version for release in self._listed(package) if release.yanked)

    def source_changes(self, frames: Frames, message: str) -> Mapping[str, SourceChange]:
        """The reading may take as long as half a build. The search does as well without it."""
        paths = sorted({path for path, _ in frames})
        read = partial(self._catalog.read_files, self._setup.survey.package or "", paths)
        seconds = min(self._build_seconds / 2, _MOST_READING_SECONDS)
        return source_changes(frames, message, self._setup.values, read, seconds)

    def script(self) -> str:
        return self._setup.request.script

    def of_wheels(self, pair: WheelPair, method: str, arguments: tuple[Hashable, ...]) -> object:
        with self._compared(pair) as wheels:
            return getattr(wheels, method)(*arguments)

    def of_commits(self, pair: WheelPair, method: str, arguments: tuple[Hashable, ...]) -> object:
        with self._compared(pair) as wheels:
            tags = self._workspace.repositories.tag_range(wheels, pair.tip)
            return getattr(tags, method)(*arguments)

    def _listed(self, package: str, prereleases: bool = False) -> tuple[Release, ...]:
        try:
            cuda = self._setup.request.cuda
            return tuple(self._catalog.releases(package, prereleases=prereleases, cuda=cuda))
        except BadInput:
            return ()

    @contextmanager
    def _compared(self, pair: WheelPair) -> Iterator[WheelComparison]:
        cells = pair.old, pair.old if pair.tip else pair.new
        old, new = (self._cells.planned(cell).plan for cell in cells)
        assert old and new  # both have been run
        with self._workspace.working():
            yield self._workspace.compare(pair.package, old.lock, new.lock)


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
