"""An index that never answers, and one that needs a password."""

import secrets
import signal
import socket
import threading

import pytest

from bisectrix_runner.config import RunnerConfig
from bisectrix_runner.environments.cache import Lease
from bisectrix_runner.environments.entries import CacheKind
from tests.runner.support import seed_cache
from tests.support.cli import BUG, FINE, Cli, boundary
from tests.support.service import Service

pytestmark = pytest.mark.bubblewrap
SCRIPT = "import sample\nsample.check()\n"


def test_a_silent_index_holds_up_no_submission_and_no_stop(tmp_path, shared_cache):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/simple"
        cli = Cli(tmp_path, shared_cache, index=url)
        command = cli.start("bisect", cli.script(SCRIPT))
        with (
            silent.accept()[0],
            Service(
                tmp_path / "served", shared_cache, index=url, sandbox="bubblewrap", retries=0
            ) as service,
        ):
            service.client.timeout = 40
            job_id = service.submit(SCRIPT)
            command.send_signal(signal.SIGINT)
            command.communicate(timeout=30)
            assert command.returncode == 130
            service.process.terminate()
            assert service.process.wait(30) == 0
    cli.settings["home"] = service.home
    assert cli.json("show", job_id)["state"] in ("queued", "running")


def test_wheels_from_behind_a_password_stay_within_the_budget(tmp_path, index, shared_cache):
    for number, source in enumerate([FINE, FINE, BUG, BUG]):
        index.add("sample", f"1.{number}", source, files={"data": secrets.token_hex(1 << 19)})
    cache = seed_cache(shared_cache, tmp_path / "cache")
    cli = Cli(tmp_path, cache, index=index.url.replace("//", "//me:secret@"), retries=0)
    # Nothing fits but what is in use. Python is kept in use, or it would be fetched again.
    cli.settings["cache_budget"] = "1K"
    with Lease(RunnerConfig(cache), threading.Event()) as lease:
        for kind in (CacheKind.PYTHON, CacheKind.TOOL):
            for entry in cache.glob(f"{kind}/*"):
                lease.find(kind, entry.name)
        job = cli.json("bisect", cli.script(SCRIPT), "--python", "3.11", "--stop-at", "first-bad")
        assert boundary(job) == ("regression", "1.1", "1.2", None)
        cli.run("cache", "prune")
    assert [path for path in cache.rglob("sample-*.whl") if path.is_file()] == []
