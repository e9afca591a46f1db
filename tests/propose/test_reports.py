"""Whole reports, and the extraction that each must give."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from bisectrix.inputs.script.read import read_script
from bisectrix.propose import extract, to_request

FOLDER = Path(__file__).parent / "samples"
SAMPLES = {path.stem: path for path in sorted(FOLDER.glob("*.md"))}
FORMS = tomllib.loads((FOLDER / "forms.toml").read_text())
DEFAULTS = {
    "runnable": True,
    "language": "python",
    "gpus": 0,
    "env": {},
    **dict.fromkeys(["package", "good", "bad", "python", "cuda", "command"]),
}
OTHER_KEYS = ["report", "has", "lacks", "error", "why_not", "alternatives", "files", "requirements"]
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "no final newline": str.rstrip,
    "empty lines around": lambda text: f"\n\n{text}\n\n",
}


def check(report, expected, has, lacks):
    found = extract(report)
    fields = found.model_dump(mode="json")
    wanted = {name: expected.get(name, default) for name, default in DEFAULTS.items()}
    assert {name: fields[name] for name in wanted} == wanted | {
        "language": wanted["language"] or None
    }
    assert bool(found.script) == bool(has)
    assert [part for part in has if part not in (found.script or "")] == []
    assert [part for part in lacks if part in (found.script or "")] == []
    assert expected["error"] in (found.error or "") if expected.get("error") else not found.error
    assert bool(found.why_not) != found.runnable
    assert bool(found.alternatives) == expected.get("alternatives", False)
    request, _ = read_script(to_request(found))
    assert request.reported.why_not == found.why_not
    return found


@pytest.mark.parametrize("name", SAMPLES)
def test_sample(name):
    expected = json.loads(SAMPLES[name].with_suffix(".json").read_text())
    report = SAMPLES[name].read_bytes().decode()
    check(report, expected, expected["script_has"], expected["script_lacks"])


@pytest.mark.parametrize("name", FORMS)
def test_form(name):
    form = FORMS[name]
    assert form.keys() <= {*DEFAULTS, *OTHER_KEYS}, "a misspelt key would check nothing"
    found = check(form["report"], form, form.get("has", []), form.get("lacks", []))
    assert form["why_not"] in found.why_not if "why_not" in form else found.why_not is None
    assert sorted(found.files) == form.get("files", [])
    assert found.requirements == form.get("requirements", [])


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_how_a_report_was_saved_changes_nothing(saved_as):
    assert SAMPLES
    for path in SAMPLES.values():
        text = path.read_text()
        assert extract(SAVED_AS[saved_as](text)) == extract(text), path.name


def as_copied_from_a_page(report):
    text = re.sub(r"(?s)<!--.*?-->|</?(details|summary)>", "", report)
    return re.sub(r"(?m)^ *```.*\n|^##+ |`|\*\*", "", text)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_reads_the_same_without_its_markdown(name):
    report = SAMPLES[name].read_text()
    fields = {*DEFAULTS, "script"}
    copied = extract(as_copied_from_a_page(report))
    assert copied.model_dump(include=fields) == extract(report).model_dump(include=fields)


@pytest.mark.parametrize(
    ("code", "runnable"),
    [
        ("import furl\nprint(furl.parse('https://example.org/x'), furl.parse('/a/../b'))", True),
        ("import tarfile, furl\ntarfile.open('a.tar.gz', 'w:gz').close()", True),
        ("import jinja2\njinja2.DictLoader({'a.txt': 'x'}).load(None, 'a.txt')", True),
        ("from mylib import Table\nTable().sort()", True),
        ("import torch\nfrom mylib import Table\nTable(torch.ones(1)).sort()", True),
        ("import torch\nfrom tables import Table  # in tables.py\nTable(torch.ones(1))", False),
        ("import xml.etree.ElementTree as ET\nET.parse('mine.xml')", False),
    ],
)
def test_only_what_is_really_missing_stops_a_report(code, runnable):
    name = "torch" if "torch" in code else "It"
    report = f"{name} 1.4.2 fails, and 1.4.1 works.\n\n```python\n{code}\n```\n"
    assert extract(report).runnable == runnable


@pytest.mark.parametrize(
    ("module", "package"),
    [
        ("fitz", "pymupdf"),
        ("dotenv", "python-dotenv"),
        ("docx", "python-docx"),
        ("serial", "pyserial"),
    ],
)
@pytest.mark.parametrize("named", ["It", "module", "package"])
def test_an_import_names_its_distribution(module, package, named):
    name = {"module": module, "package": package}.get(named, named)
    found = extract(f"{name} 1.4.2 fails, 1.4.1 works.\n```\nimport {module}\n{module}.f()\n```\n")
    assert (found.package, found.good, found.bad) == (package, "1.4.1", "1.4.2")


@pytest.mark.parametrize("prose", ["Then it stops", "Stack trace", "Mein System:"])
def test_prose_that_copying_joined_to_the_code_is_split_off(prose):
    found = extract(f"I ran this:import a\na.f('(x)Y'){prose}\n")
    assert found.script == "import a\na.f('(x)Y')\n"


def test_a_title_about_versions_hides_nothing_below_it():
    found = extract("# Versions are sorted wrongly\n\nIt gives `1.10` first.\n\n```\n1.10 1.9\n```")
    assert [one.text for one in found.passages[1:]] == ["It gives `1.10` first.", "1.10 1.9"]
