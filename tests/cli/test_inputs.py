"""Test files and scripts that run nothing, from the command line."""

from bisectrix.cli.inputs import request_of_script
from bisectrix.inputs.beside import Keeper
from tests.support.cli import boundary, publish
from tests.support.notebooks import notebook, zipped


def test_a_script_that_only_defines_is_not_called_unreproduced(cli, index):
    publish(index, "pf")
    script = cli.script("import sample\n\ndef show():\n    sample.check()\n")
    finding = cli.json("bisect", script, "--python", "3.11", "--max-runs", "4", code=1)["finding"]
    assert finding["kind"] == "inconclusive" and "only defines" in finding["summary"]


def test_the_command_to_repeat_names_only_the_files_that_were_given(cli, index, tmp_path):
    publish(index, "p")
    (tmp_path / "data.txt").write_text("1")
    (tmp_path / "a.ipynb").write_text(notebook("%%writefile m.py\npass", "import m, sample"))
    arguments = [tmp_path / "a.ipynb", "--file", tmp_path / "data.txt", "--axis", "python=3.11"]
    repeat = cli.run("grid", *arguments).stdout.partition("bisectrix grid ")[2]
    assert repeat.count("--file") == 1 and f"--file {tmp_path / 'data.txt'}" in repeat


def test_a_file_of_tests_brings_its_conftest(tmp_path):
    for name in ("conftest.py", "test_a.py", "a.py"):
        (tmp_path / name).write_text("pass\n")
    for name, files in {"test_a.py": {"conftest.py"}, "a.py": set()}.items():
        assert request_of_script(str(tmp_path / name), [], {}, Keeper(str, 0)).files.keys() == files


def test_the_answer_says_that_a_script_was_read_as_windows_1252(cli, index, tmp_path):
    publish(index, "p")
    (tmp_path / "a.py").write_bytes("import sample\nprint('\u0434\u0430')\n".encode("cp1251"))
    notes = cli.json("grid", tmp_path / "a.py", "--axis", "python=3.11")["notes"]
    assert any("a.py is not UTF-8, so it was read as Windows-1252" in note for note in notes)


def test_json_keeps_its_letters_in_an_ascii_locale(cli, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    report = cli.script("```python\nimport sample\nsample.check('Zoë')\n```", "report.md")
    assert "Zoë" in cli.json("extract", report)["script"]


def test_an_archive_loses_nothing_on_the_way_in(cli, index):
    """The bug needs the shell script's variable and the frozen release of cog."""
    for release, check in {"1.0": "pass", "1.1": "assert not (strict and cog.OLD)"}.items():
        index.add("sample", release, f"import cog\ndef check(strict): {check}", requires=["cog"])
    index.add("cog", "1.0", "OLD = True")
    index.add("cog", "2.0", "OLD = False")
    files = {
        "repro.sh": "pip install -r requirements.txt\nSTRICT=1 python repro.py\n",
        "repro.py": "import os, sample\nsample.check(os.environ.get('STRICT'))\n",
        "sample/__init__.py": "def check(strict): pass",
        "requirements.txt": "cog==1.0\n" + "".join(f"other{n}==1\n" for n in range(30)),
    }
    archive = cli.script(zipped(files), "bug.zip")
    job = cli.json("bisect", archive, "--python", "3.11", "--stop-at", "first-bad")
    assert boundary(job) == ("regression", "1.0", "1.1", None)
    assert any("Left out the copy of sample" in note for note in job["notes"])
