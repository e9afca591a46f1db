"""Jobs that load models, against a hub on loopback."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from bisectrix.model.job import State
from bisectrix.propose import extract, to_request
from bisectrix.report.export import export
from bisectrix.report.markdown import markdown
from bisectrix_runner.contract import Ending, Run
from tests.support.cli import Cli
from tests.support.hub import TOKEN, Hub

TINY = {"config.json": "{}", "tokenizer.json": "words", "model.safetensors": "w" * 5000}


def loads(name, kind="AutoTokenizer"):
    return f"import sample\nsample.{kind}.from_pretrained({name!r})\nsample.check()\n"


def mounted(task):
    return {file.path: file for mount in task.mounts for file in mount.files}


@pytest.fixture
def hub(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    with Hub() as hub:
        hub.push("org/tiny", TINY)
        for access in ("gated", "private"):
            hub.push(f"org/{access}", TINY, access)
        yield hub


@pytest.fixture
def bench(open_bench, hub):
    return open_bench(hub_endpoint=hub.url, max_hub_size="4K")


def test_files_are_fetched_once_and_a_new_commit_is_a_new_run(bench, hub):
    first = bench.run(script=loads("org/tiny"))
    assert first.finding.first_bad == "1.2"
    assert [one.commit for one in first.hub] == [hub.repositories["org/tiny"].main]
    assert bench.run(script=loads("org/tiny")).stats.runs_reused >= first.stats.runs_executed
    assert sorted(hub.downloads) == ["config.json", "tokenizer.json"]

    commit = hub.push("org/tiny", TINY | {"README.md": "new"})
    later = bench.run(script=loads("org/tiny"))
    assert (later.stats.runs_reused, later.hub[0].commit) == (0, commit)
    assert f"org/tiny@{commit}" in markdown(later)
    pinned = bench.run(script=loads("org/tiny"), hub=[f"org/tiny@{first.hub[0].commit}"])
    assert pinned.hub[0].commit == first.hub[0].commit


def test_a_job_that_is_judged_again_keeps_its_commit(bench, hub):
    job = bench.run(script=loads("org/tiny"))
    hub.push("org/tiny", {"tokenizer.json": "others"})
    with bench.jobs.serving():
        bench.jobs.revise(job.id, {"expect": "wrong"}, None)
        again = bench.ended(job.id)
    assert (again.hub, again.stats.runs_executed) == (job.hub, job.stats.runs_executed)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (loads("org/gated"), "org/gated is gated"),
        (loads("org/private"), "org/private is not on the hub, or is private"),
        (loads("org/missing"), "org/missing is not on the hub"),
        (
            loads("org/tiny", "AutoModel"),
            "needs 4.9 KB in 3 files of org/tiny, and the limit is 4.0",
        ),
        (loads("org/tiny").replace("')", "', revision='v9')"), "has no revision v9"),
    ],
)
def test_a_strangers_job_is_refused_before_any_run_or_download(bench, hub, script, words):
    with bench.jobs.serving():
        job = bench.ended(bench.submit(script=script))
    assert words in job.error
    assert (bench.pool.tasks, hub.downloads, hub.tokens) == ([], [], {None})


@pytest.mark.parametrize("name", ["org/gated", "org/private"])
def test_the_owners_token_opens_a_model_for_the_owner_alone(bench, name):
    job = bench.run(script=loads(name))
    assert job.finding.first_bad == "1.2"
    assert TOKEN not in repr(bench.pool.tasks) + job.model_dump_json()
    # Its files are in the cache now, and its commit is in the job.
    with bench.jobs.serving():
        bench.jobs.revise(job.id, {"expect": "wrong"}, None)
        assert name in bench.ended(job.id).error
        assert name in bench.ended(bench.submit(script=loads(name))).error


@pytest.mark.parametrize(
    ("header", "options", "is_refused"),
    [
        ("", {}, True),
        ('# /// script\n# [tool.bisectrix]\n# hub = ["org/private"]\n# ///\n', {}, True),
        ("", {"hub": ["org/private"]}, False),
    ],
)
def test_a_report_gets_the_token_only_for_what_the_owner_names(bench, header, options, is_refused):
    text = f"```python\n{header}{loads('org/private')}```\n\nValueError: wrong\n"
    options = options | {"package": "sample", "python": "3.11", "stop_at": "release"}
    with bench.jobs.running(to_request(extract(text), options)) as worker:
        worker.ended.wait()
    job = bench.jobs.store.get(worker.job_id)
    assert ("is private" in job.finding.summary, not bench.pool.tasks) == (is_refused, is_refused)


@pytest.mark.parametrize(
    "served",
    [
        {"model.safetensors": b"x" * 5000},
        {"model.safetensors": b"w" * 9000},
        {"config.json": b"[]"},
    ],
)
def test_a_file_that_is_not_as_listed_is_not_used(open_bench, hub, served):
    hub.served = served
    bench = open_bench(hub_endpoint=hub.url)
    assert "is not as the hub lists it" in bench.run(script=loads("org/tiny", "AutoModel")).error
    assert not bench.pool.tasks


def test_an_outage_is_no_refusal_and_none_needs_no_hub(bench, hub):
    hub.status = 503
    job = bench.run(script=loads("org/tiny"))
    assert (job.state, "it answered 503" in job.error) == (State.FAILED, True)
    assert bench.run(script=loads("org/tiny"), hub=["none"]).finding.first_bad == "1.2"
    assert not mounted(bench.pool.tasks[0])


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize("where", ["/revision", "/tree", "/resolve"])
def test_a_web_page_from_the_hub_is_an_outage(bench, hub, where, status):
    hub.page, hub.status = where, status
    job = bench.run(script=loads("org/tiny"))
    assert job.state is State.FAILED and job.error.lower().endswith("try again.")


def test_a_path_that_leaves_the_repository_is_refused(bench, hub):
    hub.push("org/tiny", {"../../config.json": "{}"})
    assert "path is not a plain one" in bench.run(script=loads("org/tiny")).error


def test_the_cache_evicts_a_model_and_fetches_it_again(open_bench, hub, tmp_path):
    bench = open_bench(hub_endpoint=hub.url, cache=tmp_path / "cache", cache_budget="8K")
    hub.push("org/other", {"model.safetensors": "o" * 5000})
    for name in ("org/tiny", "org/other", "org/tiny"):
        bench.run(script=loads(name, "AutoModel"))
    assert hub.downloads.count("model.safetensors") == 3
    assert sum(file.stat().st_size for file in (tmp_path / "cache/files").iterdir()) < 8 << 10


def test_a_release_that_cannot_read_the_weights_is_a_hole(open_bench, hub, index):
    for version in ("4.20.0", "4.30.0"):
        index.add("transformers", version)
    bench = open_bench(hub_endpoint=hub.url)
    bench.pool.decide = lambda _: Run(Ending.EXITED, 0)
    script = "import transformers\ntransformers.AutoModel.from_pretrained('org/tiny')"
    job = bench.run(script=script, axes={"transformers": ["4.20.0", "4.30.0"]})
    assert [cell.verdict for cell in job.cells] == ["unbuildable", "pass"]
    assert "only safetensors" in job.cells[0].detail


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("transformers", "4.21.3", "4.22.0"), ("diffusers", "0.13.1", "0.14.0")],
)
def test_a_release_with_a_cache_of_its_own_gets_a_folder(bench, index, name, old, new):
    for version in (old, new):
        index.add(name, version)
    bench.pool.decide = lambda _: Run(Ending.EXITED, 0)
    script = f"import {name}\n{name}.AutoConfig.from_pretrained('org/tiny')"
    bench.run(script=script, axes={name: [old, new]})
    has_folder = {
        task.lock.versions[name]: "folders/org--tiny/config.json" in mounted(task)
        for task in bench.pool.tasks
    }
    assert has_folder == {old: True, new: False}


@pytest.mark.parametrize(
    ("error", "is_the_bug"),
    [
        ("OfflineModeIsEnabled: Cannot reach the hub: offline mode is enabled.", False),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'org/tiny'", False),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'saved/vocab.txt'", True),
    ],
)
def test_a_release_that_cannot_work_offline_is_not_blamed(bench, index, error, is_the_bug):
    for version in ("4.57.1", "4.57.2"):
        index.add("transformers", version)
    stderr = f"""Traceback (most recent call last):
  File "/work/repro.py", line 2, in <module>
    transformers.AutoTokenizer.from_pretrained('org/tiny')
  File "/bisectrix/env/site-packages/transformers/base.py", line 9, in from_pretrained
    files = list_files(name)
{error}
"""
    runs = {"4.57.1": Run(Ending.EXITED, 0), "4.57.2": Run(Ending.EXITED, 1, stderr=stderr)}
    bench.pool.decide = lambda task: runs[task.lock.versions["transformers"]]
    script = "import transformers\ntransformers.AutoTokenizer.from_pretrained('org/tiny')"
    finding = bench.run(script=script, package="transformers").finding
    assert (finding.first_bad, finding.untested) == (
        ("4.57.2", []) if is_the_bug else (None, ["4.57.2"])
    )
    cells = bench.run(script=script, axes={"transformers": [*runs]}).cells
    assert [cell.verdict for cell in cells] == ["pass", "fail" if is_the_bug else "other"]


def test_an_export_fetches_what_the_runs_had(bench, hub, tmp_path):
    job = bench.run(script=loads("org/tiny").replace("')", "', cache_dir='.')"))
    hub.push("org/tiny", {"tokenizer.json": "others"})
    detail = replace(bench.jobs.store.cell(job.id, job.cells[0].number), runs=[])
    files = export(job, detail, bench.app.settings)
    for name in ("hub.py", "hub.json"):
        (tmp_path / name).write_bytes(files[f"setup/{name}"])
    subprocess.run([sys.executable, "hub.py", "hub.json", "out"], cwd=tmp_path, check=True)
    root = tmp_path / "out"
    made = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
    assert made == mounted(bench.pool.tasks[0]).keys()
    assert Path(root, "folders/org--tiny/tokenizer.json").read_text() == "words"
    assert b"ln -sT /bisectrix/hub/folders/org--tiny org/tiny" in files["run.sh"]
    assert b"COPY --from=hub" in files["Dockerfile"]


@pytest.mark.bubblewrap
def test_a_real_run_sees_a_data_set_and_a_private_model_but_no_token(hub, tmp_path, shared_cache):
    configs = [{"config_name": "a", "data_files": [{"split": "train", "path": "a/*"}]}]
    hub.push("datasets/org/rows", {"a/1.csv": "x\n1\n", "b/1.csv": "x\n2\n"}, configs=configs)
    cli = Cli(tmp_path, shared_cache, hub_endpoint=hub.url)
    script = f"""import os
cached = os.environ["HF_HUB_CACHE"] + "/models--org--private"
commit = open(cached + "/refs/main").read()
assert open(cached + "/snapshots/" + commit + "/tokenizer.json").read() == "words"
assert os.listdir("org/rows") == ["a"]
assert not any({TOKEN!r} in value for value in os.environ.values())
"""
    names = ["--hub", "org/private", "--hub", "datasets/org/rows"]
    job = cli.json("grid", cli.script(script), "--axis", "python=3.11", *names)
    assert [cell["verdict"] for cell in job["cells"]] == ["pass"]
