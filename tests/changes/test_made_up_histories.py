"""Each history has one right answer, or a reason why no commit may be named."""

import shutil
import subprocess

import pytest

from tests.support.history import SCRIPT, History, core
from tests.support.wheels import build_wheel

pytestmark = pytest.mark.bubblewrap

WRONG = "sum(numbers) + 1"
ADD, OFFSET, TOTAL = (f"gadget/core.py:{name}" for name in ("add", "offset", "total"))


def answer(change):
    return change.functions, change.commit and change.commit.sha


def notes(job):
    return " ".join(job.finding.notes)


def later_runs(job):
    return sum(cell.runs for cell in job.experiments if cell.cell.is_follow_up)


def test_a_regression_and_its_fix(history, bisect):
    history.release("1.0", metadata=["Project-URL: Source, https://github.com/made/up"])
    history.noise(5)
    guilty = history.commit("Speed up add (#12)", core=core(add=WRONG))
    history.noise(5)
    history.release("1.1", metadata=["Project-URL: Source, https://github.com/made/up"])
    history.noise(2)
    fix = history.commit("Correct add", core=core(add="sum(list(numbers))"))
    history.release("1.2")
    job = bisect(settings={"slots": 1})
    change = job.finding.change
    assert (answer(change), answer(job.finding.fix)) == (([ADD], guilty), ([ADD], fix))
    assert (change.commit.subject, change.commit.pull_request) == ("Speed up add (#12)", 12)
    assert change.commit.url == f"https://github.com/made/up/commit/{guilty}"
    assert "-    return sum(numbers)\n+    return sum(numbers) + 1\n" in change.diff
    assert "Some Author" not in job.model_dump_json()
    assert job.finding.notes == []
    assert later_runs(job) <= 15
    assert not any(cell.cell.is_follow_up for cell in job.cells)

    again = bisect(settings={"slots": 1})
    assert (again.finding.change, again.finding.fix) == (change, job.finding.fix)
    assert later_runs(again) == later_runs(job), "a repeat finds their stored runs"
    stopped = bisect(stop_at="release")
    assert (stopped.finding.change, stopped.finding.fix, stopped.experiments) == (None, None, [])


def test_a_change_at_import(history, bisect):
    history.commit(
        "Settings",
        settings="OFFSET = 0\n",
        core=core(offset="OFFSET", top="from .settings import OFFSET"),
    )
    history.release("1.0")
    history.commit(
        "Refactor",
        core=core(add="sum(list(numbers))", offset="OFFSET", top="from .settings import OFFSET"),
    )
    guilty = history.commit("Another default", settings="OFFSET = 1\n")
    history.noise(3)
    history.release("1.1")
    assert answer(bisect().finding.change) == (["gadget/settings.py"], guilty)


def test_two_changes_that_only_fail_together(history, bisect):
    history.commit("Scale", core=core(total="add(numbers) + offset() * add([])"))
    history.release("1.0")
    history.commit("First half", core=core(total="add(numbers) + offset() * add([])", offset="1"))
    history.noise(3)
    second = core(total="add(numbers) + offset() * add([])", offset="1", add="sum(numbers) or 1")
    guilty = history.commit("Second half", core=second)
    history.noise(2)
    history.release("1.1")
    assert answer(bisect().finding.change) == ([ADD, OFFSET], guilty)


def test_two_changes_that_each_fail_alone(history, bisect):
    history.release("1.0")
    guilty = history.commit("First", core=core(offset="1"))
    history.commit("Second", core=core(offset="1", add=WRONG))
    history.release("1.1")
    assert answer(bisect().finding.change) == ([ADD, OFFSET], guilty)


@pytest.mark.parametrize("position", range(3))
def test_a_function_touched_by_three_commits(history, bisect, position):
    history.release("1.0")
    commits = []
    for number in range(3):
        text = core(add=f"sum(numbers) * {number + 1} // {number + 1} + {int(number >= position)}")
        commits.append(history.commit(f"Rework add {number}", core=text))
        history.noise(2)
    history.release("1.1")
    assert answer(bisect().finding.change) == ([ADD], commits[position])


def test_of_a_change_that_was_reverted_and_redone_the_one_that_stays_is_named(history, bisect):
    def there_and_back_and_there(first, second):
        for number, add in enumerate([first, *[second] * 6, first, first]):
            history.commit("Rework add", core=core(add=f"{add} + 0 * {number}"))
        return history.commit("Rework add again", core=core(add=second))

    history.release("1.0")
    guilty = there_and_back_and_there("sum(numbers)", WRONG)
    history.release("1.1")
    fix = there_and_back_and_there(WRONG, "sum(numbers)")
    history.release("1.2")
    finding = bisect().finding
    assert (answer(finding.change), answer(finding.fix)) == (([ADD], guilty), ([ADD], fix))


