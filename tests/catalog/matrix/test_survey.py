import pytest

from bisectrix.knowledge import pythons
from bisectrix.model.errors import BadInput
from bisectrix.model.plan import Traits
from tests.catalog.samples import add_compiled, add_source
from tests.support.wheels import build_wheel


def line(survey, axis=None):
    return [cell.axes.get(axis or survey.over) for cell in survey.cells]


@pytest.fixture
def history(index):
    for version in ["1.10", "1.9", "1.2", "2.0rc1", "2.0", "1.9.post0", "2.1.dev1"]:
        index.add("lib", version, uploaded="2023-01-10", yanked=version == "1.9")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "1.2 1.9 1.9.post0 1.10 2.0"),
        ({"range": ">=1.9,<2"}, "1.9 1.9.post0 1.10"),
        ({"range": ">=2.0rc1"}, "2.0rc1 2.0 2.1.dev1"),
        ({"range": ">=1.10", "bad": "2.0rc1"}, "1.10 2.0rc1 2.0"),
        ({"mode": "bisect", "axes": {"lib": ["2.0.0", "1.2"]}}, "1.2 2.0"),
        ({"mode": "bisect", "axes": {"lib": [">1.2", "<2"]}}, "1.9 1.9.post0 1.10"),
        ({"with": ["lib>=1.10"]}, "1.10 2.0"),
        ({"with": ["lib==1.*"]}, "1.2 1.9 1.9.post0 1.10"),
        ({"with": ["lib==2.0"], "range": ">=1.10"}, "1.10 2.0"),
    ],
)
def test_which_releases_are_bisected(ask, history, options, expected):
    assert line(ask.survey(**options)) == expected.split()


def test_a_yanked_release_stays_and_is_marked(ask, history):
    assert [release.version for release in ask.survey().releases if release.yanked] == ["1.9"]


@pytest.mark.parametrize(
    ("good", "bad", "expected", "notes"),
    [
        ("1.2.0", "2", ("1.2", "2.0"), 0),
        ("1.5", "1.11.dev20240101+cu118", ("1.2", "2.0"), 2),
        ("0.1", "9.0", (None, None), 2),
    ],
)
def test_good_and_bad_are_matched_to_releases(ask, history, good, bad, expected, notes):
    survey = ask.survey(good=good, bad=bad)
    assert ((survey.good, survey.bad), len(survey.notes)) == (expected, notes)


@pytest.mark.parametrize(
    ("options", "field", "says"),
    [
        ({"package": "nunpy"}, "package", "Did you mean numpy?"),
        ({"package": "libb"}, "package", "Did you mean lib?"),
        ({"package": "sklearn"}, "package", "Did you mean scikit-learn?"),
        ({"script": "import absent"}, "package", "--package"),
        ({"script": "print(1)"}, "package", "imports no package"),
        ({"range": ">=3"}, "range", "from 1.2 to 2.1.dev1"),
        ({"axes": {"lib": ["1.2", "1.11"]}}, "axes", "no release 1.11"),
        ({"axes": {"gc": ["7"]}}, "axes", "Did you mean gcc?"),
        ({"axes": {"gcc": [">=90"]}}, "axes", "No gcc is in the range"),
        ({"os": "ubunto22.04"}, "os", "Did you mean ubuntu22.04?"),
        ({"python": "3.4"}, "python", "Choose from 3.6"),
        ({"requires_python": "<3"}, "requires_python", "Loosen"),
        ({"over": "env.MODE"}, "over", "List its values"),
    ],
)
def test_bad_input(ask, history, options, field, says):
    with pytest.raises(BadInput) as caught:
        ask.survey(**options)
    assert says in str(caught.value)
    assert caught.value.field == field


def test_a_huge_grid_is_refused_before_the_index_is_asked(ask, index):
    axes = {f"env.V{n}": list("abcdefghij") for n in range(12)}
    with pytest.raises(BadInput, match="limit is 2,000"):
        ask.survey(axes=axes)
    assert index.requests == []


