"""A large grid's comment folds equal cells, and hides no failure and no overrule."""

from itertools import product

import pytest

from bisectrix.cli import result
from bisectrix.model.evidence import Overrule
from bisectrix.model.job import JobCell
from bisectrix.report.markdown import markdown
from tests.report.test_views import a_job


def a_grid(fails):
    job = a_job(releases=30)
    job.mode, job.finding, job.over = "grid", None, None
    mixes = product(job.releases, ("7", "8", "9"), ("debian12", "debian13"))
    job.cells = [
        JobCell(
            number=number,
            axes={"sample": release, "gcc": gcc, "os": system},
            verdict="fail" if fails(int(release[2:]), gcc, system) else "pass",
            runs=1,
        )
        for number, (release, gcc, system) in enumerate(mixes)
    ]
    return job


def small_table(job):
    lines = markdown(job).partition("<details>")[0].splitlines()
    return [line for line in lines if line.startswith("|") and "---" not in line]


GRIDS = {
    "one cell, in the last row": (
        lambda minor, gcc, system: (minor, gcc, system) == (28, "9", "debian13"),
        [
            "| sample | 1.0 to 1.27 (28 tried) | 1.28 | 1.29 |",
            "| gcc 7, os debian12; gcc 7, os debian13; gcc 8, os debian12; gcc 8, os debian13; "
            "gcc 9, os debian12 | ✓ pass | ✓ pass | ✓ pass |",
            "| gcc 9, os debian13 | ✓ pass | ✗ fail | ✓ pass |",
        ],
    ),
    "two compilers": (
        lambda minor, gcc, _: minor >= 27 and gcc != "7",
        [
            "| sample | 1.0 to 1.26 (27 tried) | 1.27, 1.28, 1.29 |",
            "| gcc 7, os debian12 or debian13 | ✓ pass | ✓ pass |",
            "| gcc 8 or 9, os debian12 or debian13 | ✓ pass | ✗ fail |",
        ],
    ),
}


@pytest.mark.parametrize(("fails", "expected"), GRIDS.values(), ids=GRIDS)
def test_equal_columns_and_rows_are_folded(fails, expected):
    assert small_table(a_grid(fails)) == expected


def test_failures_that_cannot_be_folded_are_all_shown():
    job = a_grid(lambda minor, gcc, system: minor == 4 * int(gcc) - int(system[-2:]) - 10)
    assert "".join(small_table(job)).count("✗") == 6
    assert markdown(job).partition("<details>")[2].count("✗") == 6


def test_an_overruled_cell_is_marked_and_not_folded_into_tested_ones(capsys):
    job = a_grid(lambda *_: False)
    job.cells[0].overrule = Overrule("pass", "tester")
    assert "| ✓ pass (overruled) | ✓ pass |" in small_table(job)[1]
    result.show(job)
    printed = capsys.readouterr().out
    assert "(overruled)" in printed and "180 pass (1 overruled)" in printed
