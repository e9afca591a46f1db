import pytest

from bisectrix.model.cell import Verdict
from bisectrix.settings import Settings
from tests.catalog.samples import A100, H100, L4, V100, runners, tag
from tests.support.github import GitHub

TORCH = "import torch"
ON_GPU = "import torch\ntorch.zeros(1).cuda()"
DAYS = "since=2023-11-30&until=2023-12-02"
PUBLIC_INDEX = Settings.model_fields["torch_index"].default


@pytest.fixture
def variants(index):
    runtime = "nvidia-cuda-runtime-cu12"
    index.add(runtime, "12.1.105", uploaded="2023-04-01")
    index.add("numpy", "1.26", uploaded="2023-09-01")
    index.add("numpy", "1.27", uploaded="2024-01-01")
    index.add("numpy", "1.99", root="whl/cu118")
    for torch, vision, day in [
        ("2.1.0", "0.16.0", "2023-10-04"),
        ("2.2.0", "0.17.0", "2024-01-30"),
    ]:
        index.add("torch", torch, uploaded=day, requires=[f"{runtime}==12.1.105"])
        index.add("torchvision", vision, uploaded=day, requires=[f"torch=={torch}"])
        for label in ("cu118", "cpu"):
            place = {"root": f"whl/{label}", "uploaded": "2026-04-01"}
            index.add("torch", f"{torch}+{label}", **place)
            index.add("torchvision", f"{vision}+{label}", requires=[f"torch=={torch}"], **place)
    index.add("torch", "2.2.0+cu121", root="whl/cu121")
    index.add("torch", "1.13.1", root="whl/cu124")
    index.add("torch", "2.1.0+cu118.other", root="whl/cu118")


@pytest.mark.parametrize(
    ("cuda", "release", "expected"),
    [
        ("11.8", "2.1.0", {"torch": "2.1.0+cu118", "torchvision": "0.16.0+cu118", "numpy": "1.26"}),
        ("11.8", "2.2.0", {"torch": "2.2.0+cu118", "torchvision": "0.17.0+cu118", "numpy": "1.27"}),
        ("cpu", "2.1.0", {"torch": "2.1.0+cpu", "torchvision": "0.16.0+cpu"}),
        ("12.1", "2.1.0", {"torch": "2.1.0", "torchvision": "0.16.0"}),
    ],
)
def test_torch_and_torchvision_get_the_same_variant(ask, variants, cuda, release, expected):
    plan = ask.plan("import torch, torchvision", cuda=cuda, range=f"=={release}")
    assert expected.items() <= plan.lock.versions.items()
    assert plan.base.image is None


def test_the_operators_index_comes_before_pypis_wheel(ask, variants):
    assert ask.plan(TORCH, cuda="12.1").lock.versions["torch"] == "2.2.0+cu121"


def test_the_public_index_is_not_asked_when_pypis_wheel_has_that_cuda(asker, variants, monkeypatch):
    ask = asker(torch_index=PUBLIC_INDEX)
    fetch = ask.catalog._indexes.client.fetch

    def local_only(url, *arguments, **options):
        assert url.startswith("http://127.0.0.1")
        return fetch(url, *arguments, **options)

    monkeypatch.setattr(ask.catalog._indexes.client, "fetch", local_only)
    assert ask.plan(TORCH, cuda="12.1").lock.versions["torch"] == "2.2.0"


def test_a_package_that_depends_on_torch_gets_the_variant_of_its_date(ask, index, variants):
    index.add("lib", "1.0", uploaded="2023-11-01", requires=["torch"])
    assert ask.plan(cuda="11.8").lock.versions["torch"] == "2.1.0+cu118"


@pytest.mark.parametrize(
    ("cuda", "says"), [("12.4", "no torch 2.2.0 with a +cu124 build"), ("12.7", "no CUDA 12.7")]
)
def test_a_variant_that_does_not_exist(ask, variants, cuda, says):
    assert [r.version for r in ask.survey(TORCH, cuda=cuda).releases] == ["2.1.0", "2.2.0"]
    hole = ask.plan(TORCH, cuda=cuda)
    assert (hole.verdict, says in hole.reason) == (Verdict.UNBUILDABLE, True)


def test_what_is_newer_than_the_tables_works(ask, index):
    index.add("torch", "3.4.0+cu151", root="whl/cu151")
    plan = ask.plan(ON_GPU, runners(gpus=(H100,)), cuda="15.1")
    assert (plan.lock.versions, plan.needs.gpu_kind) == ({"torch": "3.4.0+cu151"}, H100.name)


