"""Narrows a boundary through the candidates and nightlies between its two releases."""

from packaging.version import Version

from bisectrix.model.facts import Facts
from bisectrix.model.finding import Window
from bisectrix.model.notes import ForOperator
from bisectrix.search.bisect.boundary import KNOWN_GOOD, find_boundary
from bisectrix.search.bisect.state import GaveUp, SearchState
from bisectrix.search.stages.claims import Addition, Claims


def narrow_by_nightlies(state: SearchState, claims: Claims) -> Addition:
    """The boundary, or a note on why there is none."""
    space, good, bad = state.space, claims.good, claims.bad
    if not (
        space.nightlies and space.over == space.package and good and claims.bug_range.main.start
    ):
        return Addition()
    try:
        known = {one: Version(one) for one in state.fact(Facts.prereleases, space.over)}
    except GaveUp as reason:
        return Addition(notes=[ForOperator(f"The nightlies could not be listed. {reason}")])
    low, high = state.value(good), state.value(bad)
    between = [
        bad.with_axes({space.over: value})
        for value, version in known.items()
        if Version(low) < version < Version(high) and version.is_prerelease
    ]
    if between:
        doing, runs = "Bisecting the nightlies", claims.bug_range.known_runs
        found = find_boundary(
            state, (good, *between, bad), doing, prior_of_no_good=KNOWN_GOOD, known=runs
        )
        if found.settled and found.good and (found.good, found.bad) != (good, bad):
            window = Window(last_good=state.value(found.good), first_bad=state.value(found.bad))
            return Addition(fields={"nightly": window})
    note = f"The index has no usable pre-release between {low} and {high}."
    oldest = min((one for one in known.values() if one.is_devrelease), default=None)
    if oldest and oldest > Version(high):  # the PyTorch index lists only the last 60
        note += f" Its nightlies go back only to {oldest}."
    return Addition(notes=[] if state.ran_out_of_budget else [note])
