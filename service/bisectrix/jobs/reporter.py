"""The cell nearest to the reporter's, and how ours differs from theirs."""

import re
from collections.abc import Mapping

from bisectrix.jobs.setup import Setup
from bisectrix.model.cell import CUDA, GCC, GPU, OS, PYTHON, Cell
from bisectrix.model.evidence import Evidence
from bisectrix_runner.contract import SandboxKind

_MOST_DIFFERENCES = 12
_FACTS = (OS, PYTHON, GCC, GPU, "driver")


def line_of(setup: Setup) -> tuple[Cell, ...]:
    """The survey's line, on the reporter's Python wherever a release has wheels for it."""
    request, survey = setup.request, setup.survey
    python = ".".join(_theirs(setup).get(PYTHON, "").split(".")[:2])
    if request.python or PYTHON in request.axes or survey.over in (None, PYTHON):
        return survey.cells
    return tuple(
        cell.with_axes({PYTHON: python})
        if python in survey.pythons.get(cell.axes[survey.over or ""], ())
        else cell
        for cell in survey.cells
    )


def reporters_cell(setup: Setup) -> Cell:
    line, survey = line_of(setup), setup.survey
    named = (cell for cell in line if survey.bad and cell.axes[survey.over or ""] == survey.bad)
    return next(named, line[-1])


def nearer_options(setup: Setup) -> dict[str, str]:
    """The reporter's values on the costly axes that could matter and that the request left open."""
    theirs, traits, request = _theirs(setup), setup.traits, setup.request
    options = {}
    if CUDA in theirs and (request.gpus or traits.compiles_cuda):
        options[CUDA] = theirs[CUDA]
    if GCC in theirs and traits.compiles:
        options[GCC] = theirs[GCC]
    system = re.search(r"ubuntu\D{0,3}(\d\d\.\d\d)|debian\D{0,12}(\d+)", theirs.get(OS, "").lower())
    if system and setup.platform.sandbox is SandboxKind.DOCKER and (options or traits.compiles):
        options[OS] = f"ubuntu{system[1]}" if system[1] else f"debian{system[2]}"
    return {
        axis: value
        for axis, value in options.items()
        if not getattr(request, axis) and axis not in request.axes
    }


def differences(setup: Setup, evidence: Evidence) -> list[str]:
    """For a bug that did not show: a note on what the reporter had and we did not."""
    ran = {cell: observed for cell, observed in evidence.items() if observed.runs}
    if not ran:
        return []
    cell = reporters_cell(setup)
    cell = cell if cell in ran else next(iter(ran))
    ours = {**ran[cell].versions, **cell.axes, **ran[cell].runs[0].facts}
    found = [
        f"{name} {value} (here: {ours.get(name, 'none')})"
        for name, value in _theirs(setup).items()
        if (name in ours or name in _FACTS) and not _agree(value, ours.get(name, ""))
        if name != GCC or name in ours
    ]
    listed = "; ".join(found[:_MOST_DIFFERENCES])
    return [f"The reporter's environment differs from ours: {listed}."] if found else []


def _theirs(setup: Setup) -> Mapping[str, str]:
    return setup.request.reported.environment if setup.request.reported else {}


def _agree(theirs: str, ours: str) -> bool:
    """As far as the less exact of the two goes: 3.10 agrees with 3.10.12."""
    words = [re.findall(r"[a-z]+|\d+", text.lower().partition("+")[0]) for text in (theirs, ours)]
    return all(words) and all(one == other for one, other in zip(*words, strict=False))