def test_nightlies(ask, index, variants):
    for day in ("20231201", "20240105"):
        index.add("torch", f"2.2.0.dev{day}+cu121", root="whl/nightly/cu121")
    versions = [release.version for release in ask.catalog.releases("torch", prereleases=True)]
    assert versions == ["2.1.0", "2.2.0.dev20231201", "2.2.0.dev20240105", "2.2.0"]
    plan = ask.plan(TORCH, at={"torch": versions[1]})
    assert plan.lock.versions == {"torch": "2.2.0.dev20231201+cu121", "numpy": "1.26"}
    assert len(ask.survey(TORCH, axes={"torch": versions[1:]}).cells) == 3


def test_a_link_between_nightlies_names_the_commits_of_main(asker, index, variants):
    nightlies = ["2.2.0.dev20231201", "2.2.0.dev20231202"]
    with GitHub() as github:
        github.repository = "pytorch/pytorch"
        for version, built, on_main in zip(nightlies, "ab", "cd", strict=True):
            files = {"torch/version.py": f"git_version = '{built * 40}'"}
            index.add("torch", f"{version}+cu121", root="whl/nightly/cu121", files=files)
            github.commits[built * 40] = {"message": f"2023-12-01 nightly release ({on_main * 40})"}
        catalog = asker(github_api=github.url, repo_hosts="github.com").catalog
        assert catalog.links("torch", *nightlies) == {
            "Commits": f"https://github.com/pytorch/pytorch/compare/{'c' * 40}...{'d' * 40}"
        }
        by_date = {"Commits": f"https://github.com/{github.repository}/commits?{DAYS}"}
        github.fail("GET", "/commits/", 403, times=2)  # the anonymous rate limit
        assert catalog.links("torch", *nightlies) == by_date
        github.calls.clear()
        assert asker(github_api=github.url).catalog.links("torch", *nightlies) == by_date
        assert github.calls == []  # repo_hosts does not have GitHub


def test_each_nightly_gets_the_triton_that_it_pins(ask, index, variants):
    nightly = {"root": "whl/nightly/cu121"}
    index.add("triton", "2.2.0", uploaded="2024-01-30")
    pins = {"2.2.0.dev20231201": "2.2.0+gitf00d", "2.2.0.dev20240105": "2.2.0+git0bad"}
    for torch, triton in pins.items():
        index.add("triton", triton, **nightly)
        index.add("torch", f"{torch}+cu121", requires=[f"triton=={triton}"], **nightly)
    for torch, triton in pins.items():
        plan = ask.plan(TORCH, at={"torch": torch})
        assert (plan.lock.versions["triton"], plan.notes) == (triton, ())


def test_xformers_comes_from_the_folder_of_its_cuda(ask, index, variants):
    index.add("xformers", "0.0.24", uploaded="2024-01-31", requires=["torch==2.2.0"])
    theirs = index.add("xformers", "0.0.24", requires=["torch==2.2.0"], root="whl/cu118")
    theirs["url"] = theirs["url"].replace("/files/", "/files/cu118/")
    plan = ask.plan("import torch, xformers", package="torch", cuda="11.8")
    assert ["/cu118/" in w.url for w in plan.lock.wheels if w.name == "xformers"] == [True]


def test_an_index_with_the_labelled_builds_needs_no_pytorch_index(ask, index):
    index.add("torch", "2.5.0+cu118")
    index.add("torch", "2.5.0+cu124")
    assert ask.plan(TORCH, cuda="11.8").lock.versions == {"torch": "2.5.0+cu118"}
    assert not [path for path in index.requests if path.startswith("/whl")]


@pytest.fixture
def cupy(index):
    names = {"112": "9.6.0 10.6.0", "11x": "11.0.0 12.0.0", "12x": "12.0.0 14.0.0"}
    for suffix, versions in names.items():
        for version in versions.split():
            index.add(f"cupy-cuda{suffix}", version)


def test_cupys_distributions_are_one_package(ask, cupy):
    options = {"range": "<13", "gpus": 0}
    survey = ask.survey("import cupy", **options)
    assert [cell.axes["cupy"] for cell in survey.cells] == ["9.6.0", "10.6.0", "11.0.0", "12.0.0"]
    assert {cell.axes["cuda"] for cell in survey.cells} == {"11.2"}
    old = ask.plan("import cupy", at={"cupy": "10.6.0"}, **options)
    assert old.lock.versions == {"cupy-cuda112": "10.6.0"}
    assert (old.base.image, old.base.cuda_libraries) == (
        "nvidia/cuda:11.2.2-runtime-ubuntu20.04",
        "11.2",
    )
    assert ask.plan("import cupy", **options).lock.versions == {"cupy-cuda11x": "12.0.0"}
    assert (
        "no wheel for CUDA 11.2" in ask.plan("import cupy", at={"cupy": "14.0.0"}, **options).reason
    )


