"""A submitted script: its language, its header, and what it plainly needs."""

import pytest

from bisectrix.inputs.options import parse_request
from bisectrix.inputs.script.read import read_script
from bisectrix.model.errors import BadInput

HEADER = """\
# /// script
# requires-python = ">=3.9"
# dependencies = ["numpy<2", "rich"]
# [tool.bisectrix]
# package = "scipy"
# stop-at = "first-bad"
# env = { A = "1", B = "2" }
# ///
import scipy
"""


def read(script, **options):
    request, traits = read_script(parse_request({"script": script, **options}))
    assert read_script(request) == (request, traits)
    return request, traits


@pytest.mark.parametrize(
    "script",
    [
        HEADER,
        HEADER.replace("\n", " \r\n"),
        "\ufeff#!/usr/bin/env python\n" + HEADER,
        HEADER.replace('"scipy"', "\u201cscipy\u201d"),
        HEADER.replace("# ", "// ").replace("import scipy", "#include <cstdio>"),
    ],
    ids=["plain", "windows", "shebang", "smart quotes", "cuda"],
)
def test_header(script):
    request, _ = read(script)
    assert (request.package, request.stop_at) == ("scipy", "first-bad")
    assert (request.with_, request.requires_python) == (["numpy<2", "rich"], ">=3.9")


def test_a_dependency_from_git_keeps_its_name_and_extras():
    header = HEADER.replace('"rich"', '"xarray[complete]@git+https://example.test/xarray@main"')
    assert "xarray[complete]" in read_script(parse_request({"script": header}))[0].with_


