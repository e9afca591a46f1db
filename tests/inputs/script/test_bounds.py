"""No script takes the reading process much memory, and a large one is still accepted."""

import json
import subprocess
import sys

import pytest

from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.read import read_script
from bisectrix.model.errors import BadInput

MEASURE = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.read import read_script
from bisectrix.model.errors import BadInput
def peak():
    return int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) >> 10
before = peak()
try:
    answer = read_script(parse_request(json.load(sys.stdin)))[1].imports
except BadInput as error:
    answer = str(error)
print(json.dumps([answer, peak() - before]))
"""
FINALLY = "".join(f"{' ' * n}try: a\n{' ' * n}finally:\n" for n in range(19)) + " " * 19 + "a\n"
NAMES = ",".join(f"a{n}" for n in range(9000))
COSTLY = {
    "many statements": ({"script": "a\n" * 500_000 + "import lib"}, ["lib"]),
    "in a file": ({"script": "import own", "files": {"own.py": "a\n" * 500_000}}, []),
    "nested finally": ({"script": "import lib\n" + FINALLY}, ["lib"]),
    "a long name": ({"script": f"from {'a' * 900_000} import {NAMES}"}, "too much time or"),
    "a deep key": ({"script": f"# /// script\n# a{'.a' * 7000} = 1\n# ///\na"}, "too many dots"),
}


@pytest.mark.parametrize(("options", "expected"), COSTLY.values(), ids=COSTLY)
def test_a_costly_script_is_read_or_refused_in_little_memory(options, expected):
    said = subprocess.check_output(
        [sys.executable, "-c", MEASURE], input=json.dumps(options).encode()
    )
    answer, megabytes = json.loads(said)
    assert answer == expected if isinstance(expected, list) else expected in answer
    assert megabytes < 50


def test_a_script_with_much_data_keeps_its_imports_and_its_header():
    script = (
        '# /// script\n# dependencies = ["extra"]\n# ///\n'
        '"""\nimport prose\n"""\nimport os, lib as l\n'
        f"data = [{'1.5, ' * 100_000}]\nfrom late.part import (\n    one,\n)\n"
        "try:\n    import maybe\nexcept ImportError:\n    pass\n"
    )
    request, traits = read_script(parse_request({"script": script}))
    assert (request.script, request.with_) == (script, ["extra"])
    assert (traits.imports, traits.optional_imports) == (("lib", "late.part", "maybe"), ("maybe",))


def test_a_mistake_in_a_long_script_is_named_as_in_a_short_one():
    with pytest.raises(BadInput, match="line 3001") as caught:
        read_script(parse_request({"script": "value = 1\n" * 3000 + "def f(:"}))
    assert caught.value.field == "script"
