"""Which process works on what. A lock dies with its process, so nothing is ever left claimed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from bisectrix.model.errors import Conflict
from bisectrix.model.job import State
from bisectrix.store.jobs import JobStore


def claim_service(home: Path) -> AbstractContextManager[object]:
    """Two services on one home would both run each queued job."""
    try:
        return FileLock(home / "claims/service", thread_local=False).acquire(timeout=1)
    except Timeout:
        raise Conflict(
            f"Another service is using {home}. Stop it, or set BISECTRIX_HOME to another folder."
        ) from None


@contextmanager
def claim_job(home: Path, job_id: str) -> Iterator[None]:
    """For a job that this process runs itself. Raises Timeout if another process has it."""
    path = home / "claims" / job_id
    with FileLock(path, blocking=False, thread_local=False):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def end_abandoned(home: Path, store: JobStore) -> None:
    """Mark as cancelled the jobs of commands that were killed."""
    for job in store.unfinished(served=False):
        with suppress(Timeout), claim_job(home, job.id):
            store.finish(job.id, State.CANCELLED)
