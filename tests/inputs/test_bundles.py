import hashlib
import tarfile
import zipfile

import pytest

from bisectrix.inputs.beside import Keeper
from bisectrix.inputs.script.read import read_script
from bisectrix.jobs.setup.copies import without_copies
from bisectrix.model.errors import BadInput
from bisectrix.propose.attached import report_request
from tests.support.notebooks import notebook, tarred, zipped
from tests.support.widget import REPORT, SCRIPT

CLEAN = {
    "bug.py": "import widget\nfrom helper import load\n\nwidget.total(load())\n",
    "helper.py": "def load():\n    return 'é'\n",
    "data/données (1).bin": b"\0\1",
    "requirements.txt": "# mine\n-i https://a.test\nwidget==1.1\ncog>=2  # too\n./local\n",
}
LITTER = {"__MACOSX/bug/._bug.py": b"\0", "bug/.DS_Store": b"\0", "bug/.venv/lib/a.py": ""}


def under(folder, separator="/"):
    return {f"{folder}/{name}".replace("/", separator): data for name, data in CLEAN.items()}


def special(kind):
    entry = tarfile.TarInfo("data")
    entry.type, entry.linkname = kind, "bug.py"
    return entry


def zip_link():
    entry = zipfile.ZipInfo("data")
    entry.external_attr = 0o120777 << 16
    return entry


PACKED = {
    "flat.zip": zipped(CLEAN),
    "macOS.ZIP": zipped({k.replace("é", "e\u0301"): v for k, v in under("bug").items()} | LITTER),
    "PowerShell.zip": zipped(under("a/bug", "\\")),
    "dot.tar.gz": tarred(under(".")),
    "again.tar (1).gz": tarred(under("bug")),
    "renamed.zip": tarred(CLEAN),
    "notepad.zip": zipped(
        {
            k: v.replace("\n", "\r\n").encode("utf-16") if k.endswith("py") else v
            for k, v in CLEAN.items()
        }
    ),
}


@pytest.mark.parametrize("name", PACKED)
def test_an_archive_gives_what_its_folder_does(as_script, saved, tmp_path, name):
    saved(under("bug") | LITTER)
    request = as_script(tmp_path / "bug")
    assert request.script == CLEAN["bug.py"] and request.with_ == ["widget", "cog>=2"]
    assert request.attachments == {"data/données (1).bin": hashlib.sha256(b"\0\1").hexdigest()}
    assert read_script(request)[1].imports == ("widget",)
    assert as_script(name, PACKED[name]) == request


@pytest.mark.parametrize(
    ("files", "script", "beside"),
    [
        ({"a.py": "1", "Repro.py": "2", "repro.sh": "3"}, "2", {"a.py", "repro.sh"}),
        ({"repro.py": "1", "repro.sh": "MODE=a python repro.py"}, "MODE=a", {"repro.py"}),
        ({"a.py": "1", "run.sh": "python3 -O ./a.py"}, "python3 -O", {"a.py"}),
        ({"a.py": "1", "run.sh": "python a.py", "setup.py": "3"}, "1", {"run.sh", "setup.py"}),
        (
            {"a.py": "import b as c", "b.py": "from .d import (\ne)", "e.py": ""},
            "import",
            {"b.py", "e.py"},
        ),
        ({"a.ipynb": notebook("import b"), "b.py": ""}, "import b", {"b.py"}),
        (
            {"t/test_a.py": "1", "t/conftest.py": "", "x.txt": ""},
            "1",
            {"conftest.py", "t/conftest.py", "x.txt"},
        ),
    ],
)
def test_the_script_is_found(as_script, files, script, beside):
    request = as_script("a.zip", zipped(files))
    assert request.script.startswith(script) and request.files.keys() == beside


