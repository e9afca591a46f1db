"""Narrows a boundary through the candidates and nightlies between its two releases."""

from packaging.version import Version

from bisectrix.model.cell import Cell
from bisectrix.model.finding import Window
from bisectrix.model.step import Lookup
from bisectrix.search.edge import KNOWN_GOOD, find_edge
from bisectrix.search.inquiry import Inquiry
from bisectrix.search.posterior import Elsewhere


def narrow_by_nightlies(inquiry: Inquiry, good: Cell, bad: Cell, rates: Elsewhere) -> Window | None:
    space = inquiry.space
    if space.prereleases is None:
        inquiry.look_up(Lookup(space.over, prereleases=True))
    low, high = (Version(inquiry.value(cell)) for cell in (good, bad))
    between = [
        bad.with_axes({space.over: value})
        for value in space.prereleases or ()
        if low < (version := Version(value)) < high and version.is_prerelease
    ]
    if between:
        edge = find_edge(
            inquiry,
            (good, *between, bad),
            "Bisecting the nightlies",
            prior_of_no_good=KNOWN_GOOD,
            elsewhere=rates,
        )
        if edge.settled and edge.good and (edge.good, edge.bad) != (good, bad):
            return Window(last_good=inquiry.value(edge.good), first_bad=inquiry.value(edge.bad))
    if not inquiry.cut_short:
        inquiry.notes.append(f"The index has no usable pre-release between {low} and {high}.")
    return None