@pytest.mark.parametrize(
    ("imports", "optional", "expected"),
    [
        ("numpy scipy.optimize", "", "scipy"),
        ("torch pytorch_lightning", "", "pytorch-lightning"),
        ("torchvision torch numpy", "", "torch"),
        ("torch cupyx.scipy", "", "cupy"),
        ("pytest sklearn.svm", "", "scikit-learn"),
        ("google.protobuf.message", "", "protobuf"),
        ("ujson numpy", "ujson", "numpy"),
        ("_private google.colab", "", None),
    ],
)
def test_the_package_is_suggested_without_the_network(ask, index, imports, optional, expected):
    traits = Traits(tuple(imports.split()), tuple(optional.split()))
    assert ask.catalog.suggest_package(traits) == expected
    assert index.requests == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "first"),
        ({"range": ">=5"}, "second"),
        ({"bad": "5.0"}, "second"),
        ({"with": ["first==1.0"]}, "second"),
        ({"axes": {"second": ["5.0"]}}, "second"),
    ],
)
def test_the_request_decides_between_imports(ask, index, options, expected):
    index.add("first", "1.0")
    index.add("second", "5.0")
    assert ask.survey("import helper, first, second", **options).package == expected


def test_a_module_under_another_name_is_found_in_a_folder(asker, tmp_path):
    build_wheel(tmp_path / "wheels", "acme-tools", "1.0", files={"widgets/__init__.py": ""})
    assert asker(index=str(tmp_path / "wheels")).survey("import widgets").package == "acme-tools"


@pytest.mark.parametrize(
    ("wheels", "options", "expected"),
    [
        (["3.8 3.9", "3.8 3.9 3.10", "3.9 3.10"], {}, "3.9 3.9 3.9"),
        (["3.9 3.10 3.11 3.12"] * 2, {}, "3.11 3.11"),
        (["3.7 3.8", "3.8 3.9", "3.9 3.10", "3.9 3.10"], {}, "3.8 3.9 3.9 3.9"),
        (["3.9 3.10"] * 2, {"python": "3.9.7"}, "3.9.7 3.9.7"),
        (["3.8 3.9", "3.9 3.10", "3.10 3.11"], {"python": "3.10"}, "3.9 3.10 3.10"),
        (["3.10", "3.9", "3.10"], {"python": "3.10"}, "3.10 3.10 3.10"),
        (["3.9", "3.9"], {"python": "3.12"}, "3.12 3.12"),
        (["3.9", "3.9"], {"python": "3.12", "reported": {}}, "3.9 3.9"),
        (["3.9 3.10 3.11"] * 2, {"requires_python": "<3.11"}, "3.10 3.10"),
        (["3.9", "3.10"], {"python": "3.10", "mode": "grid", "range": ">0"}, "3.10 3.10"),
    ],
)
def test_the_python_of_each_release(ask, index, wheels, options, expected):
    for number, offered in enumerate(wheels, 1):
        add_compiled(index, "lib", f"{number}.0", offered, uploaded=f"2023-0{number}-01")
    assert line(ask.survey(**options), "python") == expected.split()


@pytest.mark.parametrize(
    ("code", "options", "python"),
    [
        ("", {}, "3.7"),
        ("print(f'{lib=}')", {}, "3.8"),
        ("from typing import Annotated", {}, "3.9"),
        ("sizes: list[int] = []", {}, "3.9"),
        ("def f(size: int | str): pass", {}, "3.10"),
        ("import tomllib", {}, "3.11"),
        ("import tomllib", {"python": "3.8"}, "3.8"),
    ],
)
def test_an_old_release_gets_a_python_that_can_run_the_script(ask, index, code, options, python):
    index.add("lib", "1.0", uploaded="2019-01-01")
    assert line(ask.survey(f"import lib\n{code}", **options), "python") == [python]


@pytest.mark.parametrize(("options", "package"), [({}, "lib"), ({"range": ">=5"}, "core")])
def test_of_two_imports_the_one_that_needs_the_other_is_tested(ask, index, options, package):
    index.add("core", "5.0")
    index.add("lib", "1.0", requires=["core"])
    assert ask.survey("import core, lib", **options).package == package


def test_a_python_on_which_the_dependencies_came_late_is_avoided(ask, index):
    index.add("lib", "1.0", uploaded="2023-11-01", requires=["core"])
    add_compiled(index, "core", "1.0", "3.10 3.11", uploaded="2023-01-01")
    add_compiled(index, "core", "2.0", "3.11 3.12", uploaded="2024-02-01")
    assert line(ask.survey(), "python") == ["3.11"]
    assert line(ask.survey(**{"with": ["core==2.0"]}), "python") == ["3.12"]