REFUSED = {
    "up": (zipped({"../a.py": "1"}), "leads out of its folder"),
    "up on Windows": (zipped({"a\\..\\..\\b.py": "1"}), "leads out of its folder"),
    "absolute": (tarred({"/a.py": "1"}), "leads out of its folder"),
    "symbolic link": (tarred({special(tarfile.SYMTYPE): ""}), "is a link"),
    "hard link": (tarred({special(tarfile.LNKTYPE): ""}), "is a link"),
    "pipe": (tarred({special(tarfile.FIFOTYPE): ""}), "is a link or a device"),
    "link in a zip": (zipped({zip_link(): "a.py"}), "is a link"),
    "too large": (zipped({"a": bytes(2 << 20), "b": bytes(2 << 20)}), "unpacks to over 3.0 MB"),
    "too large a tar": (tarred({"a": bytes(4 << 20)}), "unpacks to over 3.0 MB"),
    "too many": (zipped({f"{n}": "" for n in range(1001)}), "over 1000 files"),
    "twice": (zipped({"a.py": "1", "./a.py": "2"}), "twice"),
    "cut short": (zipped(CLEAN)[:-30], "damaged"),
    "a tar cut short": (tarred(CLEAN)[:150], "damaged"),
    "a web page": (b"<html>", "is no .zip"),
    "no script": (zipped({"a.csv": "1"}), "There is no .py"),
    "two scripts": (
        zipped({"a.py": "1", "b.py": "2"}),
        r"Which is the script in a.zip: a.py, b.py\?",
    ),
    "a line break in a name": (zipped({"a.py": "1", "b\nc": ""}), "not a plain relative path"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_archive_is_refused(as_script, case):
    with pytest.raises(BadInput, match=REFUSED[case][1]):
        as_script("a.zip", REFUSED[case][0])


def test_a_link_in_a_folder_is_not_followed(as_script, saved, tmp_path):
    private = saved({"bug/a.py": "1", "private": "a secret"})["private"]
    (tmp_path / "bug/data").symlink_to(private)
    with pytest.raises(BadInput, match=r"'data' in .* is a link"):
        as_script(tmp_path / "bug")


def test_of_a_frozen_environment_only_what_is_imported_is_installed(as_script):
    frozen = "".join(f"other{number}==1\n" for number in range(40)) + "cog==2\n"
    files = {"a.py": "import widget, cog", "requirements.txt": frozen.encode("utf-16")}
    request = as_script("a.zip", zipped(files), package="widget")
    assert request.with_ == ["cog==2"] and "other39==1" in request.pins


@pytest.mark.parametrize("others", [0, 40])
def test_an_attached_list_of_requirements_gives_the_release_and_the_pins(as_report, others):
    listed = "widget==1.1\ncog==2.0\n" + "".join(f"other{n}==1.0.0\n" for n in range(others))
    request = as_report(f"```python\n{SCRIPT}```", {"Requirements.txt": listed})
    assert (request.bad, request.pins[0], request.with_) == ("1.1", "cog==2.0", ["cog"][others:])


def test_a_shell_script_in_an_archive_installs_nothing_itself(as_script):
    start = "python -m venv v && . v/bin/activate\npip install -q cog==2 \\\n widget; python a.py\n"
    request = as_script("a.zip", zipped({"a.py": "import widget", "run.sh": start}))
    assert request.script == "true&& true\ntrue; python a.py\n"
    assert request.with_ == ["cog==2", "widget"]


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_virtual_environment_is_left_out_whatever_its_name(as_script, pack):
    packed = {f"bug/py311/lib/{n}.py": bytes(4000) for n in range(1001)}
    packed |= {"bug/py311/pyvenv.cfg": "", "bug/a.py": "1"}
    assert as_script("a.zip", pack(packed)).file_names == []


def test_a_python_file_that_is_input_keeps_its_line_ends(as_script, as_report):
    files = {"repro.sh": "black --check input.py", "input.py": "x = 1\r\n"}
    assert as_script("a.zip", zipped(files)).files == {"input.py": "x = 1\r\n"}
    request = as_report("black 24.1.0 crashes: `black -q input.py`", {"input.py": "x = 1\r\n"})
    assert (request.script, request.files) == ("black -q input.py\n", {"input.py": "x = 1\r\n"})


@pytest.mark.parametrize(
    ("script", "folder", "package", "is_left_out"),
    [
        ("import widget, numpy", "widget", "widget", True),
        ("import widget", "widget", None, True),
        ("import yarl, numpy", "yarl", None, True),
        ("import widget, helpers", "helpers", None, False),
        ("import widget, config", "config", None, False),
    ],
)
def test_a_copy_of_the_package_is_left_out(as_script, script, folder, package, is_left_out):
    files = {"repro.py": script, f"{folder}/__init__.py": "", f"{folder}/lib.so": b"\0"}
    request, notes = without_copies(as_script("a.zip", zipped(files), package=package))
    assert (len(request.file_names), len(notes)) == ((0, 1) if is_left_out else (2, 0))


WITHOUT_CODE = (
    "It worked in widget 1.0 and fails in widget 1.1.\n\n```\nAssertionError: wrong total\n```"
)


@pytest.mark.parametrize(
    "files",
    [
        {"bug.py": SCRIPT},
        {"bug.py.txt": SCRIPT},
        {"bug.zip": zipped({"bug/bug.py": SCRIPT})},
        {"bug.ipynb": notebook(SCRIPT)},
    ],
    ids=lambda files: next(iter(files)),
)
def test_a_reports_script_may_be_attached(as_report, files):
    request = as_report(WITHOUT_CODE, files)
    assert (request.script, request.good, request.bad) == (SCRIPT, "1.0", "1.1")
    assert request.reported.readings[0].quote.actual == "AssertionError: wrong total"


def test_code_that_is_sent_inline_counts_as_attached():
    request = report_request({"files": {"bug.py": SCRIPT}}, WITHOUT_CODE, {}, Keeper(str, 0))
    assert (request.script, request.reported.why_not) == (SCRIPT, None)


def test_a_reports_own_script_wins_unless_the_attached_one_is_named_repro(as_report):
    other = SCRIPT.replace("[1, 2]", "[3]")
    assert as_report(REPORT, {"other.py": other}).script == SCRIPT
    assert as_report(REPORT, {"repro.py": other}).script == other


def test_a_report_with_two_scripts_attached_asks_which(as_report):
    request = as_report(WITHOUT_CODE, {"a.py": SCRIPT, "b.py": SCRIPT})
    assert "Which is the script" in request.reported.why_not


@pytest.mark.parametrize("path", ["data (1).csv", "/home/me/data (1).csv", r"C:\\me\\data (1).csv"])
def test_a_report_reads_its_attached_data(as_report, path):
    report = REPORT.replace("[1, 2]", f'open("{path}")')
    request = as_report(report, {"data (1).csv": "1\n"})
    assert not request.reported.why_not and request.files == {"data (1).csv": "1\n"}
    assert 'open("data (1).csv")' in request.script


def test_an_archive_that_the_script_opens_stays_packed(as_report):
    report = REPORT.replace("[1, 2]", 'open("data.zip")')
    assert as_report(report, {"data.zip": zipped({"a": "1"})}).attachments.keys() == {"data.zip"}
