"""Is it fixed on main, or is it only there?"""

import time

import pytest

from bisectrix.model.plan import Release
from bisectrix.report.badge import badge
from bisectrix.report.markdown import markdown
from bisectrix.watch.main_tips import MainTips
from bisectrix.watch.watcher import Watcher
from tests.support.history import SCRIPT, History, core

pytestmark = pytest.mark.bubblewrap

WRONG, ADD = "sum(numbers) + 1", "gadget/core.py:add"


@pytest.fixture
def watch(open_app):
    def watch():
        app = open_app()
        with app.jobs.serving():
            watcher = Watcher(app.settings, app.database, app.catalog, app.jobs)
            result = watcher.once(lambda _: time.sleep(0.02))
        assert not result.troubles
        return [rerun.job.finding for rerun in result.reruns]

    return watch


def test_a_bug_is_followed_on_main_until_its_fix_is_released(history, guilty, bisect, watch):
    history.noise(1)
    tip = history.git("rev-parse", "HEAD")
    history.git("switch", "--quiet", "--create", "my-own-work")
    history.commit("Not merged", core=core())
    finding = bisect().finding
    assert (finding.main.verdict, finding.main.sha) == ("fail", tip)
    assert finding.summary.endswith(f"It still fails on main ({tip[:12]}).")
    assert watch() == []

    history.git("switch", "--quiet", "main")
    (history.folder / "src").mkdir()
    history.git("mv", "gadget", "src")
    history.layout = "src/"
    history.noise(2)
    fix = history.commit("Correct add (#123)", core=core(offset="0 * 1"))
    history.noise(2)
    [finding] = watch()
    assert (finding.main.verdict, finding.fixed_in) == ("pass", None)
    assert (finding.fix.commit.sha, finding.fix.functions) == (fix, [ADD])
    assert finding.summary.endswith("Fixed on main by #123, not yet released.")

    history.release("1.2")
    [finding] = watch()
    assert (finding.main, finding.fixed_in, finding.fix.commit.sha) == (None, "1.2", fix)
    held_back = bisect(range="<1.2").finding
    assert held_back.summary.endswith("by #123. The releases after 1.1 were not tried.")


def test_a_report_about_main_gets_its_commit(history, bisect, git_server, open_app):
    history.release("1.0")
    history.noise(2)
    guilty = history.commit("Speed up add (#12)", core=core(add=WRONG))
    history.noise(2)
    report = (
        f"On main of gadget:\n\n```python\n{SCRIPT}```\n\n```\nAssertionError: wrong total\n```"
    )
    settings = {"repo_hosts": [git_server.host]}
    job = bisect(report=report, settings=settings, own_repo=None, repo=git_server.url)
    finding = job.finding
    assert finding.summary == "Passes on gadget 1.0, fails on main since #12, not yet released."
    assert (finding.kind, finding.first_bad, finding.main.verdict) == ("regression", None, "fail")
    assert (finding.change.commit.sha, finding.change.functions) == (guilty, [ADD])
    assert "None" not in markdown(job) and "fails only on main" in badge(job)
    tips = MainTips(open_app(**settings).settings)
    history.noise(1)
    assert tips.newer_than(job, []) == [f"main at {history.git('rev-parse', '--short=12', 'HEAD')}"]


def test_a_failure_on_main_that_the_report_does_not_quote_is_only_a_guess(history, bisect):
    history.release("1.0")
    history.commit("Speed up add", core=core(add=WRONG))
    job = bisect(report=f"On main of gadget:\n\n```python\n{SCRIPT}```\n")
    assert job.finding.main.verdict == "fail" and job.finding.is_guess
    assert "but on no release, if this is the reported bug." in markdown(job)


def test_main_gets_no_verdict_unless_its_newest_code_was_run(history, guilty, bisect):
    history.commit("Correct it in C", {"fast.c": "int offset = -1;\n"})
    finding = bisect(settings={"commit_build_seconds": 0}).finding
    assert finding.main is None
    assert "Its compiled code differs" in finding.operator_notes[-1]

    history.git("reset", "--quiet", "--hard", "v1.0")
    assert bisect().finding.main is None, "a stale branch passes, and has fixed nothing"


COMPILE = """\
def compile(model, backend="inductor", mode=None):
    assert backend == "inductor" or not mode
    return lambda: model() + lowered(backend)


def lowered(backend):
    return {}
"""


def test_torch_is_tried_on_its_newest_nightly_and_with_each_backend(tmp_path, bisect):
    history = History(tmp_path / "repository", tmp_path / "wheels", name="torch")

    def publish(version, wrong):
        sha = history.commit(version, __init__=COMPILE.format(wrong))
        history.release(version, {"torch/version.py": f"git_version = {sha!r}"})
        return sha

    publish("1.0", "0")
    publish("1.1", "backend != 'eager'")
    publish("1.2.dev1", "backend != 'eager'")
    fix = publish("1.2.dev2", "0 * 0")
    script = "import torch\nassert torch.compile(lambda: 1, mode='fast')() == 1\n"
    job = bisect(script)
    finding = job.finding
    assert finding.conditions == {"compile_backend": ["aot_eager", "inductor"]}
    assert "passes on eager, so it first shows in AOTAutograd." in finding.summary
    assert (finding.main.verdict, finding.main.version, finding.main.sha) == (
        "pass",
        "1.2.dev2",
        fix,
    )
    assert (finding.fix.commit.sha, finding.fixed_in) == (fix, None)
    newer = (MainTips(None).newer_than(job, [Release(f"1.2.dev{n}")]) for n in (2, 3))
    assert list(newer) == [[], ["nightly 1.2.dev3"]]


def test_a_report_about_a_nightly_gets_its_commit(tmp_path, bisect):
    history = History(tmp_path / "repository", tmp_path / "wheels", name="torch")
    history.commit("Compile", __init__=COMPILE.format("0"))
    history.release("1.0")
    guilty = history.commit("Lower it (#7)", __init__=COMPILE.format("1"))
    tip = history.commit("Edit", other="")
    history.release("1.1.dev1", {"torch/version.py": f"git_version = {tip!r}"})
    script = "import torch\nassert not torch.lowered('eager'), 'lowered wrongly'\n"
    error = "AssertionError: lowered wrongly"
    finding = bisect(
        report=f"On torch 1.1.dev1:\n```python\n{script}```\n```\n{error}\n```"
    ).finding
    assert finding.summary.startswith("Passes on torch 1.0, fails in the nightly 1.1.dev1 since #7")
    assert finding.change.commit.sha == guilty
