"""What `bisectrix watch` does: passes of the watcher, with or without a service beside it."""

import time
from contextlib import ExitStack, suppress
from functools import partial

from bisectrix.app import App
from bisectrix.cli.shared import finish, say
from bisectrix.github.bot import Bot
from bisectrix.model.errors import BadInput, Conflict
from bisectrix.model.wording import counted
from bisectrix.report.words import headline, listed
from bisectrix.settings import Settings
from bisectrix.watch.watcher import Rerun, Watcher

_COMMENT_SECONDS = 20  # without one more comment getting through


def keep_watching(settings: Settings, once: bool) -> None:
    if not once and not settings.watch_seconds:
        raise BadInput("watch_seconds is 0, which means never. Raise it, or give --once.")
    try:
        while True:
            with App(settings) as app:
                is_complete = _one_pass(app)
            if once:
                finish(is_complete)
            time.sleep(settings.watch_seconds)
    except KeyboardInterrupt:
        say("Stopped. Finished runs are kept: the next pass goes on.", err=True)
        raise


class _TemporaryService(ExitStack):
    """Runs the queue and the bot for a pass, if no service does, or once the service has gone."""

    def __init__(self, app: App) -> None:
        super().__init__()
        self._jobs = app.jobs
        self._bot = Bot(app.settings, app.database, app.jobs)
        self._serves = False
        self._can_comment = True

    def pause(self, seconds: float) -> bool:
        if not self._serves:
            with suppress(Conflict):
                self.enter_context(self._jobs.serving())
                self._can_comment = self.enter_context(self._bot.working())
                self._serves = True
        time.sleep(seconds)
        return False

    def undelivered(self) -> list[str]:
        """Wait for the comments as long as they keep getting through; give those that did not."""
        waiting, since = self._bot.outbox.undelivered(), time.monotonic()
        while waiting and self._can_comment and time.monotonic() - since < _COMMENT_SECONDS:
            self.pause(0.2)
            before, waiting = waiting, self._bot.outbox.undelivered()
            since = time.monotonic() if len(waiting) < len(before) else since
        return waiting


def _one_pass(app: App) -> bool:
    """False if something is left for the next one."""
    watcher = Watcher(app.settings, app.database, app.catalog, app.jobs, partial(say, err=True))
    with _TemporaryService(app) as service:
        result = watcher.once(service.pause)
        for rerun in result.reruns:
            _show_change(rerun)
        tally = counted(result.watched, "open reproducer")
        tally += f", {len(result.reruns)} run on new releases."
        if result.elsewhere:
            tally += f" {result.elsewhere} more came from another index: name it with --index."
        say(tally)
        troubles = result.troubles
        if waiting := service.undelivered():
            troubles.append(
                f"Comments still wait for {listed(waiting)}. Check the GitHub settings; the "
                "service or the next pass delivers them."
            )
    for trouble in troubles:
        say(f"Error: {trouble}", err=True)
    return not troubles


def _show_change(rerun: Rerun) -> None:
    job, before = rerun.job, rerun.before
    say(f"{job.package} {', '.join(rerun.releases)}: {job.title} (job {job.id})")
    if before and before.summary != headline(job):
        say(f"  was: {before.summary}\n  now: {headline(job)}")
    else:
        say(f"  {'still' if before else 'now'}: {headline(job)}")
