"""What the service and a runner say to each other. A change here raises CONTRACT_VERSION.

Each call has a connection of its own. A runner cancels a call whose connection ends.
"""

from dataclasses import dataclass

from bisectrix_runner.contract import Outcome, Runner, Task

BROKEN = (EOFError, OSError)  # what a connection raises once the other end has gone


@dataclass(frozen=True)
class Execute:
    task: Task


@dataclass(frozen=True)
class Prepare:
    task: Task


@dataclass(frozen=True)
class Describe:
    pass


@dataclass(frozen=True)
class Watch:
    """Answered by an Announcement now and then, for as long as the runner is in the pool."""


@dataclass(frozen=True)
class Announcement:
    runner: Runner
    draining: bool
    taken: bool  # another service was watching first


@dataclass(frozen=True)
class Admission:
    """The service's reply to an Announcement, sent when it changes."""

    refused: str | None


@dataclass(frozen=True)
class Cancel:
    pass


@dataclass(frozen=True)
class Fetch:
    """A runner's request for part of a wheel of the task's lock. No bytes mean its end."""

    filename: str
    offset: int


@dataclass(frozen=True)
class Done:
    result: Outcome | Runner | None
