import pytest

from bisectrix.model.cell import Overlay, OverlayKind, Patch
from bisectrix.model.job import JobCell
from bisectrix.report.words import cell_label


@pytest.mark.parametrize(
    ("kind", "parts", "label"),
    [
        ("swap", ("a.py:f", "a.py:g", "b.py"), "with 2 functions and 1 file taken from 1.0"),
        ("swap", ("a.py:new<former",), "with a.py:new taken from 1.0"),
        ("revert", ("a.py", "b.py"), "with commit abc reverted in 2 files"),
        ("trace", (), "recording which functions are called"),
    ],
)
def test_an_experiment_is_labelled_by_what_it_changes(kind, parts, label):
    patch = Patch(overlay=Overlay(OverlayKind(kind), "demo", "1.0", parts, "abc"))
    cell = JobCell(number=1, axes={"demo": "1.1"}, verdict="pass", patch=patch)
    assert cell_label(cell) == f"demo 1.1, {label}"
