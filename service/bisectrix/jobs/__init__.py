"""The loop: ask the search, run, store, repeat. The CLI and the service both go through `Jobs`."""

from bisectrix.jobs.manager import Jobs
from bisectrix.store.jobs import Sender

__all__ = ["Jobs", "Sender"]
