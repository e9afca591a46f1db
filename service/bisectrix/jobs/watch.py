"""Runs open reproducers on each new release, by taking up their jobs again."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from bisectrix.catalog import Catalog
from bisectrix.jobs.manager import Jobs
from bisectrix.jobs.news import changes_for, index_key, news_to, worth_trying
from bisectrix.model.errors import BisectrixError, Conflict, NotFound
from bisectrix.model.finding import Finding
from bisectrix.model.job import Job, State
from bisectrix.model.plan import Release
from bisectrix.settings import Settings
from bisectrix.store.database import Database
from bisectrix.store.watched import Watched, WatchStore

log = logging.getLogger(__name__)
_AT_ONCE = 4  # so that a release of torch leaves the queue room for people's jobs
_LOOK_SECONDS = 0.25
_FIRST_PASS_SECONDS = 60  # soon, or a service that restarts often would never look


@dataclass(frozen=True)
class Rerun:
    releases: list[str]
    before: Finding | None
    job: Job  # as it ended


@dataclass
class Pass:
    watched: int = 0  # open reproducers
    elsewhere: int = 0  # open, but from another index, and so left alone
    reruns: list[Rerun] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)  # the next pass tries these again


@dataclass
class _Due:
    job_id: str
    releases: list[str]
    offered: list[str]
    before: Finding | None = None
    is_ours: bool = False  # this pass took the job up, and not another or a person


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
        self._store = WatchStore(database)
        self._catalog = catalog
        self._jobs = jobs
        self._tell = tell

    @contextmanager
    def running(self) -> Iterator[None]:
        """A pass every `watch_seconds`. One that is cut short is finished by the next."""
        stopping = threading.Event()
        thread = threading.Thread(None, self._repeat, "bisectrix-watch", (stopping,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join(5)  # it may be waiting for an index, which is safe to walk away from

    def once(self, pause: Callable[[float], bool]) -> Pass:
        """Look for new releases and see their jobs through. Some process must serve the queue.

        `pause` waits some seconds, and gives True if the pass should stop.
        """
        result = Pass()
        due = self._look(result)
        under_way: list[_Due] = []
        while due or under_way:
            while due and len(under_way) < _AT_ONCE:
                one = due.pop(0)
                with self._noting_trouble(result, f"Job {one.job_id}"), suppress(NotFound):
                    under_way += [one] if self._take_up(one) else []
            if under_way and pause(_LOOK_SECONDS):
                break
            under_way = [one for one in under_way if not self._has_ended(result, one)]
        return result

    def _repeat(self, stopping: threading.Event) -> None:
        seconds = self._settings.watch_seconds
        wait = min(seconds, _FIRST_PASS_SECONDS)
        while seconds and not stopping.wait(min(wait, threading.TIMEOUT_MAX)):
            wait = seconds
            try:
                result = self.once(stopping.wait)
            except Exception:
                log.exception("The look for new releases failed")
                continue
            for trouble in result.troubles:
                log.warning("Watching: %s", trouble)

    def _look(self, result: Pass) -> list[_Due]:
        here = index_key(self._settings)
        by_source: dict[tuple[str, str | None], list[Watched]] = {}
        for watched in self._store.open():
            if watched.index_key == here:
                result.watched += 1
                by_source.setdefault((watched.package, watched.cuda), []).append(watched)
            else:
                result.elsewhere += 1
        due: list[_Due] = []
        for (package, cuda), group in by_source.items():
            with self._noting_trouble(result, package):
                offered = worth_trying(self._releases(result, package, cuda))
                due += filter(None, (self._due(watched, offered) for watched in group))
        return due

    def _releases(self, result: Pass, package: str, cuda: str | None) -> Sequence[Release]:
        finals = self._catalog.releases(package, cuda=cuda, fresh=True)
        # Those of torch are on an index of their own, whose outage must not hide the others.
        with self._noting_trouble(result, f"The candidates of {package}"):
            return self._catalog.releases(package, prereleases=True, cuda=cuda)
        return finals

    def _due(self, watched: Watched, offered: list[str]) -> _Due | None:
        unseen = [one for one in offered if one not in watched.seen]
        if not unseen and not watched.pending:
            return None
        with suppress(NotFound):
            job = self._jobs.store.get(watched.job_id)
            if news := list(dict.fromkeys(watched.pending + news_to(job, unseen, watched.seen))):
                return _Due(job.id, news, offered)
            self._store.settle(job.id, unseen)
        return None

    def _take_up(self, due: _Due) -> bool:
        job = self._jobs.store.get(due.job_id)
        if not self._store.attempt(job.id, due.releases, job.finding):
            return False
        watch = self._store.get(job.id)
        due.before = Finding.model_validate(watch.finding) if watch and watch.finding else None
        with suppress(Conflict):
            self._jobs.revise(job.id, changes_for(job, due.releases, due.offered), None)
            due.is_ours = True
            self._tell(f"Running job {job.id} on {job.package} {', '.join(due.releases)}")
        return True

    def _has_ended(self, result: Pass, due: _Due) -> bool:
        try:
            if not self._jobs.store.standing(due.job_id)[0].is_final:
                return False
            job = self._jobs.store.get(due.job_id)
        except NotFound:
            return True
        watch = self._store.get(job.id)
        tried = [one for one in due.releases if due.is_ours or one in job.releases]
        if trouble := job.error or (watch and watch.trouble):
            result.troubles.append(f"Job {job.id}: {trouble}")
        elif job.state is State.DONE and tried:
            self._store.settle(job.id, tried)
            result.reruns.append(Rerun(tried, due.before, job))
        return job.state.is_final

    @contextmanager
    def _noting_trouble(self, result: Pass, subject: str) -> Iterator[None]:
        try:
            yield
        except BisectrixError as error:
            result.troubles.append(f"{subject}: {error}")
