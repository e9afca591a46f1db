"""Tells whether a job's main branch, or its nightly, has moved on since the job ran it."""

import threading
from collections.abc import Sequence

from packaging.version import Version

from bisectrix.changes.git.command import GitFailed
from bisectrix.jobs.loop.changes.repositories import Repositories
from bisectrix.model.job import Job
from bisectrix.model.plan import Release
from bisectrix.settings import Settings
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.scratch import scratch


class MainTips:
    """For one pass, in which each repository is asked once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._tips: dict[str, str | GitFailed] = {}

    def newer_than(self, job: Job, releases: Sequence[Release]) -> list[str]:
        """What there is to try, in words."""
        main = job.finding.main if job.finding else None
        if main and main.version:
            nightlies = (v for one in releases if (v := Version(one.version)).is_devrelease)
            newest = max(nightlies, default=Version(main.version))
            return [f"nightly {newest}"] if newest > Version(main.version) else []
        place = main and (job.request.own_repo or job.request.repo or main.repository)
        if not (main and place):
            return []
        if place not in self._tips:
            self._tips[place] = self._tip(job, place)
        if isinstance(tip := self._tips[place], GitFailed):
            raise tip
        return [] if tip == main.sha else [f"{main.branch} at {tip[:12]}"]

    def _tip(self, job: Job, place: str) -> str | GitFailed:
        settings = self._settings
        with (
            Lease(settings.runner_config(), threading.Event()) as lease,
            scratch(settings.cache) as folder,
        ):
            try:
                return (
                    Repositories(settings, job.request, "", lease, folder)
                    .open(place)
                    .default_branch()[1]
                )
            except GitFailed as error:
                return error
