"""A swapped function behaves as the donor's, and nothing else in the host changes."""

import math
import subprocess
import sys
import threading
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bisectrix.changes.graft import Graft
from bisectrix.changes.source import MAX_SOURCE_BYTES, Module, changed_functions
from bisectrix.changes.wheels.compare import Comparison
from bisectrix.changes.wheels.swap import swapped
from bisectrix.changes.wheels.unpacked import UnpackedWheel
from bisectrix.model.facts import CommitNode
from bisectrix.search.stages.change.clues import Trace, native_names
from bisectrix.search.stages.change.graph import CommitGraph
from bisectrix.search.stages.change.smallest import smallest_set
from bisectrix_runner.contract import Ending, Run


def module(text):
    return Module.parse(text if isinstance(text, bytes) else text.encode())


def wheel(folder, **modules):
    (folder / "pkg").mkdir(parents=True)
    for name, text in {"__init__": "", **modules}.items():
        (folder / f"pkg/{name}.py").write_text(text)
    return UnpackedWheel(folder, "1")


def diff_of(old, new, parts, error):
    return Comparison(old.source, new.source, threading.Event()).diff(parts, error)


# The host, the donor, the functions to swap, and what must hold afterwards.
GRAFTS = {
    "a helper and a constant come along, hidden": (
        "def f(): return 0\ndef g(): return 0",
        "import math\nK = 2\ndef h(): return math.floor(K)\ndef f(): return h()\ndef g(): return 1",
        ["f"],
        "(f(), g()) == (2, 0) and not {'h', 'K', 'math'} & set(globals())",
    ),
    "the host's own helper stays": (
        "def h(): return 'host'\ndef f(): return 0",
        "def h(): return 'donor'\ndef f(): return h()",
        ["f"],
        "f() == 'host'",
    ),
    "a decorator is defined in time": (
        "class A:\n    def f(self): return 0\nx = A().f()",
        "def twice(f): return lambda self: 2 * f(self)\nclass A:\n @twice\n def f(self): return 1",
        ["A.f"],
        "x == 2",
    ),
    "an import that is gone spoils only its branch": (
        "def f(x): return 0",
        "from gone import Old\ndef f(x: Old) -> Old: return Old() if x else 1",
        ["f"],
        "f(0) == 1",
    ),
    "a parameter is no helper": (
        "def f(size): return 0",
        "size = 5\ndef f(size): return size",
        ["f"],
        "f(1) == 1",
    ),
    "lazy annotations stay lazy": (
        "def f(x): return 0",
        "from __future__ import annotations\ndef f(x: int[3]): return 1",
        ["f"],
        "f(0) == 1",
    ),
    "a property gains its setter": (
        "class A:\n    @property\n    def p(self): return 0",
        "class A:\n    @property\n    def p(self): return self.v\n"
        "    @p.setter\n    def p(self, v): self.v = v",
        ["A.p"],
        "setattr(a := A(), 'p', 3) or a.p == 3",
    ),
    "methods are added and removed, and private ones come along": (
        "class A:\n    def old(self): pass\ndef after(): return 1",
        "class A:\n    def new(self): return self._inner()\n    def _inner(self): return 4",
        ["A.new", "A.old"],
        "A().new() == 4 and not hasattr(A, 'old') and after() == 1",
    ),
    "each branch keeps its own": (
        "if False:\n    def f(): return 0\nelse:\n    def f(): return 1",
        "if False:\n    def f(): return 2\nelse:\n    def f(): return 3",
        ["f"],
        "f() == 3",
    ),
    "another encoding and line end": (
        "# coding: latin-1\r\nx = 'é'\r\ndef f(): return 0\r\n".encode("latin-1"),
        "\ufeffdef f(): return '→'\n",
        ["f"],
        "(x, f()) == ('é', '→')",
    ),
}


@pytest.mark.parametrize("name", GRAFTS)
def test_a_graft(name):
    host, donor, names, holds = GRAFTS[name]
    content, scope = Graft(module(host), module(donor), names).content(), {}
    exec(compile(content, "grafted.py", "exec", dont_inherit=True), scope)
    assert eval(holds, scope), content.decode()


def test_a_swap_brings_what_it_imports_from_other_files(tmp_path):
    host = wheel(tmp_path / "host", core="def f(): return 0\n", utils="def old(): return 0\n")
    donor = wheel(
        tmp_path / "donor",
        core="from .utils import new\nfrom pkg import extra\ndef f(): return new() + extra.X\n",
        utils="def old(): return 5\ndef new(): return old() + 1\n",
        extra="X = 10\n",
    )
    for path, content in swapped(host, donor, ["pkg/core.py:f"]).items():
        (host.folder / path).write_bytes(
            content if isinstance(content, bytes) else content.read_bytes()
        )
    code = "from pkg import core, utils; print(core.f(), hasattr(utils, 'new'))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=host.folder) == b"11 False\n"


