"""What goes into the catalog and comes out: a request's cells, and the plan for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from bisectrix.model.cell import Cell
from bisectrix.model.hub import HubUse
from bisectrix_runner.contract import Base, Lock, Needs


@dataclass(frozen=True)
class Release:
    version: str  # without a +local label
    uploaded: datetime | None = None
    yanked: bool = False
    pythons: tuple[str, ...] = ()  # X.Y with a wheel for this platform, oldest first
    size: int | None = None  # of its own wheel


@dataclass(frozen=True)
class Traits:
    """What a script needs, as far as its text shows without running it."""

    imports: tuple[str, ...] = ()  # dotted modules outside the standard library, in order of use
    optional_imports: tuple[str, ...] = ()  # those of them whose absence the script handles
    gpus: int = 0
    compiles: bool = False  # it builds C or C++, as cpp_extension and torch.compile do
    compiles_cuda: bool = False
    oldest_minor: int = 0  # N of the oldest Python 3.N that has the syntax and modules it uses
    may_use_gpu: bool = False  # it takes a GPU if there is one, and runs without one too
    takes_whole_gpu: bool = False  # it claims or measures all of a GPU's memory
    hub: tuple[HubUse, ...] = ()  # its calls that load models and data sets
    only_defines: bool = False  # it has functions, and nothing calls one


@dataclass(frozen=True)
class Survey:
    """A request, checked against the index and expanded into cells."""

    package: str | None
    releases: tuple[Release, ...]  # of the package, within the range, oldest first
    over: str | None  # the axis that a bisection goes along; None for a grid
    cells: tuple[Cell, ...]  # a bisection's, oldest first; or all of a grid's
    # A bisection's other axes that have several values. `cells` use the first of each.
    alternatives: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # For each value on the axis `over`, the Pythons that its release supports.
    pythons: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    good: str | None = None  # the request's `good` and `bad`, as values on the axis `over`
    bad: str | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()  # what no runner can run; only admission fills it in


@dataclass(frozen=True)
class Plan:
    """All that is needed to run one cell."""

    lock: Lock
    base: Base
    needs: Needs
    variables: Mapping[str, str] = field(default_factory=dict)
    forced: bool = False  # a pin of the cell breaks a bound that some package declares
    notes: tuple[str, ...] = ()  # for the user, as in "Nothing in this cell uses CUDA 12.1."


@dataclass(frozen=True)
class SourceBuild:
    """A source archive to make a wheel of, in a sandbox and offline.

    Run `script` with Python, in `build_lock` and beside `files`; it leaves one `dist/*.whl`.
    """

    filename: str
    archive: bytes
    build_lock: Lock  # its build requirements
    script: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)  # as in Task; the archive is one
