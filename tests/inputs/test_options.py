"""Options by name, and as a `/bisect` comment gives them."""

import pytest

from bisectrix.inputs.bot_command import parse_command
from bisectrix.inputs.options import parse_request
from bisectrix.model.errors import BadInput


@pytest.mark.parametrize(
    ("options", "field", "message"),
    [
        ({"pakage": "torch"}, "pakage", "Did you mean package?"),
        ({"sandbox": "none"}, "sandbox", "operator's setting"),
        ({"script": None}, "script", "script is missing"),
        ({"python": 3.1}, "python", "Put the version in quotes"),
        ({"with": ["a @ file:///x"]}, "with", "URL or a path"),
        ({"gpus": "many"}, "gpus", "not 'many'"),
        ({"expect": "("}, "expect", "not a regular expression"),
    ],
)
def test_a_bad_option_is_named(options, field, message):
    with pytest.raises(BadInput) as refusal:
        parse_request({"script": "pass", **options})
    assert refusal.value.field == field
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("comment", "options"),
    [
        ("/bisect", {}),
        (
            "Let us see.\r\n/BISECT --good 1.0 --bad=v2.0+cpu\r\nThanks",
            {"good": "1.0", "bad": "2.0"},
        ),
        ("/bisect \u2014range \u201c>=2.1,<2.4\u201d", {"range": ">=2.1,<2.4"}),
        (r"/bisect --expect `\d+ NaN`", {"expect": r"\d+ NaN"}),
        (
            "/bisect --with a \\\n --with 'b<2' --env K=a=b",
            {"with": ["a", "b<2"], "env": {"K": "a=b"}},
        ),
        ("/bisect --axis gcc=7,9 --axis gcc=11", {"axes": {"gcc": ["7", "9", "11"]}}),
        ("/bisect --nightlies --stop-at first-bad", {"nightlies": True, "stop_at": "first-bad"}),
        ("> /bisect", None),
        ("```\n/bisect\n```", None),
        ("<!--\n/bisect\n-->", None),
        ("Try /bisect here", None),
        ("/bisection", None),
    ],
)
def test_command(comment, options):
    assert parse_command(comment) == options


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("/bisect --index x", "operator's setting"),
        ("/bisect --rnage 1", "Did you mean --range"),
        ("/bisect --good --bad 2", "--good needs a value"),
        ("/bisect --env K", "NAME=VALUE"),
        ("/bisect --expect 'x", "never closed"),
        ("/bisect --env NVIDIA_VISIBLE_DEVICES=all", "operator's to set"),
        pytest.param("/bisect " + "a" * 20_000, "Shorten it", id="long"),
    ],
)
def test_bad_command(comment, message):
    with pytest.raises(BadInput, match=message):
        parse_command(comment)
