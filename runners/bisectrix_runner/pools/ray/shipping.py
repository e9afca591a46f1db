"""Brings wheels that are files on the service's machine to a runner, for the length of a call."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from bisectrix_runner.contract import NoRun, Obstacle, OnProgress, Progress, Stage, Task, Wheel
from bisectrix_runner.pools.ray.wire import Fetch

_PART = 4 << 20
Part = bytes | NoRun


def to_ship(task: Task) -> list[Wheel]:
    return [wheel for wheel in task.lock.wheels if urlsplit(wheel.url).scheme == "file"]


def read_part(task: Task, fetch: Fetch) -> Part:
    """On the service. A runner can name only the wheels of the task that it was given."""
    wheel = {wheel.filename: wheel for wheel in to_ship(task)}[fetch.filename]
    try:
        with Path(url2pathname(urlsplit(wheel.url).path)).open("rb") as file:
            file.seek(fetch.offset)
            return file.read(_PART)
    except OSError as error:
        return NoRun(Obstacle.LOST, f"The service cannot read {wheel.filename}: {error}.")


def relocated(task: Task, folder: Path) -> Task:
    """The service's paths mean nothing here. No key changes, since none depends on a URL."""
    shipped = to_ship(task)
    wheels = tuple(
        replace(wheel, url=_place(wheel, folder).as_uri()) if wheel in shipped else wheel
        for wheel in task.lock.wheels
    )
    return replace(task, lock=replace(task.lock, wheels=wheels))


def receive(
    wheels: list[Wheel], folder: Path, ask: Callable[[Fetch], Part], on_progress: OnProgress
) -> NoRun | None:
    """On the runner. The executor checks the hashes, as it does for any wheel."""
    for wheel in wheels:
        with _place(wheel, folder).open("wb") as file:
            while part := ask(Fetch(wheel.filename, file.tell())):
                if isinstance(part, NoRun):
                    return part
                file.write(part)
                on_progress(Progress(Stage.DOWNLOADING, wheel.filename, file.tell(), wheel.size))
    return None


def _place(wheel: Wheel, folder: Path) -> Path:
    return folder / Path(wheel.filename).name
