"""The short search of a sweep: whether the newest release has the bug, and if not, its fix."""

from bisectrix.search.bisect.spread import spread
from bisectrix.search.bisect.state import SearchState
from bisectrix.search.stages.bug_range import BugRange, find_bug_range

_RELEASES_TO_COMPARE = 3


def find_only_the_fix(state: SearchState) -> BugRange | None:
    """None if that does not settle it, as when the bug comes and goes."""
    line = state.space.line
    if state.lines.bad is None:
        # What the newest release does may be what the reporter wants. Older ones can show that.
        spread(state, line, _RELEASES_TO_COMPARE, "Comparing some releases")
    found = find_bug_range(state, line, with_start=False)
    end, failing = found.main.end, [cell for cell in found.line if state.tally(cell).failures]
    is_settled = end and end.settled and not (found.confounded or found.python_contrast)
    if not is_settled or failing != list(found.failing):
        return None
    state.ensure(failing[-1:], 2, "Checking that the failure comes again")
    return found
