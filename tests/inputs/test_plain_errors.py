"""A value of the wrong type or size is refused in our own words, not pydantic's."""

import pytest

from bisectrix.inputs.options import parse_request
from bisectrix.model.errors import BadInput


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("timeout", "soon", "Give a number, not 'soon'."),
        ("timeout", "0", "Give more than 0, not '0'."),
        ("repeats", "1.5", "Give a whole number, not '1.5'."),
        ("max_runs", 10**7, "Give 1000000 or less, not 10000000."),
        ("mode", "all", "Give 'bisect' or 'grid', not 'all'."),
        ("with", ["cog"] * 101, "Give at most 100 entries."),
    ],
)
def test_the_error_says_what_to_give(name, value, said):
    with pytest.raises(BadInput) as raised:
        parse_request({"script": "pass", name: value})
    assert (raised.value.field, str(raised.value)) == (name, f"{name}: {said}")
