"""What a job works with."""

from dataclasses import dataclass

from bisectrix.catalog import Catalog
from bisectrix.settings import Settings
from bisectrix.store.cells import CellStore
from bisectrix.store.jobs import JobStore
from bisectrix.store.runs import RunStore
from bisectrix.store.watched import WatchStore
from bisectrix_runner.pools.interface import Pool


@dataclass(frozen=True)
class Parts:
    settings: Settings
    catalog: Catalog
    pool: Pool
    jobs: JobStore
    cells: CellStore
    runs: RunStore
    watched: WatchStore
