"""Does my wheel, or my branch, fix it? On the command line, over REST and on a pull request."""

import pytest

from bisectrix.model.visitors import public_job
from bisectrix.report.markdown import markdown
from tests.support.cli import Cli
from tests.support.fake_executor import until
from tests.support.github import SECRET, GitHub, payload, signed
from tests.support.history import SCRIPT, core
from tests.support.service import Service
from tests.support.wheels import build_wheel

pytestmark = pytest.mark.bubblewrap

BACKEND = """\
import glob, os, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(os.path.join(folder, "gadget-2-py3-none-any.whl"), "w") as wheel:
        for path in glob.glob("gadget/*.py"):
            wheel.write(path)
        info = "gadget-2.dist-info/"
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: gadget\\nVersion: 2\\n")
        about = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
        wheel.writestr(info + "WHEEL", about)
        wheel.writestr(info + "RECORD", "")
    return "gadget-2-py3-none-any.whl"
"""
PYPROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.fixture
def verify(open_app):
    def verify(job, wheel=None, ref=None):
        jobs = open_app().jobs
        with jobs.running(jobs.verification(job.id, wheel, ref, None)) as worker:
            worker.ended.wait()
        return jobs.store.get(worker.job_id)

    return verify


def own_wheel(history, tmp_path, text, version="1.1", **more):
    return history.wheel(tmp_path / "own", version, {"gadget/core.py": text}, **more)


def test_a_wheel_passes_fails_or_fails_otherwise(history, guilty, bisect, tmp_path, shared_cache):
    job = bisect(stop_at="release")
    cli = Cli(tmp_path, shared_cache, index=history.index_folder)
    for text, verdict in (
        (core(), "pass"),
        (core(offset="1"), "fail"),
        (core(add="1 / 0"), "other"),
    ):
        wheel = own_wheel(history, tmp_path, text)  # each has the name of the published wheel
        checked = cli.json("verify", job.id, "--wheel", wheel, code=int(verdict != "pass"))
        assert (checked["verdict"], checked["cells"]) == (verdict, [])
    assert "ZeroDivisionError" in checked["finding"]["summary"]
    assert bisect(stop_at="release").finding.summary == job.finding.summary

    (tmp_path / "empty.whl").write_text("")
    other = build_wheel(tmp_path / "own", "another", "1.0")
    for arguments, words in [
        (["--wheel", tmp_path / "empty.whl"], "not a wheel"),
        (["--wheel", other], "Give a wheel of gadget"),
        ([], "Give either"),
    ]:
        assert words in cli.run("verify", job.id, *arguments, code=2).stderr


def test_a_wheels_own_requirements_are_installed(history, bisect, verify, tmp_path):
    for version in ("1.0", "2.0"):
        build_wheel(history.index_folder, "helper", version)
    history.release("1.0", requires=["helper<2"])
    history.commit("Speed up add", core=core(add="sum(numbers) + 1"))
    history.release("1.1", requires=["helper<2"])
    text = core(offset="int(helper.__version__ != '2.0')", top="import helper")
    wheel = own_wheel(history, tmp_path, text, "1.2.dev0+mine", requires=["helper>=2"])
    assert verify(bisect(stop_at="release"), wheel).verdict == "pass"


def test_a_pass_does_not_count_where_the_bug_does_not_show(
    history, guilty, bisect, verify, tmp_path
):
    job = bisect(stop_at="release")
    history.wheel(history.index_folder, "1.1", {"gadget/core.py": core(add="sum(list(numbers))")})
    checked = verify(job, own_wheel(history, tmp_path, core()))
    assert checked.verdict == "other"
    assert "gadget 1.1 does not show the bug here either" in checked.finding.summary

    next(history.index_folder.glob("gadget-1.1-*")).unlink()
    checked = verify(job, own_wheel(history, tmp_path, core()))
    [why] = [cell.detail for cell in checked.experiments if not cell.runs]
    assert why in checked.finding.summary and "cannot be run beside it" in markdown(checked)
    assert why not in public_job(checked).finding.summary, "it may name the operator's index"