def helper(name, body):
    return f"def {name}(numbers):\n    return {body}\n"


@pytest.mark.parametrize("breakage", ["", "import missing_module"], ids=["sound", "broken"])
def test_a_helper_that_is_renamed_and_later_broken(history, bisect, breakage):
    def commit(subject, name, body):
        text = core(total=f"util.{name}(numbers)", top="from . import util")
        return history.commit(subject, core=text, util=helper(name, body))

    commit("Use a helper", "summed", "sum(numbers)")
    history.release("1.0")
    history.commit("Start a rework", __init__=breakage)
    commit("Rename it", "added_up", "sum(numbers)")
    guilty = commit("Speed it up", "added_up", WRONG)
    history.commit("End the rework", __init__="")
    history.release("1.1")
    change = bisect().finding.change
    assert answer(change) == (["gadget/util.py:added_up"], guilty)
    assert "-    return sum(numbers)\n" in change.diff and "util." + "summed" not in change.diff


def test_a_helper_that_is_split_off_and_later_broken(history, bisect):
    history.release("1.0")
    history.commit(
        "Split add", core=core(add="inner(numbers)", top=helper("inner", "sum(numbers)"))
    )
    guilty = history.commit("Hurry", core=core(add="inner(numbers)", top=helper("inner", WRONG)))
    history.release("1.1")
    change = bisect().finding.change
    assert answer(change) == (["gadget/core.py:inner"], guilty)
    assert "-    return sum(numbers)\n+    return sum(numbers) + 1\n" in change.diff


def test_of_two_bugs_that_one_release_fixes_only_this_one_is_named(history, bisect):
    def text(ours, theirs):
        others = "".join(helper(name, theirs) for name in "abc")
        return core("zeroed(numbers) + a(0) + b(0) + c(0)", top=others + helper("zeroed", ours))

    history.commit("Two bugs", core=text("numbers[9]", "1 / numbers"))
    history.release("1.0")
    fix = history.commit("Fix ours", core=text("sum(numbers)", "1 / numbers"))
    history.commit("Fix theirs", core=text("sum(numbers)", "0"))
    history.release("1.1")
    change = bisect().finding.fix
    assert answer(change) == (["gadget/core.py:zeroed"], fix)
    assert "1 / numbers" not in change.diff


@pytest.mark.parametrize("can_build", [True, False])
def test_a_data_file_that_the_wheel_loses(history, bisect, can_build):
    read = "int(open(__file__.replace('core.py', 'offset.txt')).read())"
    packs_all = BACKEND.replace("subprocess.check_call", "list")
    files = {"gadget/offset.txt": "0", "backend.py": packs_all, "pyproject.toml": PYPROJECT}
    history.commit("Read it", files, core=core(offset=read))
    history.release("1.0", {"gadget/offset.txt": "0"})
    history.commit("End the line", {"gadget/offset.txt": "0\n"})
    guilty = history.commit(
        "Pack less", {"backend.py": packs_all.replace("gadget/*", "gadget/*.py")}
    )
    history.release("1.1")
    change = bisect(settings={"commit_build_seconds": 60 * can_build}).finding.change
    assert answer(change) == (["gadget/offset.txt"], guilty if can_build else None)


@pytest.mark.parametrize("breakage", ["import missing_module", "def (:"])
def test_broken_commits_beside_the_guilty_one(history, bisect, breakage):
    history.release("1.0")
    history.noise(2)
    history.commit("Break the build", core=core(top=breakage))
    guilty = history.commit("Speed up add", core=core(top=breakage, add=WRONG))
    history.noise(1)
    history.commit("Repair the build", core=core(add=WRONG))
    history.noise(2)
    history.release("1.1")
    assert answer(bisect().finding.change) == ([ADD], guilty)


def test_commits_that_cannot_be_told_apart_are_only_suspects(history, bisect):
    history.release("1.0")
    first = history.commit("Start on add", core=core(add="sum(numbers) +"))
    second = history.commit("Finish add", core=core(add=WRONG))
    history.noise(2)
    history.release("1.1")
    job = bisect()
    assert answer(job.finding.change) == ([ADD], None)
    assert {commit.sha for commit in job.finding.change.suspects} == {first, second}
    assert "The script could not judge the 2 commits still in question" in notes(job)


