"""From an extraction to a job's request."""

import pytest

from bisectrix.inputs.script.read import read_script
from bisectrix.model.errors import BadInput
from bisectrix.model.extraction import Extraction
from bisectrix.model.reading import Reading
from bisectrix.propose import extract, to_request

FOUND = Extraction(
    runnable=True,
    language="python",
    script="import torch\n",
    package="torch",
    good="2.3.1",
    bad="2.4.0",
    python="3.10",
    cuda="12.1",
    gpus=1,
    env={"A": "1"},
    error="KeyError: 1",
    repairs=["Added a thing."],
    requirements=["torchvision==0.19.0", "dask[array]==2024.1.0"],
    environment={"python": "3.10.4", "cuda": "12.1", "numpy": "2.0.1"},
    title="A title",
    readings=[Reading(script="import torch\n", language="python")],
)


def changed(**fields):
    return FOUND.model_copy(update=fields)


def test_the_reporters_platform_is_noted_and_not_fixed():
    assert to_request(FOUND).model_dump(mode="json", exclude_defaults=True) == {
        "script": "import torch\n",
        "language": "python",
        "package": "torch",
        "good": "2.3.1",
        "bad": "2.4.0",
        "gpus": 1,
        "with": ["torchvision", "dask[array]"],
        "env": {"A": "1"},
        "title": "A title",
        "reported": {
            "environment": FOUND.environment,
            "readings": [{"script": "import torch\n", "language": "python", "gpus": 1}],
        },
    }


def test_pins_are_kept_where_there_is_no_range():
    assert to_request(changed(package=None)).with_ == FOUND.requirements


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"good": "2.0", "title": None}, {"good": "2.0", "bad": "2.4.0", "title": "A title"}),
        ({"good": "2.4.0"}, {"good": "2.4.0", "bad": None}),
        ({"range": ">=2.4"}, {"good": None, "bad": "2.4.0"}),
        ({"package": "numpy"}, {"package": "numpy", "good": None, "bad": None}),
        ({"with": ["Dask<2025"]}, {"with": ["Dask<2025", "torchvision"]}),
        ({"env": {"B": "2"}, "gpus": 0}, {"env": {"A": "1", "B": "2"}, "gpus": 0}),
        ({"axes": {"env.A": ["0", "1"]}}, {"env": {}}),
    ],
)
def test_overrides_win(overrides, expected):
    request = to_request(FOUND, overrides).model_dump()
    assert {name: request[name] for name in expected} == expected


def test_a_bad_override_is_refused():
    with pytest.raises(BadInput, match="not a version range"):
        to_request(FOUND, {"range": "new"})


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("CUDA_VISIBLE_DEVICES", "1", False),
        ("CUDA_VISIBLE_DEVICES", "", True),
        ("NVIDIA_TF32_OVERRIDE", "0", False),
        ("LD_LIBRARY_PATH", "/opt/lib", False),
        ("FLAGS", "$OTHER", False),
        ("TORCH_LOGS", "+dynamo", True),
    ],
)
def test_variables(name, value, is_kept):
    request = to_request(changed(env={name: value}, repairs=[]))
    assert request.env == ({name: value} if is_kept else {})
    [reading] = request.reported.readings
    assert [name in repair for repair in reading.repairs] == [True] * (not is_kept)
    assert reading.is_complete == is_kept


def test_what_a_request_would_refuse_is_dropped():
    found = changed(package=None, good="soon", requirements=["a @ file:///x", "b.whl", "c"])
    assert (to_request(found).good, to_request(found).with_) == (None, ["c"])


def test_a_launcher_becomes_a_shell_script():
    code = "import torch\ntorch.ones(1).cuda()\n"
    found = extract(f"```python\n{code}```\n```sh\ntorchrun --nproc_per_node=2 t.py\n```")
    request, traits = read_script(to_request(found))
    assert (request.language, request.script) == ("shell", found.command + "\n")
    assert (found.script, found.gpus, traits.imports) == (code, 2, ("torch",))


def test_a_report_with_no_code_says_what_to_ask_for():
    found = extract("It is slow.\n\n```\npython train.py\n```")
    request, _ = read_script(to_request(found))
    assert request.script.startswith("#")
    assert request.reported.why_not.endswith("`train.py`.")
    assert request.reported.question.startswith("Could you post a short script")
    assert to_request(found, {"script": "import a"}).reported.why_not is None


def test_a_broken_header_in_a_report_is_something_to_ask_about():
    found = extract("```python\n# /// script\n# dependencies = numpy\n# ///\nimport a\n```")
    request, _ = read_script(to_request(found))
    assert "not valid TOML" in request.reported.why_not
