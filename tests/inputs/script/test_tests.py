"""Files of tests as scripts. They run under the real pytest and unittest."""

import subprocess
import sys

import pytest

from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.read import read_script
from bisectrix.judge.outcomes import signature_of
from bisectrix_runner.contract import Ending, Run

CASE = "import unittest\nclass T(unittest.TestCase):\n"
CONFTEST = "import pytest\n@pytest.fixture\ndef two():\n    return 2\n"
# The script, and how it ends: in an error of this name, or for lack of this.
FILES = {
    "fixtures and parameters": (
        "import pytest\n@pytest.mark.parametrize('n', [2, 0])\ndef test_a(n, two):\n    two / n\n",
        "ZeroDivisionError",
    ),
    "marked as known": (
        "import pytest\n@pytest.mark.xfail\ndef test_a():\n    1 / 0\n",
        "ZeroDivisionError",
    ),
    "a class": ("class TestA:\n    def test_a(self):\n        pass\n", None),
    "a dropped exit code": (
        "import pytest\ndef test_a():\n    {}['é']\nif __name__ == '__main__':\n"
        "    pytest.main([__file__,\n        '-k', 'not é'])  # run\n",
        "KeyError",
    ),
    "unittest": (
        CASE + "    def test_a(self):\n        self.assertEqual(1, 2)\n",
        "AssertionError",
    ),
    "all skipped": (
        "import pytest\n@pytest.mark.skip\ndef test_a():\n    pass\n",
        "a test that runs",
    ),
    "unittest skips": (
        CASE + "    def test_a(self):\n        self.skipTest('')\n",
        "a test that runs",
    ),
    "none collected": (CASE + "    def check(self):\n        pass\n", "a test that runs"),
    "no such fixture": ("def test_a(model):\n    pass\n", "the fixture model"),
}


def read(script, **options):
    return read_script(parse_request({"script": script, **options}))


@pytest.mark.parametrize(("script", "ending"), FILES.values(), ids=FILES)
def test_the_failing_test_is_the_bug(tmp_path, script, ending):
    files = {"conftest.py": CONFTEST} if "two" in script else {}
    request = read(script, files=files)[0]
    assert read_script(request)[0] == request
    for name, text in (files | {"repro.py": request.script}).items():
        (tmp_path / name).write_text(text)
    done = subprocess.run(
        [sys.executable, "repro.py"],
        cwd=tmp_path,
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    found = signature_of(Run(Ending.EXITED, done.returncode, None, done.stdout, done.stderr))
    assert (found and (found.setup.lack if found.setup else found.name)) == ending


@pytest.mark.parametrize(
    "script",
    [
        "def test_a():\n    pass\ntest_a()\n",
        "def test(model, loader):\n    pass\nfor epoch in range(2):\n    pass\n",
        CASE + "    def test_a(self):\n        pass\nunittest.main()\n",
    ],
)
def test_a_script_that_does_its_own_work_is_left_alone(script):
    request, traits = read(script)
    assert request.script == script and not traits.only_defines