def test_a_merged_branch_gives_the_commit_and_its_pull_request(history, bisect):
    history.release("1.0")
    history.git("switch", "--quiet", "--create", "faster")
    history.noise(2, "helpers")
    guilty = history.commit("Speed up add", core=core(add=WRONG))
    history.noise(2, "helpers")
    history.git("switch", "--quiet", "main")
    history.noise(3)
    history.merge("faster", "Merge pull request #34 from someone/faster\n\nFaster sums")
    history.git("switch", "--quiet", "--create", "later")
    history.noise(1)
    history.git("switch", "--quiet", "main")
    history.merge("later", "Merge pull request #35 from someone/later")
    history.release("1.1")
    commit = bisect().finding.change.commit
    assert (commit.sha, commit.subject, commit.pull_request) == (guilty, "Speed up add", 34)


def test_a_merge_of_two_sound_branches_is_itself_the_commit(history, bisect):
    top = "from . import left, right"
    text = core(total="add(numbers) + left.value() * right.value()", top=top)
    zero, one = (f"def value():\n    return {number}\n" for number in (0, 1))
    history.commit("Two sides", core=text, left=zero, right=zero)
    history.release("1.0")
    history.git("switch", "--quiet", "--create", "side")
    history.commit("Left", left=one)
    history.git("switch", "--quiet", "main")
    history.commit("Right", right=one)
    history.merge("side", "Merge pull request #7 from someone/side\n\nMove left")
    history.release("1.1")
    commit = bisect().finding.change.commit
    merge = history.git("rev-parse", "HEAD")
    assert (commit.sha, commit.subject, commit.pull_request) == (merge, "Move left", 7)


def test_a_backport_and_tags_on_release_branches(history, bisect):
    history.release("1.0")
    history.git("branch", "stable")
    history.noise(2)
    original = history.commit("Speed up add", core=core(add=WRONG))
    history.noise(2)
    history.release("2.0")
    history.git("switch", "--quiet", "stable")
    history.noise(2, "helpers")
    history.release("1.0.1")
    history.git("switch", "--quiet", "--create", "backports")
    history.git("cherry-pick", "-x", original)
    backport = history.git("rev-parse", "HEAD")
    history.git("switch", "--quiet", "stable")
    history.merge("backports", "Merge pull request #56 from someone/backports")
    history.release("1.0.2")
    commit = bisect().finding.change.commit
    assert (commit.sha, commit.pull_request) == (backport, 56)
    # 1.0.1 is no ancestor of 2.0.
    assert answer(bisect(range="!=1.0.2").finding.change) == ([ADD], original)


def test_a_src_layout_with_a_generated_version_file(tmp_path, bisect):
    history = History(tmp_path / "repository", tmp_path / "wheels", layout="src/")
    init = 'from ._version import version\n__version__ = "{}"\n'
    history.commit("Version", {"docs/gadget/core.py": ""}, __init__=init.format("0+unknown"))

    def release(version):
        generated = {"gadget/_version.py": f"version = {version!r}\n"}
        stamped = {"gadget/__init__.py": init.format(version)}
        history.release(version, generated | stamped, tag="gadget-{}")

    release("1.0")
    history.noise(3)
    guilty = history.commit("Speed up add", core=core(add=WRONG))
    history.noise(3)
    release("1.1")
    assert answer(bisect().finding.change) == ([ADD], guilty)


def test_a_package_that_moves_into_src_between_the_releases(history, bisect):
    history.release("1.0")
    guilty = history.commit("Speed up add", core=core(add=WRONG))
    (history.folder / "src").mkdir()
    history.git("mv", "gadget", "src")
    history.layout = "src/"
    history.noise(3)
    history.release("1.1")
    assert answer(bisect().finding.change) == ([ADD], guilty)


def test_a_wheel_that_differs_from_its_tag(history, bisect):
    history.release("1.0")
    history.commit("An innocent change of add", core=core(add="sum(list(numbers))"))
    history.release("1.1", {"gadget/core.py": core(add=WRONG)})
    job = bisect()
    assert answer(job.finding.change) == ([ADD], None)
    assert "The wheel of 1.1 differs from the tag v1.1 in gadget/core.py." in notes(job)


def test_a_removed_function_is_named_and_not_the_caller_that_lost_it(history, bisect):
    history.commit(
        "Helper", core=core(add="legacy(numbers)", top="def legacy(x):\n    return sum(x)")
    )
    history.release("1.0")
    guilty = history.commit("Drop legacy", core=core())
    history.release("1.1")
    script = (
        "import gadget.core\ngadget.core.total([1])\ngetattr(gadget.core, 'legacy', None)([1])\n"
    )
    assert answer(bisect(script).finding.change) == (["gadget/core.py:legacy"], guilty)


def test_a_dependency_is_searched_when_it_is_the_culprit(history, bisect, tmp_path):
    history.release("1.0")
    guilty = history.commit("Speed up add", core=core(add=WRONG))
    history.release("1.1")
    for version in ("1.0", "1.1"):
        bound = "gadget<1.1" if version == "1.0" else "gadget"
        source = "from gadget.core import total"
        build_wheel(tmp_path / "wheels", "front", version, source, requires=[bound])
    finding = bisect("import front\nassert front.total([1, 2]) == 3\n").finding
    assert (finding.culprit.package, finding.change.package) == ("gadget", "gadget")
    assert answer(finding.change) == ([ADD], guilty)


