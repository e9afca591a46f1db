"""A runner as the service sees it: a worker whose calls go through the gateway."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import cast

from bisectrix_runner.contract import NoRun, Obstacle, OnProgress, Outcome, Progress, Runner, Task
from bisectrix_runner.pools.ray import wire
from bisectrix_runner.pools.ray.shipping import read_part

_LOOK_SECONDS = 0.1  # how soon a waiting call notices that it was cancelled


class Link:
    """The way to one runner's node. When it is cut, every call on it ends."""

    def __init__(self, gateway: Path, node: str) -> None:
        self._gateway, self._node = gateway, node
        self.cut = threading.Event()

    @contextmanager
    def call(self, request: object) -> Iterator[Connection]:
        with socket.socket(socket.AF_UNIX) as plug:
            plug.connect(str(self._gateway))
            plug.sendall(f"{self._node}\n".encode())
            with Connection(plug.detach()) as connection:
                connection.send(request)
                yield connection

    def hear(self, connection: Connection) -> object:
        """The next message, or None after a moment without one."""
        if connection.poll(_LOOK_SECONDS):
            return connection.recv()
        if self.cut.is_set():
            raise EOFError
        return None


class RemoteWorker:
    def __init__(
        self,
        link: Link,
        runner: Runner,
        restrict: Callable[[Runner], Runner],
        on_broken: Callable[[], None],
    ) -> None:
        self._link, self._runner = link, runner
        self._restrict, self._on_broken = restrict, on_broken

    def describe(self) -> Runner:
        with suppress(*wire.BROKEN), self._link.call(wire.Describe()) as connection:
            while not self._link.cut.is_set():
                if isinstance(message := self._link.hear(connection), wire.Done):
                    self._runner = self._restrict(cast(Runner, message.result))
                    break
        return self._runner

    def prepare(self, task: Task, on_progress: OnProgress, cancel: threading.Event) -> NoRun | None:
        return cast(NoRun | None, self._call(wire.Prepare(task), on_progress, cancel))

    def execute(self, task: Task, on_progress: OnProgress, cancel: threading.Event) -> Outcome:
        return cast(Outcome, self._call(wire.Execute(task), on_progress, cancel))

    def _call(
        self, request: wire.Prepare | wire.Execute, on_progress: OnProgress, cancel: threading.Event
    ) -> object:
        told = False
        with suppress(*wire.BROKEN), self._link.call(request) as connection:
            while True:
                match self._link.hear(connection):
                    case wire.Done(result):
                        return result
                    case Progress() as progress:
                        on_progress(progress)
                    case wire.Fetch() as fetch:
                        connection.send(read_part(request.task, fetch))
                if cancel.is_set() and not told:
                    told = True
                    with suppress(OSError):  # it has just finished, and its answer is waiting
                        connection.send(wire.Cancel())
        # Out of the pool before anyone hears of the loss, or the retry could come back here.
        self._on_broken()
        name = self._runner.name
        lost = NoRun(Obstacle.LOST, f"The runner {name} was stopped or cut off.", name)
        return replace(lost, obstacle=Obstacle.CANCELLED) if cancel.is_set() else lost
