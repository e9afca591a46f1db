"""The pure core: judges runs and decides what to run next. No I/O and no clock."""

from bisectrix.search.reported import shows_reported_error
from bisectrix.search.stages import step
from bisectrix.search.verdicts import judge, judge_grid, wants_gpu

__all__ = ["judge", "judge_grid", "shows_reported_error", "step", "wants_gpu"]