def test_comments_docstrings_and_annotations_are_no_change():
    old = module("def f(x):\n  return (x)\ndef g(): return 1\nclass A:\n  def m(self): pass")
    new = module(
        'def f(x: int) -> int:\n  "Doc."\n  return x  # same\ndef g(): return 2\n'
        "class A:\n  def n(self): pass\nclass B:\n  def m(self): pass"
    )
    assert changed_functions(old, new) == ["A.m", "A.n", "B", "g"]


@pytest.mark.parametrize(
    "content",
    [b"def (", b"\0", b"# coding: nonsense\n", b"\xff", b"x = " + b"-" * 100_000 + b"1"],
    ids=["syntax", "NUL", "coding", "bytes", "depth"],
)
def test_what_cannot_be_parsed_is_no_module(content):
    assert Module.parse(content) is None
    assert Module.parse(b"\n" * (MAX_SOURCE_BYTES + 1)) is None


def test_a_long_diff_keeps_the_hunk_that_the_error_names(tmp_path):
    def text(value, last):
        return "".join(f"x{n} = {value if n % 10 == 0 else 2}\n" for n in range(1000)) + last

    old = wheel(tmp_path / "old", core=text(0, "needed_name = 1\n"))
    diff = diff_of(
        old, wheel(tmp_path / "new", core=text(1, "")), ["pkg/core.py"], "no needed_name"
    )
    assert "-needed_name = 1\n" in diff and diff.endswith("more lines\n")
    assert len(diff.splitlines()) < 210


def test_a_diff_has_the_code_at_its_own_lines_and_no_docstring(tmp_path):
    def text(about, result):
        return f'import os\n\ndef f():\n    """Sums.\n{about}    """\n    return {result}\n'

    old = wheel(tmp_path / "old", core=text("", 1))
    new = wheel(tmp_path / "new", core=text("    More.\n" * 20, 2))
    assert diff_of(old, new, ["pkg/core.py:f"], "").splitlines()[2:] == [
        *("@@ -3,2 +3,2 @@ f", " def f():", "-    return 1", "+    return 2")
    ]


def test_native_frames_are_named_as_in_the_source():
    frames = [
        "array_ufunc.isra.0",
        "_ZN2at6native7add_impEv",
        "__pyx_pw_6pandas_5_libs_3lib_7infer",
    ]
    stderr = "".join(f"bisectrix-frame a/b.so {symbol}\n" for symbol in frames)
    stderr += (
        "Exception raised from f at ../aten/Device.cpp:29\n"
        "#5 c10::Error::Error(int) from /site-packages/torch/lib/libc10.so:58\n"
        "#6 at::getAccelerator(bool) from /site-packages/torch/lib/libtorch_cpu.so:25\n"
        "frame #7: <unknown function> + 0x1 (0x2 in /site-packages/torch/lib/libtorch_python.so)\n"
    )
    libraries = ["a/b.so", "torch/lib/libtorch_cpu.so", "torch/lib/libtorch_python.so"]
    trace = Trace.read(Run(Ending.SIGNALLED, stderr=stderr), [])
    assert (trace.libraries, trace.native_frame) == (libraries, "array_ufunc")
    assert native_names([Run(Ending.SIGNALLED, stderr=stderr)]) == (
        *("array_ufunc", "add_imp", "infer", "Device", "getAccelerator"),
    )


PARTS = st.sets(st.sampled_from([f"f{n:02}" for n in range(24)]), min_size=1, max_size=3)


@given(causes=st.lists(PARTS, min_size=1, max_size=2), spoilers=PARTS | st.just(set()))
def test_a_set_that_is_found_works_and_has_nothing_to_spare(causes, spoilers):
    def test(parts):
        is_torn = 0 < len(spoilers & set(parts)) < len(spoilers)
        return None if is_torn else any(cause <= set(parts) for cause in causes)

    found = smallest_set([f"f{n:02}" for n in range(24)], test, 500)
    assert test(found)
    assert not any(map(test, combinations(found, len(found) - 1)))


def test_one_part_takes_a_logarithm_of_the_tests():
    parts = [str(number) for number in range(100)]
    for cause in parts:
        most = 2 + math.ceil(math.log2(100))
        assert smallest_set(parts, lambda tried, cause=cause: cause in tried, most) == (cause,)


@given(st.data())
def test_the_first_new_commit_of_any_graph_is_found(data):
    count = data.draw(st.integers(1, 30))
    parents = [
        data.draw(st.sets(st.integers(-1, n - 1), min_size=1, max_size=2)) for n in range(count)
    ]
    parents.append(set(range(count)))
    nodes = [
        CommitNode(str(n), tuple(map(str, its)), data.draw(st.booleans()))
        for n, its in enumerate(parents)
    ]
    new = {guilty := str(data.draw(st.integers(0, count)))}
    for node in nodes:
        new |= {node.sha} if new & set(node.parents) else set()
    assert CommitGraph(nodes).narrow(lambda sha: sha in new, 1).sha == guilty
