"""Compilers: the base's own, or conda-forge's."""

from types import SimpleNamespace

import pytest

from bisectrix_runner.contract import Base, Language, Obstacle
from bisectrix_runner.environments.toolchain import Toolchain
from bisectrix_runner.obstacles import UnbuildableError

COMPILE = """
echo '#include <iostream>
int main() { std::cout << __GNUC__ << std::endl; }' > a.cpp
c++ a.cpp -o /tmp/a && /tmp/a
for compiler in gcc g++ cc "$CC" "$CXX"; do "$compiler" -dumpversion | cut -d. -f1; done
"""


def test_a_gcc_that_the_base_lacks_comes_from_conda_forge(bench):
    run = bench.run(COMPILE, language=Language.SHELL, base=Base(compiles=True, gcc="7"))
    assert run.stdout.split() == ["7"] * 6, run
    assert run.facts["gcc"] == "7.5.0 (conda-forge)"


@pytest.mark.bubblewrap
def test_any_gcc_is_used_when_none_is_named(make_bench):
    run = make_bench("bubblewrap").run(COMPILE, language=Language.SHELL, base=Base(compiles=True))
    assert run.stdout.split() == [run.facts["gcc"].split(".")[0]] * 6, run


@pytest.mark.bubblewrap
@pytest.mark.parametrize("base", [Base(gcc="2"), Base(nvcc="7.0")], ids=["gcc", "nvcc"])
def test_a_compiler_that_does_not_exist_is_unbuildable(make_bench, base):
    assert make_bench("bubblewrap").prepare(base=base).obstacle is Obstacle.UNBUILDABLE


@pytest.mark.bubblewrap
def test_cuda_sources_are_compiled_and_run(make_bench):
    bench = make_bench("bubblewrap")
    more = {"language": Language.CUDA, "base": Base(nvcc="12.4")}
    script = """
        #include <cstdio>
        #include <cstdlib>
        int helper();
        __global__ void kernel() {}
        int main() {
            kernel<<<1, 1>>>();
            printf("%d %d", helper(), cudaGetLastError() != cudaSuccess);
            abort();
        }
    """
    run = bench.run(script, files={"helper.cpp": b"int helper() { return 7; }"}, **more)
    assert (run.stdout, run.signal) == ("7 1", "SIGABRT"), run
    assert run.facts["nvcc"].startswith("12.4.")

    broken = bench.run("#error no good", **more)
    assert broken.exit_code and "repro.cu:1" in broken.stderr


INSTALLED = {
    "compilers": [
        {"version": v, "gcc": f"/usr/bin/gcc-{v[:2]}", "gxx": f"/usr/bin/g++-{v[:2]}"}
        for v in ("13.3.0", "11.4.0")
    ],
    "nvcc": [{"version": "12.1.105", "home": "/usr/local/cuda", "guard": "#if __GNUC__ > 12\n"}],
    "libraries": [
        {"version": "12.1.105", "home": "/usr/local/cuda", "folder": "/usr/local/cuda/lib64"}
    ],
}


def from_conda(recipe):
    specs = recipe.specs
    versions = [spec.split()[-1].replace("*", "0") for spec in specs]
    first = next(version for version in versions if version[0].isdigit())
    notes = {s.split()[0]: v if " " in s else first for s, v in zip(specs, versions, strict=True)}
    return SimpleNamespace(root=None, notes=notes)


@pytest.mark.parametrize(
    ("base", "preinstalled", "facts"),
    [
        (Base(compiles=True), False, {"gcc": "13.3.0 (base)"}),
        (Base(gcc="11"), False, {"gcc": "11.4.0 (base)"}),
        (Base(gcc="1"), False, {"gcc": "1.0 (conda-forge)"}),
        (Base(nvcc="any"), False, {"gcc": "11.4.0 (base)", "nvcc": "12.1.105 (base)"}),
        (Base(nvcc="12.1", gcc="13"), False, {"gcc": "13.3.0 (base)", "nvcc": "12.1.105 (base)"}),
        (Base(cuda_libraries="12.1"), False, {"cuda_libraries": "12.1.105 (base)"}),
        (Base(cuda_libraries="12.4"), False, {"cuda_libraries": "12.4.0 (conda-forge)"}),
        (Base(cuda_libraries="11.8"), False, {"cuda_libraries": "11.8.0 (conda-forge)"}),
        (Base(cuda_libraries="13.0"), True, {}),
        (
            Base(nvcc="any", cuda_libraries="any"),
            False,
            {
                "gcc": "11.4.0 (base)",
                "nvcc": "12.1.105 (base)",
                "cuda_libraries": "12.1.105 (base)",
            },
        ),
        (
            Base(cuda_libraries="12.1", cudnn="9"),
            False,
            {"cuda_libraries": "12.1.0 (conda-forge)", "cudnn": "9.0 (conda-forge)"},
        ),
    ],
)
def test_the_base_is_preferred_where_it_fits(base, preinstalled, facts):
    layers = Toolchain(INSTALLED, from_conda, None).layers(base, preinstalled=preinstalled)
    assert {name: fact for layer in layers for name, fact in layer.facts.items()} == facts


def test_an_nvcc_older_than_conda_forges_says_where_to_get_one():
    with pytest.raises(UnbuildableError, match=r"none before 12\.0\. Use --sandbox docker"):
        Toolchain(INSTALLED, from_conda, None).layers(Base(nvcc="11.8"), preinstalled=False)
