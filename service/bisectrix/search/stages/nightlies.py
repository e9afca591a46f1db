"""Narrows a boundary through the candidates and nightlies between its two releases."""

from packaging.version import Version

from bisectrix.model.cell import Cell
from bisectrix.model.facts import Facts
from bisectrix.model.finding import Window
from bisectrix.model.notes import ForOperator
from bisectrix.search.bisect.boundary import KNOWN_GOOD, find_boundary
from bisectrix.search.bisect.posterior import KnownRuns
from bisectrix.search.bisect.state import GaveUp, SearchState


def narrow_by_nightlies(
    state: SearchState, good: Cell, bad: Cell, known_runs: KnownRuns
) -> tuple[Window | None, str | None]:
    """The boundary, or a note on why there is none."""
    space = state.space
    try:
        known = state.fact(Facts.prereleases, space.over)
    except GaveUp as reason:
        return None, ForOperator(f"The nightlies could not be listed. {reason}")
    low, high = (Version(state.value(cell)) for cell in (good, bad))
    between = [
        bad.with_axes({space.over: value})
        for value in known
        if low < (version := Version(value)) < high and version.is_prerelease
    ]
    if between:
        boundary = find_boundary(
            state,
            (good, *between, bad),
            "Bisecting the nightlies",
            prior_of_no_good=KNOWN_GOOD,
            known=known_runs,
        )
        if boundary.settled and boundary.good and (boundary.good, boundary.bad) != (good, bad):
            return Window(
                last_good=state.value(boundary.good), first_bad=state.value(boundary.bad)
            ), None
    note = (
        f"The index has no usable pre-release between {state.value(good)} and {state.value(bad)}."
    )
    oldest = min((one for one in map(Version, known) if one.is_devrelease), default=low)
    if oldest > high:  # the PyTorch index lists only the last 60
        note += f" Its nightlies go back only to {oldest}."
    return None, None if state.ran_out_of_budget else note
