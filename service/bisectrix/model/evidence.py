"""What has been observed in each cell."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bisectrix.model.cell import Cell, Verdict, described
from bisectrix_runner.contract import Run


@dataclass(frozen=True)
class Hole:
    """Why a cell cannot be run."""

    verdict: Verdict  # UNBUILDABLE or UNRUNNABLE
    reason: str


@dataclass(frozen=True)
class Overrule:
    verdict: Verdict = described("`pass`, `fail` or `other`.")  # noqa: RUF009
    by: str = described("The name of the token that set it.")
    reason: str = described("As that person gave it.", "")


@dataclass(frozen=True)
class Observed:
    runs: tuple[Run, ...] = ()  # by trial
    hole: Hole | None = None
    versions: Mapping[str, str] = field(default_factory=dict)  # of the lock, by package
    # A pin broke a bound that some package declares, so no installer would give this lock.
    forced: bool = False
    overrule: Overrule | None = None
    # Cells with one key are one experiment, such as "today" and "of the day" with equal locks.
    # They share their runs, so those must not be counted twice.
    run_key: str | None = None
    python_bytes: int = 0  # of the lock's wheels that another Python would need its own builds of
    script: str = ""  # what it runs, if that is Python


Evidence = Mapping[Cell, Observed]


@dataclass(frozen=True)
class Judgement:
    """What a cell's runs mean for this bug."""

    verdict: Verdict
    runs: int
    failures: int  # the runs that showed the bug
    detail: str = ""  # one line: the error, or why it could not run
