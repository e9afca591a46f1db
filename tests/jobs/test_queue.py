from dataclasses import replace

import pytest

from bisectrix.jobs.queue.scheduler import next_to_start
from bisectrix.jobs.setup.job_setup import choose_platform
from bisectrix.model.errors import Unavailable
from bisectrix.model.request import JobRequest
from bisectrix.store.jobs import Unfinished
from bisectrix_runner.contract import SandboxKind
from tests.support.fake_executor import a_runner

DOCKER, BUBBLEWRAP, NONE = SandboxKind


@pytest.mark.parametrize(
    ("queue", "active", "started"),
    [
        ("a1 a2 a3 a4 a5 b1", "", "a1 b1 a2 a3"),
        ("a1 a2 a3 a4 b1 b2", "a1 a2 a3 a4", "b1"),
        ("A1 A2 A3 A4 a5", "", "A1 A2 a5"),
    ],
    ids=["owners take turns", "a new owner does not wait", "grids leave room"],
)
def test_the_queue_is_fair(queue, active, started):
    """A job is its owner's letter, a capital for a grid, and a number."""
    jobs = [Unfinished(name, name[0].lower(), name.isupper()) for name in queue.split()]
    assert [job.id for job in next_to_start(jobs, active.split(), 4)] == started.split()


def offering(*kinds, **more):
    return replace(a_runner(**more), sandboxes=dict.fromkeys(kinds, "base"))


@pytest.mark.parametrize(
    ("options", "runners", "kind"),
    [
        ({}, [offering(DOCKER, BUBBLEWRAP)], DOCKER),
        ({}, [offering(DOCKER), offering(BUBBLEWRAP, slots=8)], BUBBLEWRAP),
        ({"os": "debian12"}, [offering(DOCKER), offering(BUBBLEWRAP, slots=8)], DOCKER),
        ({"gpus": 1}, [offering(DOCKER, slots=8), offering(BUBBLEWRAP, gpus=["T4"])], BUBBLEWRAP),
        ({}, [offering(NONE, slots=8), offering(BUBBLEWRAP)], BUBBLEWRAP),
    ],
)
def test_the_platform_suits_the_job(options, runners, kind):
    assert choose_platform(JobRequest(script="pass", **options), runners).sandbox is kind


def test_without_a_sandbox_nothing_runs():
    runner = offering(missing_sandboxes={DOCKER: "No engine answers."})
    with pytest.raises(Unavailable, match="No engine answers"):
        choose_platform(JobRequest(script="pass"), [runner])