def test_the_request_wins_over_the_header():
    request, _ = read(HEADER, package="numpy", env={"B": "3"}, **{"with": ["NumPy>=2"]})
    assert request.package == "numpy"
    assert (request.with_, request.env) == (["rich", "NumPy>=2"], {"A": "1", "B": "3"})


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (HEADER.replace("# ///\nimport", "import"), "never closed"),
        (HEADER + HEADER, "two '/// script' blocks"),
        (HEADER.replace('"scipy"', "scipy"), "not valid TOML"),
        (HEADER.replace("package", "sandbox"), "operator's setting"),
        (HEADER.replace("package", "pakage"), "Did you mean package"),
        (HEADER.replace("package", "files"), "cannot be set there"),
        (HEADER.replace('"rich"', '"rich @ file:///x"'), "URL or a path"),
        (HEADER.replace("# [tool.bisectrix]\n", ""), r"below a \[tool.bisectrix\]"),
        ("def f():\nreturn 1\n", "line 2 .* Restore the indentation"),
        (">>> import torch\n", "`triage`"),
        ("x = (1\n", "line 1"),
        ("return 1\n", "outside function"),
        ("x = " + "-" * 20_000 + "1\n", "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_refused(script, message):
    with pytest.raises(BadInput, match=message):
        read(script)


@pytest.mark.parametrize(
    ("pasted", "script"),
    [
        ("print(\u201ca\u201d)", 'print("a")\n'),
        ("  if 1:\n  \u00a0\u00a0pass", "if 1:\n  pass\n"),
        ("print('\u201ca\u201d')", "print('\u201ca\u201d')\n"),
        ("# coding: latin-1\nprint('\u00e9')", "# coding: utf-8\nprint('\u00e9')\n"),
        ("python -c \u201cimport a\u201d", 'python -c "import a"\n'),
    ],
)
def test_pasted(pasted, script):
    assert read(pasted)[0].script == script


@pytest.mark.parametrize(
    ("script", "language"),
    [
        ("import a", "python"),
        ("test = f(1)", "python"),
        ('source = """\n#include <a>\n"""', "python"),
        ("#include <cstdio>\nint main() {}", "cuda"),
        ("set -e\npython - <<E\nimport a\nE", "shell"),
        ("#!/bin/sh\nfrob", "shell"),
    ],
)
def test_language(script, language):
    assert read(script)[0].language == language


@pytest.mark.parametrize("script", ["type A = int", "def f[T](x: T): ...", 'f"{d["a"]}"'])
def test_syntax_newer_than_the_service(script):
    request, _ = read(script, python="3.12")
    assert request.script == script + "\n"


@pytest.mark.parametrize(
    ("script", "imports", "optional"),
    [
        ("import os, a.b\nfrom c import d\nfrom . import e", ("a.b", "c"), ()),
        ("try:\n import a\nexcept ImportError:\n a = None", ("a",), ("a",)),
        ("import importlib\nimportlib.import_module('a')", ("a",), ()),
        ("set -e\npython -c 'import a'\npython -m b\npython -m pip list", ("a", "b"), ()),
        ('python -c "from a import $B; import c"', ("a", "c"), ()),
        ("cat > m.py <<E\nimport a\nE\npython -c 'import m'", ("a",), ()),
    ],
)
def test_imports(script, imports, optional):
    _, traits = read(script)
    assert (traits.imports, traits.optional_imports) == (imports, optional)


@pytest.mark.parametrize(
    ("script", "gpus"),
    [
        ("x.cuda()", 1),
        ("x.to('cuda:1')", 2),
        ("import cupy", 1),
        ("Trainer(accelerator='gpu', devices=4)", 4),
        ("n = 2\ninit_process_group('nccl')\nmp.spawn(f, nprocs=n)", 2),
        ("#include <a>\nint main() {}", 1),
        ("mp.spawn(f, nprocs=2)", 0),
        ("d = 'cuda' if torch.cuda.is_available() else 'cpu'", 0),
        ("print('cuda', torch.version.cuda, torch.cuda.device_count())  # x.cuda()", 0),
        ("torch.device(0)", 0),
    ],
)
def test_gpus(script, gpus):
    assert read(script)[0].gpus == gpus
    assert read(script, gpus=3)[0].gpus == 3


@pytest.mark.parametrize(
    ("script", "compiles", "compiles_cuda"),
    [
        ("import re\nre.compile('a')", False, False),
        ("import torch\ntorch.compile(f)", True, False),
        ("from torch.utils.cpp_extension import load_inline as l\nl(cuda_sources=s)", True, True),
        ("import subprocess\nsubprocess.run(['g++', 'a.cc'])", True, False),
        ("import subprocess\nsubprocess.run('nvcc a.cu'.split(' '))", True, True),
        ("import os\nos.system('gcc -o {} a.c'.format('a'))", True, False),
        ("set -e\nnvcc a.cu", True, True),
    ],
)
def test_compilers(script, compiles, compiles_cuda):
    _, traits = read(script)
    assert (traits.compiles, traits.compiles_cuda) == (compiles, compiles_cuda)


@pytest.mark.parametrize(
    ("script", "may"),
    [
        ("d = 'cuda' if torch.cuda.is_available() else 'cpu'", True),
        ("from torch.cuda import is_available", True),
        ("d = torch.accelerator.current_accelerator() or 'cpu'", True),
        ("import jax.numpy as jnp", True),
        ("from tensorflow import keras", True),
        ("InferenceSession(m, providers=['CUDAExecutionProvider', 'CPUExecutionProvider'])", True),
        ("import lightning as L\nL.Trainer(accelerator='auto')", True),
        ("from pytorch_lightning import Trainer\nTrainer(max_epochs=1)", True),
        ("try:\n  import cupy as xp\nexcept ImportError:\n  import numpy as xp", True),
        ("import lightning as L\nL.Trainer(accelerator='cpu')", False),
        ("class Trainer: pass\nTrainer()", False),
        ("import torch\ntorch.backends.mps.is_available()  # torch.cuda.is_available()", False),
        ("assert torch.cuda.is_available()", False),
    ],
)
def test_a_script_that_takes_a_gpu_if_there_is_one(script, may):
    assert read(script)[1].may_use_gpu == may


def test_a_script_that_claims_or_measures_gpu_memory_needs_all_of_it():
    scripts = ("import jax", "torch.cuda.mem_get_info()", "x.cuda()")
    assert [read(script)[1].takes_whole_gpu for script in scripts] == [True, True, False]


@pytest.mark.parametrize(
    ("kind", "content"), [("files", ""), ("binary_files", ""), ("attachments", "0" * 64)]
)
def test_a_module_beside_the_script_is_no_package(kind, content):
    assert read("import lib, own", **{kind: {"own.py": content}})[1].imports == ("lib",)
