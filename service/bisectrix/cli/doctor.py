"""What `bisectrix doctor` does: it tries each part that a job needs."""

import json
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from bisectrix.app import App
from bisectrix.cli.shared import say
from bisectrix.knowledge.versions import numbers
from bisectrix.model.errors import BisectrixError, Unavailable
from bisectrix.model.sizes import format_size
from bisectrix_runner.contract import Language, Lock, Needs, NoRun, SandboxKind, Task

_LEAST_FREE_IN_HOME = 100 << 20
_OLDEST_GIT = (2, 31)
_MARKS = {True: "✓", False: "✗", None: "-"}


class _Check(NamedTuple):
    name: str
    ok: bool | None  # None: absent, but jobs can do without it
    detail: str


def is_healthy(app: App, as_json: bool) -> bool:
    """Prints each check too."""
    checks = []
    for check in _examine(app):
        checks.append(check)
        if not as_json:
            say(f"{_MARKS[check.ok]} {check.name:12} {check.detail}")
    healthy = all(check.ok is not False for check in checks)
    if as_json:
        print(json.dumps({"ok": healthy, "checks": [one._asdict() for one in checks]}, indent=2))
    return healthy


def _examine(app: App) -> Iterator[_Check]:
    settings, [runner] = app.settings, app.pool.runners()
    installed = runner.preinstalled
    lock = Lock(installed.python if installed else "3.11")
    yield _tried("database", lambda: _check_database(app))
    yield _check_room("home", settings.home, _LEAST_FREE_IN_HOME)
    yield _check_room("cache", settings.cache, settings.min_free_disk)
    try:
        lock = app.catalog.sample_lock(lock.python)
        yield _Check("index", True, "answers")
    except BisectrixError as error:
        yield _Check("index", False, str(error))
    if not settings.index or "torch_index" in settings.model_fields_set:
        answers = app.catalog.has_cpu_wheels()
        without = "does not answer, so there are no nightlies, and torch comes with all of CUDA"
        yield _Check("torch index", answers or None, "answers" if answers else without)
    yield _tried("bases", lambda: f"{len(app.catalog.images.oldest_first())} operating systems")
    yield _Check("machine", True, f"{runner.os}, glibc {runner.glibc}, {runner.slots} slots")
    gpus = f"{', '.join(gpu.name for gpu in runner.gpus)}; driver {runner.driver}"
    yield _Check("GPUs", True, gpus) if runner.gpus else _Check("GPUs", None, "none found")
    yield _check_git()
    for kind, reason in runner.missing_sandboxes.items():
        yield _Check(kind, None if runner.sandboxes else False, reason)
    lock = replace(lock, preinstalled=installed.identity if installed else None)
    for kind in runner.sandboxes:
        yield _try_run(app, kind, lock, gpus=0)
    if runner.gpus and runner.sandboxes:
        yield _try_run(app, next(iter(runner.sandboxes)), lock, gpus=1)._replace(name="GPU run")


def _check_room(name: str, folder: Path, least: int) -> _Check:
    free = shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free
    cure = f". Free {format_size(least)} or more, or move BISECTRIX_{name.upper()}."
    return _Check(name, free > least, f"{folder}, {format_size(free)} free{cure * (free <= least)}")


def _check_git() -> _Check:
    version = subprocess.getoutput("git --version").removeprefix("git version ")
    if (git := shutil.which("git")) and numbers(version)[:2] >= _OLDEST_GIT:
        return _Check("git", True, f"{git}, {version}")
    problem = f"{version} is older than 2.31" if git else "not installed"
    return _Check("git", None, f"{problem}, so findings name the function but no commit")


def _check_database(app: App) -> str:
    """Reads every page."""
    if sqlite3.sqlite_version_info < (3, 34):
        raise Unavailable(f"SQLite is {sqlite3.sqlite_version}. Use a Python with 3.34 or later.")
    database = app.database
    with database.write():
        pass
    try:
        with database.read() as session:
            fault = session.connection().exec_driver_sql("PRAGMA integrity_check(1)").scalar()
    except Unavailable as error:  # some damage stops the check itself
        if "malformed" not in str(error):
            raise
        fault = "a page is malformed"
    if fault != "ok":
        raise Unavailable(
            f"{database.path} is damaged: {' '.join(str(fault).split())}. Stop the service and "
            "restore a backup, or rescue what is left with sqlite3's `.recover`."
        )
    slower = "; on a network file system, so readers and writers take turns"
    return f"{database.path}, SQLite {sqlite3.sqlite_version}{slower * database.is_on_network}"


def _tried(name: str, work: Callable[[], str]) -> _Check:
    try:
        return _Check(name, True, work())
    except BisectrixError as error:
        return _Check(name, False, str(error))


def _try_run(app: App, kind: SandboxKind, lock: Lock, gpus: int) -> _Check:
    """A real run, so it also proves that a Python and a wheel can be installed."""
    [runner] = app.pool.runners()
    task = Task(
        script="".join(f"import {name}\n" for name in lock.versions),
        language=Language.PYTHON,
        lock=lock,
        needs=Needs(kind, gpus, runner.gpus[0].name if gpus else None),
        default_base=runner.sandboxes[kind],
    )
    with app.catalog.keeping_downloads(lock):
        outcome = app.pool.submit(task, lambda _: None).result()
    if isinstance(outcome, NoRun):
        return _Check(kind, False, outcome.reason)
    if outcome.exit_code != 0:
        return _Check(kind, False, f"A script failed: {outcome.stderr[-300:] or outcome.ending}")
    facts = outcome.facts
    return _Check(kind, True, f"ran Python {facts.get('python')} on {facts.get('os')}")
