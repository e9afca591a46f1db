import pytest

from bisectrix.search.bisect.posterior import KnownRuns, Posterior, Tally


@pytest.mark.parametrize(("earlier", "later"), [(13, 22), (15, 23), (30, 43)])
def test_a_rate_that_differs_only_by_chance_is_no_boundary(earlier, later):
    """Both releases have the bug, so it starts with the first or before it."""
    tallies = [Tally(), Tally(), Tally(earlier, 100 - earlier), Tally(later, 100 - later)]
    posterior = Posterior(tallies, [0.25] * 4, KnownRuns())
    assert posterior.chances[3] < 0.05
