import subprocess
import uuid

import pytest

from tests.support.cli import publish, verdicts

pytestmark = pytest.mark.bubblewrap

SHOWS_ITS_BASE = """#!/bin/sh
echo 'int main() { return __GNUC__; }' > version.cpp && g++ version.cpp && ./a.out
echo "gcc $? on Debian $(cut -d. -f1 /etc/debian_version)"
"""


def test_releases_by_a_variable(cli, index):
    publish(index, "pfup")
    script = cli.script("import os, sample\nif os.environ.get('MODE'):\n    sample.check()\n")
    axes = ["--axis", "sample=>=1.0,<1.3", "--axis", "env.MODE=,on", "--python", "3.11"]
    job = cli.json("grid", script, *axes)
    assert job["finding"] is None
    assert verdicts(job, "sample", "env.MODE") == {
        ("1.0", ""): "pass",
        ("1.0", "on"): "pass",
        ("1.1", ""): "pass",
        ("1.1", "on"): "fail",
        ("1.2", ""): "unbuildable",
        ("1.2", "on"): "unbuildable",
    }
    assert "MODE unset" in cli.run("show", job["id"]).stdout
    log = cli.run("show", job["id"], "--cell", "sample=1.1,env.MODE=on").stdout
    assert "sample==1.1" in log and "the sum is wrong" in log

    rejudged = cli.json("grid", script, *axes, "--expect", "something else")
    assert verdicts(rejudged, "sample", "env.MODE")["1.1", "on"] == "other"
    assert rejudged["stats"]["runs_executed"] == 1  # to see that the stored passes still hold


def test_pythons(cli):
    script = cli.script("import sys\nassert sys.version_info < (3, 11)\n")
    job = cli.json("grid", script, "--axis", "python=3.10,3.11")
    assert verdicts(job, "python") == {("3.10",): "pass", ("3.11",): "fail"}


def test_a_job_that_no_runner_fits_says_so_at_once(cli, index, script):
    publish(index, "pf")
    job = cli.json("bisect", script, "--gpus", "64", code=1)
    assert job["finding"]["kind"] == "inconclusive"
    assert "64 GPUs" in job["finding"]["summary"]
    assert set(verdicts(job, "sample").values()) == {"unrunnable"}
    assert (job["stats"]["runs_executed"], job["stats"]["environments_built"]) == (0, 0)


@pytest.mark.docker
@pytest.mark.timeout(600)
def test_two_bases_by_two_compilers(cli):
    script = cli.script(SHOWS_ITS_BASE, "repro.sh")
    axes = ["--axis", "os=debian12,debian13", "--axis", "gcc=11,12"]
    job = cli.json("grid", script, *axes, "--sandbox", "docker", "--expect", "gcc 11 on Debian 13")
    for cell in job["cells"]:
        [run] = cli.json("show", job["id"], "--cell", cell["number"])["runs"]
        assert run["stdout"] == "gcc {gcc} on Debian {0}\n".format(
            cell["axes"]["os"][-2:], **cell["axes"]
        )
    assert verdicts(job, "os", "gcc") == {
        ("debian12", "11"): "pass",
        ("debian12", "12"): "pass",
        ("debian13", "11"): "fail",
        ("debian13", "12"): "pass",
    }


@pytest.mark.docker
@pytest.mark.timeout(600)
def test_an_exported_cell_fails_without_bisectrix(cli, index):
    publish(index, "pf")
    cli.settings["index"] = index.folder
    script = cli.script(
        "import os, sample\nprint(os.environ['NOTE'], open('x.txt').read())\nsample.check()\n"
    )
    cli.script("beside", "x.txt")
    note = 'a "b" $HOME \\\nRUN false'
    options = ["--python", "3.11", "--env", f"NOTE={note}", "--file", "x.txt"]
    job = cli.json("bisect", script, *options)
    cli.run("export", job["id"], "--output", "out")
    tag = f"bisectrix-test-{uuid.uuid4().hex}"
    try:
        build = ["docker", "build", "--network=host", "--force-rm", "-t", tag, cli.folder / "out"]
        subprocess.run(build, check=True)
        run = subprocess.run(
            ["docker", "run", "--rm", "--network=none", tag], capture_output=True, text=True
        )
    finally:
        subprocess.run(["docker", "rmi", tag], capture_output=True)
    assert (run.returncode, run.stdout) == (1, f"{note} beside\n")
    assert "ValueError: the sum is wrong" in run.stderr
    assert "in the way" in cli.run("export", job["id"], "--output", "out", code=2).stderr
