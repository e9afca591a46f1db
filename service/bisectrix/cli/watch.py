"""`watch`."""

import sys
import time
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from bisectrix.cli.exits import Exit
from bisectrix.cli.options import Index, Sandbox
from bisectrix.model.errors import BadInput, Conflict

if TYPE_CHECKING:
    from bisectrix.app import App
    from bisectrix.watch.watcher import Rerun, WatchResult

_COMMENT_SECONDS = 20  # without one more comment getting through


def watch(
    once: Annotated[bool, typer.Option("--once", help="Do one pass and stop.")] = False,
    index: Index = None,
    sandbox: Sandbox = None,
) -> None:
    """Run open reproducers on new releases, and update their findings and comments."""

    from bisectrix.app import App
    from bisectrix.settings import load_settings

    settings = load_settings(index=index, sandbox=sandbox)
    if not once and not settings.watch_seconds:
        raise BadInput("watch_seconds is 0, which means never. Raise it, or give --once.")
    try:
        while True:
            with App(settings) as app:
                complete = _one_pass(app)
            if once:
                raise typer.Exit(Exit.ANSWER if complete else Exit.NO_ANSWER)
            time.sleep(settings.watch_seconds)
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept: the next pass goes on.", file=sys.stderr)
        raise typer.Exit(Exit.INTERRUPTED) from None


class _TemporaryService(ExitStack):
    """Runs the queue and the bot for a pass, if no service does, or once the service has gone."""

    def __init__(self, app: "App") -> None:
        from bisectrix.github.bot import Bot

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
        waiting, since = self._bot.owed(), time.monotonic()
        while waiting and self._can_comment and time.monotonic() - since < _COMMENT_SECONDS:
            self.pause(0.2)
            before, waiting = waiting, self._bot.owed()
            since = time.monotonic() if len(waiting) < len(before) else since
        return waiting


def _one_pass(app: "App") -> bool:
    """False if something is left for the next one."""
    from bisectrix.report.words import listed, plain
    from bisectrix.watch.watcher import Watcher

    tell = partial(print, file=sys.stderr)
    watcher = Watcher(app.settings, app.database, app.catalog, app.jobs, tell)
    with _TemporaryService(app) as service:
        result = watcher.once(service.pause)
        print(plain("\n".join([*map(_change, result.reruns), _tally(result)])), flush=True)
        troubles = result.troubles
        if waiting := service.undelivered():
            troubles.append(
                f"Comments still wait for {listed(waiting)}. Check the GitHub settings; the "
                "service or the next pass delivers them."
            )
    for trouble in troubles:
        print(f"Error: {plain(trouble)}", file=sys.stderr)
    return not troubles


def _change(rerun: "Rerun") -> str:
    from bisectrix.report.words import headline

    job, before = rerun.job, rerun.before
    lines = [f"{job.package} {', '.join(rerun.releases)}: {job.title} (job {job.id})"]
    if before and before.summary != headline(job):
        return "\n".join([*lines, f"  was: {before.summary}", f"  now: {headline(job)}"])
    return "\n".join([*lines, f"  {'still' if before else 'now'}: {headline(job)}"])


def _tally(result: "WatchResult") -> str:
    from bisectrix.report.words import counted

    tally = (
        f"{counted(result.watched, 'open reproducer')}, {len(result.reruns)} run on new releases."
    )
    if result.elsewhere:
        tally += f" {result.elsewhere} more came from another index: name it with --index."
    return tally