def test_a_flaky_bug(history, bisect):
    history.release("1.0")
    history.commit("Rework offset", core=core(offset="int(False)"))
    flaky = "sum(numbers) + (__import__('os').urandom(1)[0] < 150)"
    guilty = history.commit("Add in threads", core=core(offset="int(False)", add=flaky))
    history.commit("Rework add", core=core(offset="int(False)", add=f"0 + {flaky}"))
    history.release("1.1")
    assert answer(bisect(bad="1.1").finding.change) == ([ADD], guilty)


def test_a_bug_that_hides_from_the_tracer(history, bisect):
    helpers = "\n".join(f"def step{n}():\n    return {{0}} - {{0}}" for n in range(4))
    total = "add(numbers) + step0() + step1() + step2() + step3()"
    history.commit("Steps", core=core(total, top=helpers.format(0)))
    history.release("1.0")
    untraced = "sum(numbers) + (__import__('sys').gettrace() is None)"
    guilty = history.commit("Rework", core=core(total, untraced, top=helpers.format(1)))
    history.release("1.1")
    assert answer(bisect().finding.change) == ([ADD], guilty)


EXTENSION = "int add(int a, int b) {{ return a + b{}; }}\n"
LOADER = "import ctypes, os\nlibrary = ctypes.CDLL(os.path.dirname(__file__) + '/_fast.so')"
BACKEND = """\
import glob, os, subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    subprocess.check_call(["gcc", "-shared", "-fPIC", "fast.c", "-o", "gadget/_fast.so"])
    with zipfile.ZipFile(os.path.join(folder, "gadget-0-py3-none-any.whl"), "w") as wheel:
        for path in glob.glob("gadget/*"):
            wheel.write(path)
    return "gadget-0-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture
def guilty_c_commit(history, tmp_path):
    def release(version):
        library = tmp_path / "fast.so"
        subprocess.check_call(["gcc", "-shared", "-fPIC", history.folder / "fast.c", "-o", library])
        history.release(version, {"gadget/_fast.so": library.read_bytes()})

    files = {"fast.c": EXTENSION.format(""), "backend.py": BACKEND, "pyproject.toml": PYPROJECT}
    history.commit("In C", files, core=core(add="library.add(*numbers)", top=LOADER))
    release("1.0")
    history.commit("Comment", {"fast.c": "// Sums.\n" + EXTENSION.format("")})
    history.commit("Rework", core=core(add="library.add(*list(numbers))", top=LOADER))
    guilty = history.commit("Round up", {"fast.c": "// Sums.\n" + EXTENSION.format(" + 1")})
    history.noise(2)
    release("1.1")
    return guilty


@pytest.mark.skipif(not shutil.which("gcc"), reason="no gcc")
def test_a_c_extension_is_bisected_by_building(guilty_c_commit, bisect):
    change = bisect().finding.change
    assert answer(change) == (["gadget/_fast.so"], guilty_c_commit)
    assert change.is_compiled

    job = bisect(settings={"commit_build_seconds": 0}, fresh=True)
    assert answer(job.finding.change) == (["gadget/_fast.so"], None)
    assert guilty_c_commit in [commit.sha for commit in job.finding.change.suspects]


def test_no_function_is_looked_for_in_an_answer_that_is_withheld(history, bisect):
    for minor, extra in enumerate([100, 200, 300, 400]):
        history.commit("Rework add", core=core(add=f"sum(numbers) + {extra}"))
        history.release(f"1.{minor}")
    session = ">>> from gadget.core import total\n>>> total([1, 2])\n203"
    job = bisect(report=f"# Wrong total in gadget\n```pycon\n{session}\n```")
    assert (job.finding.kind, bool(job.finding.doubts)) == ("inconclusive", True)
    assert not any(cell.cell.is_follow_up for cell in job.experiments)


def test_a_spent_budget_costs_the_change_and_not_the_releases(history, bisect):
    history.release("1.0")
    history.commit("Speed up add", core=core(add=WRONG))
    history.release("1.1")
    plain = bisect(SCRIPT, stop_at="release", fresh=True)
    job = bisect(max_runs=plain.stats.runs_executed + 1, fresh=True)
    assert (job.finding.summary, job.finding.change) == (plain.finding.summary, None)
    assert job.finding.notes == [
        "The search for the bug's function ended. "
        "The job reached its limit on runs. Run it again with a higher one to go on."
    ]
