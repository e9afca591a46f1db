"""A repository is a stranger's input, and one that cannot be had costs only the commit."""

import random
import shutil
import threading
from contextlib import ExitStack

import pytest

from bisectrix.changes.git import repository
from bisectrix.changes.git.command import GitFailed
from bisectrix.changes.git.layout import tag_of
from bisectrix.changes.git.repository import LocalRepository, RemoteRepository, is_allowed
from bisectrix.changes.git.suspects import rank_suspects
from bisectrix.inputs.options import parse_request
from bisectrix.model.errors import BadInput
from bisectrix.settings import load_settings
from bisectrix.store.jobs import Sender
from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.environments.cache import Cache, Lease
from bisectrix_runner.obstacles import NoRunError
from tests.support.git_server import GitServer
from tests.support.history import SCRIPT, core
from tests.support.wheels import build_wheel


@pytest.fixture
def clone(git_server, tmp_path):
    with ExitStack() as stack:

        def clone(url=git_server.url, cancel=None, **given):
            settings = load_settings(cache=tmp_path / "cache", repo_hosts=git_server.host, **given)
            lease = stack.enter_context(
                Lease(settings.runner_config(), cancel or threading.Event())
            )
            return RemoteRepository(url, settings, lease)

        clone.release = stack.close
        yield clone


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://forge.test/a/b", True),
        ("https://Forge.test/a/b.git", True),
        ("http://forge.test/a/b", False),
        ("https://forge.test:8443/a/b", False),
        ("https://forge.test.other.test/a/b", False),
        ("https://forge.test@other.test/a/b", False),
        ("https://me:secret@forge.test/a/b", False),
        ("ssh://forge.test/a/b", False),
        ("file:///a/b", False),
        ("/a/b", False),
        ("https://none/a/b", False),
    ],
)
def test_only_https_on_a_listed_host_is_allowed(url, allowed):
    assert is_allowed(url, load_settings(repo_hosts="forge.test none")) is allowed


@pytest.mark.bubblewrap
def test_the_repository_in_the_metadata_is_cloned_if_its_host_is_allowed(
    history, git_server, bisect
):
    metadata = ["Project-URL: Docs, https://docs.test/a/b", f"Project-URL: Code, {git_server.url}/"]
    history.release("1.0", metadata=metadata)
    guilty = history.commit("Speed up add (#12)", core=core(add="sum(numbers) + 1"))
    history.release("1.1", metadata=metadata)

    header = f'# /// script\n# [tool.bisectrix]\n# repo = "{git_server.url}"\n# ///\n'
    finding = bisect(header + SCRIPT, own_repo=None).finding
    assert (finding.change.functions, finding.change.commit) == (["gadget/core.py:add"], None)
    assert "repo_hosts" in finding.notes[0] and not git_server.requests

    commit = bisect(own_repo=None, settings={"repo_hosts": git_server.host}).finding.change.commit
    assert (commit.sha, commit.pull_request_url) == (guilty, f"{git_server.url}/pull/12")


@pytest.mark.bubblewrap
def test_a_silent_server_costs_the_commit_and_is_asked_once(
    history, guilty, git_server, bisect, monkeypatch
):
    history.commit("Correct add", core=core())
    history.release("1.2")
    monkeypatch.setattr(repository, "_SECONDS_TO_ANSWER", 1)
    git_server.is_silent = True
    finding = bisect(own_repo=git_server.url).finding
    assert (finding.first_bad, finding.fix.functions) == ("1.1", ["gadget/core.py:add"])
    assert (finding.change.commit, finding.fix.commit) == (None, None)
    [note] = finding.notes
    assert "for the bug or its fix" in note and "cannot be reached" in note
    assert len(git_server.requests) <= 1


@pytest.mark.bubblewrap
def test_a_dependencys_repository_is_not_blamed_for_lacking_the_fix(guilty, bisect, tmp_path):
    uses = (
        "from gadget.core import total as theirs\n\ndef total(numbers):\n    return {}(numbers)\n"
    )
    metadata = ["Project-URL: Source, https://codeberg.org/made/up"]
    for version, bound, adds in (
        ("1.0", "<1.1", "theirs"),
        ("1.1", "", "theirs"),
        ("1.2", "", "sum"),
    ):
        more = {"requires": [f"gadget{bound}"], "metadata": metadata}
        build_wheel(tmp_path / "wheels", "front", version, uses.format(adds), **more)
    script = "import front\nassert front.total([1, 2]) == 3\n"
    finding = bisect(script, settings={"repo_hosts": "none"}).finding
    assert finding.change.commit.sha == guilty
    assert "made/up is not cloned" in finding.notes[0], "the package's own is asked for instead"


@pytest.mark.bubblewrap
def test_nothing_in_a_repositorys_configuration_is_run(history, guilty, bisect, tmp_path):
    mark, program = tmp_path / "was-run", tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {mark}\ncat\n")
    program.chmod(0o755)
    (history.folder / ".git/info/attributes").write_text("* filter=x diff=x merge=x\n")
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        (history.folder / ".git/hooks" / hook).symlink_to(program)
    for name in (
        "core.fsmonitor",
        "core.pager",
        "filter.x.smudge",
        "diff.x.textconv",
        "gpg.program",
    ):
        history.git("config", name, str(program))
    assert bisect().finding.change.commit.sha == guilty
    assert not mark.exists()


