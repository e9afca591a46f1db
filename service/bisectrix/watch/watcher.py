"""Runs open reproducers again on each new release, and whenever their main branch has moved."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace

from bisectrix.background import repeating
from bisectrix.catalog.catalog import Catalog
from bisectrix.jobs.manager import Jobs
from bisectrix.model.errors import BisectrixError, Conflict, NotFound
from bisectrix.model.finding import Finding
from bisectrix.model.job import Job, State
from bisectrix.model.plan import Release
from bisectrix.settings import Settings
from bisectrix.store.database import Database
from bisectrix.store.releases import ReleaseStore, SeenReleasesRow, index_key
from bisectrix.watch.main_tips import MainTips
from bisectrix.watch.new_releases import changes_for, is_release, new_releases, worth_trying

log = logging.getLogger(__name__)
_AT_ONCE = 4  # so that a release of torch leaves the queue room for people's jobs
_LOOK_SECONDS = 0.25
_FIRST_PASS_SECONDS = 60  # soon, or a service that restarts often would never look


@dataclass
class Rerun:
    job: Job  # as it was last read
    releases: list[str]  # or the new state of main
    published: list[str]
    before: Finding | None = None
    is_ours: bool = False  # this pass started the job, and not another or a person


@dataclass
class WatchResult:
    watched: int = 0  # open reproducers
    elsewhere: int = 0  # open, but from another index, and so left alone
    reruns: list[Rerun] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)  # the next pass tries these again

    @contextmanager
    def noting_trouble(self, subject: str) -> Iterator[None]:
        try:
            yield
        except NotFound:
            pass  # the job has been deleted
        except BisectrixError as error:
            self.troubles.append(f"{subject}: {error}")


class Watcher:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        catalog: Catalog,
        jobs: Jobs,
        tell: Callable[[str], None] = log.info,
    ) -> None:
        self._settings = settings
        self._store = ReleaseStore(database)
        self._catalog = catalog
        self._jobs = jobs
        self._tell = tell

    def running(self) -> AbstractContextManager[None]:
        """A pass every `watch_seconds`. One that is cut short is finished by the next."""
        if not (seconds := self._settings.watch_seconds):
            return nullcontext()
        delay = min(seconds, _FIRST_PASS_SECONDS)
        return repeating("The look for new releases", self._pass, seconds, delay=delay)

    def once(self, pause: Callable[[float], bool]) -> WatchResult:
        """Look for new releases and wait for their jobs to end. Some process must serve the queue.

        `pause` waits some seconds, and gives True if the pass should stop.
        """
        result = WatchResult()
        due = self._look(result)
        under_way: list[Rerun] = []
        while due or under_way:
            while due and len(under_way) < _AT_ONCE:
                one = due.pop(0)
                with result.noting_trouble(f"Job {one.job.id}"):
                    under_way += [one] if self._run_again(one) else []
            if under_way and pause(_LOOK_SECONDS):
                break
            under_way = [one for one in under_way if not self._has_ended(result, one)]
        return result

    def _pass(self, stopping: threading.Event) -> None:
        for trouble in self.once(stopping.wait).troubles:
            log.warning("Watching: %s", trouble)

    def _look(self, result: WatchResult) -> list[Rerun]:
        here = index_key(self._settings)
        by_source: dict[tuple[str, str | None], list[SeenReleasesRow]] = {}
        for watched in self._store.open():
            if watched.row.index_key == here:
                result.watched += 1
                by_source.setdefault((watched.package, watched.cuda), []).append(watched.row)
            else:
                result.elsewhere += 1
        due: list[Rerun] = []
        tips = MainTips(self._settings)
        for (package, cuda), group in by_source.items():
            with result.noting_trouble(package):
                releases = self._releases(result, package, cuda)
                for row in group:
                    with result.noting_trouble(f"Job {row.job_id}"):
                        due += self._due(row, releases, tips)
        return due

    def _releases(self, result: WatchResult, package: str, cuda: str | None) -> Sequence[Release]:
        finals = self._catalog.releases(package, cuda=cuda, fresh=True)
        # Those of torch are on an index of their own, whose outage must not hide the others.
        with result.noting_trouble(f"The candidates of {package}"):
            return self._catalog.releases(package, prereleases=True, cuda=cuda)
        return finals

    def _due(
        self, watched: SeenReleasesRow, releases: Sequence[Release], tips: MainTips
    ) -> list[Rerun]:
        job, published = self._jobs.store.get(watched.job_id), worth_trying(releases)
        unseen = [one for one in published if one not in watched.seen]
        new = [*(watched.pending or ()), *new_releases(job, unseen, watched.seen)]
        if unseen and not new:
            self._store.mark_seen(job.id, unseen)
        new = new or tips.newer_than(job, releases)
        return [Rerun(job, list(dict.fromkeys(new)), published)] if new else []

    def _run_again(self, due: Rerun) -> bool:
        job = self._jobs.store.get(due.job.id)
        if not self._store.mark_pending(job.id, due.releases, job.finding):
            return False
        watch = self._store.get(job.id)
        due.before = Finding.model_validate(watch.finding) if watch and watch.finding else None
        with suppress(Conflict):
            self._jobs.revise(job.id, changes_for(job, due.releases, due.published), None)
            due.is_ours = True
            self._tell(f"Running job {job.id} on {job.package} {', '.join(due.releases)}")
        return True

    def _has_ended(self, result: WatchResult, due: Rerun) -> bool:
        try:
            if not self._jobs.store.state_and_revision(due.job.id)[0].is_final:
                return False
            job = due.job = self._jobs.store.get(due.job.id)
        except NotFound:
            return True
        watch = self._store.get(job.id)
        tried = [one for one in due.releases if due.is_ours or one in job.releases]
        if trouble := job.error or (watch and watch.trouble):
            result.troubles.append(f"Job {job.id}: {trouble}")
        elif job.state is State.DONE and tried:
            self._store.mark_seen(job.id, list(filter(is_release, tried)))
            result.reruns.append(replace(due, releases=tried))
        return job.state.is_final
