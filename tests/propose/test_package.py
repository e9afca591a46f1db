"""Which package a report is about, and which other one is worth a search."""

import pytest

from bisectrix.propose import extract, to_request

COLLECT_ENV = "PyTorch version: 2.6.0+cu124\nCUDA used to build PyTorch: 12.4\n"
VISION = "import torch, torchvision\ntorchvision.ops.nms(torch.ones(1))"


def request_for(prose, code, repository=None):
    url = repository and f"https://github.com/{repository}/issues/1"
    fenced = f"```python\n{code}\n```\n" if code else ""
    return to_request(extract(f"{prose}\n\n{fenced}", {}, {"source_url": url}))


def plausible(request):
    packages = [one.package for one in request.reported.packages if one.is_plausible]
    return packages or [request.package]


@pytest.mark.parametrize(
    ("repository", "code", "packages"),
    [
        ("numpy/numpy", "import pandas, numpy\npandas.f(numpy.g())", ["numpy"]),
        ("pytorch/vision", VISION, ["torchvision"]),
        ("pytorch/xla", "import torch, torch_xla\ntorch_xla.f(torch)", ["torch-xla"]),
        ("a-fork/pytorch", VISION, ["torch"]),
        ("python-pillow/Pillow", "import PIL, imageio\nPIL.f(imageio)", ["pillow"]),
        ("redis/redis-py", "import celery, redis\nredis.f(celery)", ["redis"]),
        ("acme/widget", "import cog\nwidget.f(cog)", ["widget"]),
        ("aio-libs/yarl", "", ["yarl"]),
        ("pallets/flask", "import werkzeug\nwerkzeug.f()", ["werkzeug", "flask"]),
        ("acme/our-own-shop", "import numpy\nnumpy.f()", ["numpy"]),
    ],
)
def test_the_issues_repository_names_the_package(repository, code, packages):
    assert plausible(request_for("It fails.", code, repository)) == packages


@pytest.mark.parametrize(
    ("prose", "code", "packages"),
    [
        (
            "See https://github.com/acme/cog/pull/3",
            "import widget, cog\ncog.f()",
            ["cog", "widget"],
        ),
        ("Like https://github.com/pallets/flask/issues/3", "import cog\ncog.f()", ["cog"]),
        ("It fails.", "import numpy, widget\nwidget.f(numpy)", ["widget"]),
        ("It fails.", "import widget, cog\nwidget.f(cog)", ["widget", "cog"]),
        ("`torchvision.ops.nms` fails.\n\n" + COLLECT_ENV, VISION, ["torchvision", "torch"]),
        ("`torch.compile` fails in torch.\n\n" + COLLECT_ENV, VISION, ["torch"]),
        (
            "It works after `pip install 'diffusers[torch]==0.30.0'`, and fails in 0.31.0.",
            "import torch, diffusers\ndiffusers.f(torch)",
            ["diffusers"],
        ),
        ("Seen with numpy 2.0.1.", "import widget, numpy\nnumpy.f(widget)", ["numpy", "widget"]),
        ("Run `pylint a.py`, and pylint crashes.", "import cog\ncog.f()", ["pylint", "cog"]),
        ("Quoting is wrong in yarl 1.9.5.", "", ["yarl"]),
        ("It fails.", "yarl.URL('a:b')", ["yarl"]),
        ("It fails.", "frobnicator.run('a:b')", [None]),
        ("It fails.", "import marshmallow\nschema.load(marshmallow)", ["marshmallow"]),
    ],
)
def test_pasted_text_ranks_its_packages(prose, code, packages):
    assert plausible(request_for(prose, code)) == packages


def test_a_package_that_is_never_imported_gets_its_import():
    assert request_for("It fails.", "yarl.URL('a:b')").script == "import yarl\nyarl.URL('a:b')\n"


def test_a_package_that_is_given_has_no_rival():
    found = extract("```python\nimport widget, cog\nwidget.f(cog)\n```")
    assert to_request(found, {"package": "widget"}).reported.packages == []