@pytest.mark.parametrize(
    "options", [{"with": ["cupy-cuda11x==11.0.0"]}, {"package": "cupy-cuda11x"}]
)
def test_one_of_cupys_distributions_may_be_named(ask, cupy, options):
    plan = ask.plan("import cupy", gpus=0, **options)
    assert (plan.lock.versions, plan.base.cuda_libraries) == ({"cupy-cuda11x": "12.0.0"}, "11.8")


def test_cupy_beside_another_package(ask, index, cupy):
    index.add("lib", "1.0")
    plan = ask.plan("import lib, cupy", gpus=0)
    assert (plan.lock.versions["cupy-cuda12x"], plan.base.cuda_libraries) == ("14.0.0", "12.6")


@pytest.mark.parametrize(
    ("release", "cuda", "expected"),
    [
        ("0.4.20", None, {"jaxlib": "0.4.20"}),
        ("0.4.20", "12.1", {"old-plugin": "1"}),
        ("0.7.0", "12.1", {"plugin": "1"}),
        ("0.4.20", "13.0", None),
    ],
)
def test_jaxs_extras(ask, index, release, cuda, expected):
    extras = {
        "0.4.20": {"cpu": "jaxlib==0.4.20", "cuda12_pip": "old-plugin"},
        "0.7.0": {"cuda12": "plugin"},
    }
    for version, offered in extras.items():
        requires = [f'{needs} ; extra == "{extra}"' for extra, needs in offered.items()]
        metadata = [f"Provides-Extra: {extra}" for extra in offered]
        index.add("jax", version, requires=requires, metadata=metadata)
        index.add("jaxlib", version)
    index.add("plugin", "1")
    index.add("old-plugin", "1")
    plan = ask.plan("import jax", range=f"=={release}", cuda=cuda)
    if expected:
        assert expected.items() <= plan.lock.versions.items()
    else:
        assert "no extra for CUDA 13.0" in plan.reason


@pytest.mark.parametrize(
    ("build", "host", "options", "expected"),
    [
        ("2.1.0+cu118", {"gpus": (H100,)}, {}, H100),
        ("2.0.1+cu117", {"gpus": (L4,)}, {}, L4),
        ("2.0.1+cu117", {"gpus": (H100, V100)}, {}, V100),
        ("2.9.0+cu128", {"gpus": (V100,)}, {}, V100),
        ("2.1.0+cu118", {"gpus": (H100, A100)}, {"gpu": "h100"}, H100),
        ("2.0.1+cu117", {"gpus": (H100,)}, {}, "no kernels for the NVIDIA H100"),
        ("2.11.0+cu130", {"gpus": (V100,)}, {}, "no longer supports"),
        ("2.1.0+cu121", {"gpus": (H100,), "driver": "470.82"}, {}, "needs NVIDIA driver 525.60.13"),
        ("2.1.0+cu118", {"gpus": (A100,)}, {"gpu": "A10"}, "1 GPU of the kind A10,"),
        ("2.1.0+cu118", {"gpus": (A100, H100)}, {"gpus": 2}, "needs 2 GPUs"),
        ("2.1.0+cu118", {}, {}, "one has no GPU"),
        ("2.1.0+cu118", {"gpus": (H100,), "sick": "It fell off the bus."}, {}, "off the bus"),
    ],
)
def test_the_gpu(ask, index, build, host, options, expected):
    label = build.partition("+")[2]
    index.add("torch", build, root=f"whl/{label}")
    plan = ask.plan(ON_GPU, runners(**host), cuda=label, **options)
    if isinstance(expected, str):
        assert (plan.verdict, expected in plan.reason) == (Verdict.UNRUNNABLE, True)
    else:
        assert (plan.needs.gpu_kind, bool(plan.needs.min_driver)) == (expected.name, True)


def test_an_old_wheel_carries_its_cuda_inside(ask, index):
    index.add("torch", "1.12.1", tag=tag("3.10"))
    assert "CUDA 10.2 has no kernels" in ask.plan(ON_GPU, runners(gpus=(A100,))).reason
    assert ask.plan(TORCH, runners(gpus=(A100,))).needs.gpu_kind is None
