"""The bot's rate limits for writing, and its back-off after a failure."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from bisectrix.model.errors import BisectrixError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pace:
    """In seconds. GitHub allows 80 writes a minute and 500 an hour."""

    between_writes: float = 1.0
    between_progress: float = 12.0  # over all issues: 300 an hour, leaving the rest for answers
    between_progress_of_issue: float = 30.0
    first_retry: float = 1.0
    longest_retry: float = 300.0


class Retries:
    """Kept in memory, so that a restart, which may have brought a new token, tries at once."""

    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._waits: dict[str, tuple[float, float]] = {}

    def is_due(self, key: str) -> bool:
        return key not in self._waits or time.monotonic() >= self._waits[key][1]

    def has_failed(self, key: str) -> bool:
        return key in self._waits

    @contextmanager
    def attempt(self, key: str, subject: str) -> Iterator[None]:
        """An error is logged, and puts the next try off for twice as long as the last time."""
        last, _ = self._waits.pop(key, (self._pace.first_retry / 2, 0))
        try:
            yield
        except Exception as error:
            wait = min(2 * last, self._pace.longest_retry)
            self._waits[key] = wait, time.monotonic() + wait
            is_bug = not isinstance(error, BisectrixError)
            log.warning("%s is tried again in %.0f s: %s", subject, wait, error, exc_info=is_bug)
