"""Lists the values of the axes that are not packages: python, cuda, os, gcc, gpu and env.NAME.

To add one, name it in `PLATFORM_AXES`, or it is taken for a package. Give it an option, a check in
`model/checked.py`, its words in `model/wording.py` and its values here. `plan/planner.py` must turn
a value into other wheels, variables or another base, or all values would share their runs. A new
field of `Base` also needs `plan/bases.py`, the runner's `environments/toolchain.py`,
`report/export.py` and a higher `CONTRACT_VERSION`. It may enter `Task.key` only when it is set, so
that stored runs are still found.
"""

from collections.abc import Sequence

from packaging.specifiers import SpecifierSet

from bisectrix.catalog.matrix.images import ImageTable
from bisectrix.knowledge import cuda, pythons
from bisectrix.knowledge.versions import numbers
from bisectrix.model.cell import CUDA, GCC, OS, PLATFORM_AXES, PYTHON, is_package_axis
from bisectrix.model.checked import is_range
from bisectrix.model.errors import BadInput
from bisectrix.model.request import JobRequest

# Those that conda-forge has, so that every base can be given them.
_GCCS = [str(major) for major in range(7, 17)]


def platform_axes(request: JobRequest, images: ImageTable) -> dict[str, list[str]]:
    """Ranges become lists. If an option such as --python names one of the values, it is first."""
    given = {name: list(v) for name, v in request.axes.items() if not is_package_axis(name)}
    over = request.over
    if over and not request.is_grid and not is_package_axis(over) and over not in given:
        given[over] = _all_values(over, images)
    axes = {name: _listed(name, values, images) for name, values in given.items()}
    for name in PLATFORM_AXES:
        if fixed := getattr(request, name):
            first = _listed(name, [fixed], images)
            if name not in axes or (first[0] in axes[name] and not request.is_grid):
                axes[name] = list(dict.fromkeys(first + axes.get(name, [])))
    return axes


def _all_values(name: str, images: ImageTable) -> list[str]:
    if name == OS:
        return [system.name for system in images.oldest_first()]
    values = {PYTHON: pythons.known(), CUDA: cuda.known_versions(), GCC: _GCCS}.get(name)
    if values is None:
        raise BadInput(
            f"The axis {name} has no order of its own. List its values, oldest first, as in "
            f"--axis {name}=A,B,C.",
            "over",
        )
    return list(values)


def oldest_first(name: str, values: Sequence[str], images: ImageTable) -> list[str]:
    if name == OS:
        return sorted(values, key=_all_values(OS, images).index)
    return sorted(values, key=numbers) if name in (PYTHON, CUDA, GCC) else list(values)


def _listed(name: str, values: list[str], images: ImageTable) -> list[str]:
    """The values, checked, in their usual spelling, and with a range replaced by its members."""
    if name == OS:
        return list(dict.fromkeys(images.named(value).name for value in values))
    if name in (PYTHON, CUDA, GCC) and is_range(values[0]):
        every = _all_values(name, images)
        if inside := [value for value in every if value in SpecifierSet(values[0])]:
            return inside
        raise BadInput(
            f"No {name} is in the range {values[0]!r}. They go from {every[0]} to {every[-1]}.",
            "axes",
        )
    if name == PYTHON:
        known = pythons.known()
        oldest, newest = numbers(known[0])[1], numbers(known[-1])[1]
        for value in values:
            # The next one is allowed too, since it may be out before our estimate of its date.
            if not oldest <= numbers(value)[1] <= newest + 1:
                raise BadInput(
                    f"Python {value} is not available. Choose from {known[0]} to {known[-1]}.",
                    PYTHON,
                )
    return values