def test_a_clone_is_shared_and_is_evicted_like_the_rest_of_the_cache(
    guilty, git_server, clone, tmp_path
):
    assert clone().commit_of("refs/tags/v1.1") == guilty
    git_server.requests.clear()
    assert clone().commit_of("refs/tags/v1.1") == guilty
    assert len(git_server.requests) == 4, "it only sees that the server answers, and lists the tags"
    assert clone().commit_of("main") == clone().commit_of(guilty) == guilty

    cache = Cache(load_settings(cache=tmp_path / "cache", cache_budget=1).runner_config())
    assert cache.prune() == 0, "it is in use"
    clone.release()
    assert cache.prune() > 0 and cache.usage()["sources"].bytes == 0


def test_a_clone_over_the_limit_leaves_nothing_and_is_not_begun_again(
    history, git_server, clone, tmp_path
):
    history.commit("Data", {"data.txt": random.Random(0).randbytes(400_000).hex()})
    git_server.filters = False
    for is_first in (True, False):
        limited = clone(max_repo_size="200K")
        git_server.requests.clear()
        with pytest.raises(GitFailed, match="over the limit of 200"):
            limited.commit_of("main")
        assert bool(git_server.requests) == is_first
    assert not list(tmp_path.glob("cache/sources/*/root/objects/pack/*"))
    assert clone().commit_of("main") == history.git("rev-parse", "main")


def test_only_the_files_that_are_read_are_fetched(history, git_server, clone):
    first = history.commit("Data", {"data.txt": random.Random(0).randbytes(400_000).hex()})
    history.commit("Small data", {"data.txt": "small", "fast.c": "int add_up;"})
    history.git("update-ref", "refs/pull/7/head", history.commit("Edit", {"fast.c": "int total;"}))
    remote = clone(max_repo_size="200K")
    last = remote.commit_of("pull/7/head")
    assert last in rank_suspects(
        remote.git.patches([f"{first}..{last}"], ["*.c"]), ["total"], "", ""
    )
    assert b"small" in remote.git.archive(last)
    with pytest.raises(GitFailed, match="over the limit"):
        remote.git.blobs([remote.git.tree(first)["data.txt"]])


def test_the_hashes_are_sha1_where_git_would_choose_sha256(guilty, clone, tmp_path, monkeypatch):
    git = f'GIT_DEFAULT_HASH=${{GIT_DEFAULT_HASH:-sha256}} exec {shutil.which("git")} "$@"'
    (tmp_path / "git").write_text(f"#!/bin/sh\n{git}\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert clone().commit_of("main") == guilty


def test_a_cancelled_job_does_not_wait_for_the_server(git_server, clone):
    clone()
    git_server.is_silent, cancel = True, threading.Event()
    threading.Timer(0.2, cancel.set).start()
    with pytest.raises(NoRunError, match="cancelled"):
        clone(cancel=cancel)


def test_a_redirect_is_followed_only_to_an_allowed_host(
    history, guilty, git_server, clone, tmp_path
):
    old = f"https://{git_server.host}/old/name"
    git_server.moved = {"/old/name": git_server.url}
    assert clone(old).tags == ["v1.0", "v1.1"]
    with GitServer(history.folder, tmp_path / "other.pem") as other:
        git_server.moved = {"/old/name": other.url}
        with pytest.raises(GitFailed, match="301"):
            clone(old)
        assert not other.requests


@pytest.mark.parametrize("ref", ["--upload-pack=x", "a:b", "*", "no-such-branch", ""])
def test_a_ref_is_only_ever_a_name(clone, history, tmp_path, ref):
    local = LocalRepository(
        history.folder, tmp_path / "bare", Lease(RunnerConfig(tmp_path), threading.Event())
    )
    for one in (clone(), local):
        with pytest.raises(GitFailed, match="branch"):
            one.commit_of(ref)


@pytest.mark.parametrize(
    ("version", "tags", "expected"),
    [
        ("1.2.0", ["v1.2", "v1.2.0rc1", "v1.20"], "v1.2"),
        ("1.2+cpu", ["1.2"], "1.2"),
        ("1.2", ["rel_1_2"], "rel_1_2"),
        ("1.2", ["other-1.2", "gadget-v1.2", "v1.2"], "gadget-v1.2"),
        ("1.2", ["a-plugin/1.2", "v1.2"], "v1.2"),
        ("1.2.post0", ["1.2"], "1.2"),
        ("1.2rc1", ["v1.2.0-rc.1", "v1.2"], "v1.2.0-rc.1"),
    ],
)
def test_a_releases_tag_is_found(history, tmp_path, version, tags, expected):
    for tag in ("latest", *tags):
        history.git("tag", tag)
    local = LocalRepository(
        history.folder, tmp_path / "bare", Lease(RunnerConfig(tmp_path), threading.Event())
    )
    assert tag_of(local.tags, "gadget", version) == expected


@pytest.mark.parametrize("option", [{"repo": "https://other.test/a/b"}, {"own_repo": "/srv/repo"}])
def test_the_service_refuses_another_host_and_a_path(open_app, guilty, option):
    with pytest.raises(BadInput, match="repo"):
        open_app().jobs.submit(parse_request({"script": SCRIPT} | option), Sender("someone"))