def test_requires_python_is_read_from_the_wheel_when_the_index_omits_it(ask, index):
    index.add("lib", "1.0", uploaded="2024-01-01", requires_python=">=3.8.*,<3.10")
    survey = ask.survey()
    assert (line(survey, "python"), survey.pythons) == (["3.9"], {"1.0": ("3.8", "3.9")})


def test_the_default_range_is_what_can_be_installed(ask, index):
    add_source(index, "lib", "0.1", uploaded="2010-01-01")
    index.add("lib", "0.5", tag="cp311-cp311-win_amd64", uploaded="2023-01-01")
    add_source(index, "lib", "1.0", uploaded="2023-02-01")
    index.add("lib", "1.1", uploaded="2023-03-01")
    index.add("lib", "1.0.5", tag="cp311-cp311-win_amd64", uploaded="2023-02-05")
    assert line(ask.survey()) == ["1.0", "1.0.5", "1.1"]
    assert line(ask.survey(range=">=0.5")) == ["0.5", "1.0", "1.0.5", "1.1"]


def test_a_grid_is_the_product_of_its_axes(ask, history):
    axes = {"lib": [">=1.10"], "os": ["Debian:Bookworm", "ubuntu:22.04"], "env.A": ["", "1"]}
    survey = ask.survey(axes=axes, gcc="11")
    assert (survey.over, len(set(survey.cells))) == (None, 8)
    assert survey.cells[0].axes == {
        "lib": "1.10",
        "os": "debian12",
        "env.A": "",
        "gcc": "11",
        "python": "3.11",
    }


def test_in_a_bisection_other_axes_are_alternatives(ask, history):
    survey = ask.survey(mode="bisect", axes={"gcc": ["9", "7"], "python": ["3.12", "3.10"]})
    assert survey.alternatives == {"gcc": ("9", "7"), "python": ("3.12", "3.10")}
    assert {(cell.axes["gcc"], cell.axes["python"]) for cell in survey.cells} == {("9", "3.12")}


@pytest.mark.parametrize(
    ("options", "values", "held", "claims"),
    [
        ({"over": "gcc", "axes": {"gcc": ["10", "7", "9"]}}, "7 9 10", "2.0", (None, None)),
        ({"over": "gcc", "axes": {"gcc": ["<9"]}, "bad": "1.9"}, "7 8", "1.9", (None, None)),
        ({"over": "gcc", "axes": {"gcc": ["<9"]}, "good": "7", "bad": "8"}, "7 8", "2.0", "78"),
        ({"over": "env.N", "axes": {"env.N": ["b", "a"]}, "range": "<2"}, "b a", "1.10", None),
        ({"over": "os", "axes": {"os": ["trixie", "focal"]}}, "ubuntu20.04 debian13", "2.0", None),
        ({"over": "python", "requires_python": ">=3.9,<3.12"}, "3.9 3.10 3.11", "2.0", None),
    ],
)
def test_over_another_axis_the_package_is_held(ask, history, options, values, held, claims):
    survey = ask.survey(**options)
    assert (line(survey), set(line(survey, "lib"))) == (values.split(), {held})
    assert (survey.good, survey.bad) == tuple(claims or (None, None))


def test_over_a_dependency(ask, index, history):
    index.add("core", "1.0")
    index.add("core", "2.0")
    survey = ask.survey(package="lib", over="core", bad="1.10")
    assert (survey.package, line(survey), line(survey, "lib")) == (
        "lib",
        ["1.0", "2.0"],
        ["1.10", "1.10"],
    )


@pytest.mark.parametrize(
    ("script", "language", "python"),
    [("int main() {}", "cuda", None), ("g++ -v", "shell", None), ("print(1)", "python", True)],
)
def test_a_script_with_no_package_needs_no_index(ask, index, script, language, python):
    options = {"language": language, "axes": {"env.A": ["0", "1"]}, "gpus": 0}
    survey = ask.survey(script, **options)
    assert (survey.package, line(survey, "python")) == (None, [python and pythons.OWN] * 2)
    assert ask.plan(script, **options).lock.wheels == ()
    assert index.requests == []
