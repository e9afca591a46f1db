"""Whatever the text, the answer is a result or BadInput."""

import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bisectrix.inputs.bot_command import parse_command
from bisectrix.inputs.files import decode
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.read import read_script
from bisectrix.model.errors import BadInput
from bisectrix.propose import extract, to_request

FORMS = tomllib.loads((Path(__file__).parents[1] / "propose/samples/forms.toml").read_text())
REPORTS = [form["report"] for form in FORMS.values()]
LINES = sorted({line for report in REPORTS for line in report.split("\n")})
ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=20)
SHUFFLED = st.lists(st.sampled_from(LINES) | st.just("```") | ANY_TEXT, max_size=30).map("\n".join)


@st.composite
def damaged(draw):
    report = draw(st.sampled_from(REPORTS))
    start, end = (draw(st.integers(0, len(report))) for _ in range(2))
    return report[:start] + draw(ANY_TEXT) + report[end:]


@settings(max_examples=200)
@given(SHUFFLED | damaged())
def test_any_report_gives_a_request_that_can_be_read(report):
    found = extract(report)
    request, _ = read_script(to_request(found))
    assert found.runnable == (request.reported.why_not is None)
    assert found.script is None or found.script.endswith("\n")


@given(SHUFFLED, st.binary(max_size=50))
def test_any_script_file_or_command_is_read_or_refused(text, data):
    with suppress(BadInput):
        assert "\r" not in decode(data, "a")
    with suppress(BadInput):
        request, traits = read_script(parse_request({"script": text}))
        assert read_script(request) == (request, traits)
    with suppress(BadInput):
        assert "title" in parse_command(f"/bisect --title {text}")


@pytest.mark.parametrize("report", ["a" * (2**20 + 1), "\u00e9" * (2**19 + 1)], ids=["a", "wide"])
def test_a_report_over_a_megabyte_is_refused(report):
    with pytest.raises(BadInput, match="over 1 MB"):
        extract(report)


def test_the_reproducer_is_found_beside_a_long_log():
    log = "step 1 of many, the loss is 0.25 and all goes well on each of the devices\n" * 3000
    found = extract(f"```\n{log}KeyError: 'a'\n```\n```python\nimport a\na.f()\n```")
    assert (found.script, found.error) == ("import a\na.f()\n", "KeyError: 'a'")


def test_code_too_long_to_read_is_said_to_be():
    found = extract("```python\nimport a\n" + "a.f(1, 2, 3)\n" * 5000 + "```")
    assert "submit it as a script" in found.why_not


@pytest.mark.parametrize("nesting", ["(", "-", "not ", "a.", "lambda: ", "1 + ", "[x for x in "])
def test_deep_nesting_is_no_crash(nesting):
    found = extract(f"```python\nimport a\nx = {nesting * 4000}a\n```")
    assert found.runnable or found.question or "too long" in found.why_not
