"""Bugs that are no exception, and code that is not where it seems to be."""

import shutil
import subprocess

import pytest

from tests.support.history import History, core

pytestmark = pytest.mark.bubblewrap

CALL = "from gadget.core import total\ntotal([1, 2])\n"
SYMPTOMS = {
    "a hang": ("__import__('time').sleep(60)", CALL, {"timeout": 1}),
    "a crash": ("__import__('ctypes').string_at(0)", CALL, {}),
    "an output": ("1", "from gadget.core import total\nprint(total([1, 2]))\n", {}),
    "more memory": ("len(b'x' * (200 << 20))", CALL, {"more_memory_than": 3}),
}


@pytest.mark.parametrize("name", SYMPTOMS)
def test_the_function_and_the_commit(history, bisect, name):
    expression, script, options = SYMPTOMS[name]
    history.release("1.0")
    history.commit("Rework add", core=core(add="sum(list(numbers))"))
    guilty = history.commit("Rework offset", core=core(add="sum(list(numbers))", offset=expression))
    history.release("1.1")
    change = bisect(script, **options).finding.change
    assert (change.functions, change.commit.sha) == (["gadget/core.py:offset"], guilty)


def test_a_data_file(history, bisect):
    read = "int(open(__file__.replace('core.py', 'offset.txt')).read())"
    history.commit("Read it", {"gadget/offset.txt": "0"}, core=core(offset=read))
    history.release("1.0", {"gadget/offset.txt": "0"})
    guilty = history.commit("Another offset", {"gadget/offset.txt": "1"})
    history.noise(2)
    history.release("1.1", {"gadget/offset.txt": "1"})
    change = bisect().finding.change
    assert (change.functions, change.commit.sha) == (["gadget/offset.txt"], guilty)


def test_a_bug_in_the_version_alone_names_nothing(history, bisect):
    history.release("1.0")
    history.commit("Rework add", core=core(add="sum(list(numbers))"))
    history.release("1.1")
    script = "import gadget, importlib.metadata as m\nassert m.version('gadget') == '1.0'\n"
    finding = bisect(script).finding
    assert (finding.first_bad, finding.change) == ("1.1", None)


@pytest.mark.skipif(not shutil.which("gcc"), reason="no gcc")
def test_a_crash_in_c_has_suspects_from_its_native_stack(history, bisect, tmp_path):
    def source(body, other):
        return (
            f"static int read_item(int *at) {{\n  return {body};\n}}\n\n\n"
            f"int unrelated(void) {{\n  return {other};\n}}\n\n\n"
            "int entry(void) {\n  return read_item(0);\n}\n"
        )

    def release(version):
        library = tmp_path / "fast.so"
        subprocess.check_call(["gcc", "-shared", "-fPIC", history.folder / "fast.c", "-o", library])
        history.release(version, {"gadget/_fast.so": library.read_bytes()})

    loader = "import ctypes\nlibrary = ctypes.CDLL(__file__.replace('core.py', '_fast.so'))"
    files = {"fast.c": source("0", 0)}
    history.commit("In C", files, core=core(offset="library.entry()", top=loader))
    release("1.0")
    commits = [
        history.commit("Tweak", {"fast.c": source("*at" if n > 2 else "0", n if n != 3 else 2)})
        for n in range(1, 8)
    ]
    release("1.1")
    change = bisect(settings={"commit_build_seconds": 0}).finding.change
    assert (change.functions, change.commit) == (["gadget/_fast.so"], None)
    assert [commit.sha for commit in change.suspects] == [commits[2]]
    assert change.native_frame == "read_item"


def test_nightlies_give_the_commits_of_main(tmp_path, bisect):
    history = History(tmp_path / "repository", tmp_path / "wheels")

    def nightly(version):
        main = history.git("rev-parse", "HEAD")
        subject = f"2024-01-01 nightly release ({main})"
        copy = history.git("commit-tree", "-m", subject, "HEAD^{tree}")
        history.wheel(
            history.index_folder, version, {"gadget/version.py": f"git_version = {copy!r}"}
        )
        return main

    history.release("1.0")
    history.noise(2)
    after = nightly("1.1.dev1")
    history.commit("Speed up add", core=core(add="sum(numbers) + 1"))
    history.noise(1)
    up_to = nightly("1.1.dev2")
    history.noise(2)
    history.release("1.1")
    span = bisect(nightlies=True).finding.change.commit_range
    assert (span.after, span.up_to) == (after, up_to)
