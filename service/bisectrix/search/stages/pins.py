"""Tries the reporter's versions of other packages, on which a bug may depend.

They are not the default, since they fit only the releases of their time.
"""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bisectrix.judge.choose.choice import Certainty
from bisectrix.knowledge.packages import has_cuda_label
from bisectrix.model.evidence import Evidence
from bisectrix.model.space import Space
from bisectrix.search.bisect.state import SearchState, adjusted_state

_DOING = "Trying the reporter's versions of other packages"


def with_pins(space: Space, evidence: Evidence, state: SearchState) -> SearchState | None:
    """None if the reporter's release has those versions anyway."""
    if not space.pins or not space.line or space.is_grid:
        return None
    state.ensure([state.reporters_cell], 1, "Trying the reported release")
    installed, differing = state.observed(state.reporters_cell).versions, []
    for pin in map(Requirement, space.pins):
        name = canonicalize_name(pin.name)
        # Each release of torchvision and its kin needs one release of torch, and its CUDA wheels.
        is_tied = has_cuda_label(space.package or "") and (
            has_cuda_label(name) or name.startswith(("nvidia-", "triton"))
        )
        if name in installed and name not in state.reporters_cell.axes and not is_tied:
            differing += [] if pin.specifier.contains(installed[name], True) else [str(pin)]
    requirements = tuple(sorted({*state.adjustments.requirements, *differing}))
    adjustments = state.adjustments.model_copy(update={"requirements": requirements})
    return adjusted_state(space, evidence, adjustments) if differing else None


def is_needed(pinned: SearchState, plain: SearchState) -> bool:
    """Whether only the pins show the bug on the reporter's release, or let another one pass."""
    if _shows_the_bug(plain) and _has_a_pass(plain):
        return False
    pinned.ensure([pinned.reporters_cell], 1, _DOING)
    if not _shows_the_bug(plain):
        return _shows_the_bug(pinned)
    return _has_a_pass(pinned)


def _shows_the_bug(state: SearchState) -> bool:
    return state.choice.certainty is Certainty.SURE and any(
        state.tally(cell).failures for cell in state.evidence
    )


def _has_a_pass(state: SearchState) -> bool:
    line = state.space.line
    for cell in (*(line[at] for at in state.lines.named), line[0], line[-1]):
        if not any(state.tally(one).passes for one in line):
            state.ensure([cell], 1, _DOING)
    return any(state.tally(cell).passes for cell in line)