def test_a_ref_is_built_or_else_laid_over_the_release(history, guilty, bisect, verify):
    job = bisect(stop_at="release")
    laid = history.commit("Correct add", core=core())
    history.commit("In C", {"fast.c": ""})
    assert "compiled code differs" in verify(job, ref="main").finding.summary
    history.commit("Packaging", {"backend.py": BACKEND, "pyproject.toml": PYPROJECT})
    checks = [verify(job, ref=ref) for ref in ("main", laid, "v1.1", "nonsense")]
    assert [one.verdict for one in checks] == ["pass", "pass", "fail", "other"]
    assert "was built from source" in checks[0].notes[-1]
    assert "were laid over 1.1" in checks[1].notes[-1]


def test_over_rest_and_on_a_pull_request(history, guilty, git_server, tmp_path, shared_cache):
    settings = {"sandbox": "bubblewrap", "index": history.index_folder, "max_wheel_size": "100K"}
    settings |= {"repo_hosts": git_server.host, "github_webhook_secret": SECRET}
    with (
        GitHub() as github,
        Service(
            tmp_path / "home",
            shared_cache,
            github_api=github.url,
            github_token=github.token,
            **settings,
        ) as service,
    ):

        def comment(text, body, number, **more):
            data = payload("created", body, comment=text, number=number, **more)
            service.anonymous.post("/webhooks/github", **signed(data)).raise_for_status()

        def said(words, number):
            return until(lambda: [text for text in github.said(number) if words in text], 120)[0]

        comment(f"/bisect --python 3.11 --repo {git_server.url}", f"```python\n{SCRIPT}```", 1)
        said("fails from 1.1", 1)
        [found] = service.client.get("/api/v1/jobs").json()["jobs"]
        assert found["finding"]["change"]["commit"]["sha"] == guilty
        route, grid = f"/api/v1/jobs/{found['id']}/verify", "/api/v1/grid?package=gadget"
        before = service.client.get(grid).raise_for_status().json()

        wheel = own_wheel(history, tmp_path, core()).read_bytes()
        assert service.anonymous.post(f"{route}/wheel", content=wheel).status_code == 401
        for content, status in ((b"no wheel", 422), (bytes(200_000), 413)):
            assert service.client.post(f"{route}/wheel", content=content).status_code == status
        checks = [
            service.client.post(f"{route}/wheel?wait=120", content=wheel).json() for _ in "12"
        ]
        assert [(one["verdict"], one["stats"]["runs_reused"]) for one in checks] == [
            ("pass", 0)
        ] * 2
        assert checks[1]["stats"]["environments_built"] == 1, "not even that is shared"
        until(lambda: not list((tmp_path / "home/files").iterdir()))
        assert service.client.get(grid).json() == before
        assert service.client.get(f"/jobs/{checks[0]['id']}").status_code == 200
        assert service.client.post("/api/v1/jobs", json=checks[0]["request"]).status_code == 422

        assert (
            service.client.post(f"{route}?wait=120", json={"ref": "v1.1"}).json()["verdict"]
            == "fail"
        )
        in_form = service.client.post(f"/checks/{found['id']}", data={"ref": " v1.0 "})
        assert service.ended(in_form.headers["location"].rpartition("/")[2])["verdict"] == "pass"
        elsewhere = {"ref": "main", "repo": "https://other.test/a/b"}
        assert service.client.post(route, json=elsewhere).status_code == 422

        history.git("switch", "--quiet", "--detach")
        fix = history.commit("Correct add", core=core())
        history.git("update-ref", "refs/pull/2/head", fix)
        github.pulls[2] = {
            "head": {"sha": fix},
            "base": {"repo": {"clone_url": git_server.url + ".git"}},
        }
        pull = {"issue": {"pull_request": {}}}
        comment("/verify", "Fixes #1", 4, sender="reader", **pull)
        comment("/verify", "No issue is named.", 3, **pull)
        comment("/verify", "See #3. Fixes #1", 2, **pull)
        assert fix[:12] in said("passes, where gadget 1.1 has the bug", 2)
        said("names no issue", 3)
        assert not github.said(4)
