"""A service and three runners, with real wheels and sandboxes, under each kind of fault."""

import random
import signal
import sys
import uuid
from dataclasses import dataclass

import pytest

from tests.fleet.fleet import LONG, PACKAGE, RELEASES, Fleet
from tests.support.fake_executor import until
from tests.support.netns import Network

pytestmark = [pytest.mark.ray, pytest.mark.bubblewrap]
JOINED = "Joined the service"
# So small a budget has no spare runs. The search may stop one of those, and then none is lost.
ONLY_NEEDED_RUNS = {"max_runs": 19, "stop_at": "release"}


@dataclass(frozen=True)
class Bug:
    """It is in the releases from `first` and before `fixed`, by their place in RELEASES."""

    first: int
    fixed: int = len(RELEASES)

    def script(self, seconds=0):
        return (
            f"import time, {PACKAGE}  # {uuid.uuid4()}, so that no stored run is reused\n"
            f"time.sleep({seconds})\n"
            f"assert not {self.first} <= {PACKAGE}.MINOR < {self.fixed}\n"
        )

    def check(self, job):
        release = dict(enumerate(RELEASES)).get
        finding = job["finding"]
        assert [finding[name] for name in ("kind", "last_good", "first_bad", "fixed_in")] == [
            "regression",
            release(self.first - 1),
            release(self.first),
            release(self.fixed),
        ]
        # A loss that was taken for evidence would show as `flaky` or `other`.
        for cell in job["cells"]:
            has_bug = self.first <= RELEASES.index(cell["axes"][PACKAGE]) < self.fixed
            assert cell["verdict"] == ("fail" if has_bug else "pass")


@pytest.fixture(scope="module")
def shared_fleet(tmp_path_factory, shared_cache):
    with Network() as network:
        fleet = Fleet(network, tmp_path_factory.mktemp("fleet"), shared_cache)
        fleet.serve()
        fleet.runners = [fleet.runner(name) for name in ("ada", "bo", "cy")]
        yield fleet
        for process in (*fleet.runners, fleet.service):
            process.stop()


@pytest.fixture
def fleet(shared_fleet):
    for runner in shared_fleet.runners:
        if runner.process.poll() is not None:
            runner.start()
    for runner in shared_fleet.runners:
        runner.wait_for(JOINED)
    return shared_fleet


def busy_runner(fleet):
    return until(lambda: next((one for one in fleet.runners if one.runs_a_script()), None), LONG)


def one_slow_run(fleet, seconds):
    job_id = fleet.submit(Bug(1).script(seconds), axes={PACKAGE: RELEASES[:1]})
    return job_id, busy_runner(fleet)


def test_a_runner_killed_mid_run(fleet):
    bug = Bug(2, 4)
    job_id = fleet.submit(bug.script(0.5))
    busy_runner(fleet).kill()
    job = fleet.finished(job_id)
    bug.check(job)
    assert job["stats"]["runs_lost"] >= 1


def test_a_runner_cut_off_and_back(fleet):
    bug = Bug(3)
    job_id = fleet.submit(bug.script(0.5), **ONLY_NEEDED_RUNS)
    runner = busy_runner(fleet)
    joins = runner.log.count(JOINED)
    runner.machine.unplug()
    try:
        job = fleet.finished(job_id)
    finally:
        runner.machine.plug()
    bug.check(job)
    assert job["stats"]["runs_lost"] >= 1
    runner.wait_for(JOINED, joins + 1)
    assert runner.process.poll() is None


def test_the_service_killed(fleet):
    bugs = [Bug(1, 3), Bug(4)]
    jobs = [fleet.submit(bug.script(0.3)) for bug in bugs]
    until(lambda: fleet.job(jobs[0])["stats"]["runs_executed"], LONG)
    joins = [runner.log.count(JOINED) for runner in fleet.runners]
    fleet.service.kill()
    fleet.serve()
    for bug, job_id in zip(bugs, jobs, strict=True):
        bug.check(fleet.finished(job_id))
    for runner, before in zip(fleet.runners, joins, strict=True):
        runner.wait_for(JOINED, before + 1)


def test_one_signal_drains_a_runner_and_a_second_ends_it(fleet):
    job_id, runner = one_slow_run(fleet, 2)
    assert runner.stop() == 0
    stats = fleet.finished(job_id)["stats"]
    assert (stats["runs_executed"], stats["runs_lost"]) == (1, 0)
    assert runner.machine.processes() == set()

    job_id, runner = one_slow_run(fleet, 10 * LONG)
    runner.process.send_signal(signal.SIGINT)
    runner.wait_for("Draining")
    assert runner.stop() == 0
    assert runner.machine.processes() == set()
    busy_runner(fleet)
    fleet.request("POST", f"/api/v1/jobs/{job_id}/cancel")
    until(lambda: not any(one.runs_a_script() for one in fleet.runners), LONG)


def test_a_wrong_token_is_refused_and_the_runner_loads_no_service(fleet):
    command = (sys.executable, "-X", "importtime", "-c", "from bisectrix.cli import main; main()")
    stranger = fleet.runner("stranger", command=command, token="not-the-token-of-this-cluster")
    assert stranger.process.wait(LONG) == 1
    assert "refused the token" in stranger.log
    assert "Traceback" not in stranger.log
    loaded = {line.rpartition("|")[2].strip() for line in stranger.log.splitlines()}
    assert "bisectrix_runner.execute" in loaded
    assert not loaded & {"fastapi", "starlette", "jinja2", "sqlalchemy", "sqlite3", "ray"}


def test_an_incompatible_runner_is_refused_on_both_sides(fleet):
    older = (
        "from bisectrix_runner import contract; contract.CONTRACT_VERSION = 0; "
        "from bisectrix.cli import main; main()"
    )
    runner = fleet.runner("older", command=(sys.executable, "-c", older))
    message = "The runner older has Bisectrix contract 0, and the service has"
    assert runner.process.wait(LONG) == 1
    assert message in runner.log
    fleet.service.wait_for(message)
    assert message in fleet.request("GET", "/runners").text


@pytest.mark.timeout(900)
def test_fifty_jobs_while_runners_are_killed_at_random(fleet):
    chance = random.Random(7)
    bugs = [Bug(*sorted(chance.sample(range(1, len(RELEASES) + 1), 2))) for _ in range(50)]
    jobs = [fleet.submit(bug.script(0.1), stop_at="release") for bug in bugs]

    def worth_killing():
        """An idle runner loses nothing, so while there is work, only busy ones are killed."""
        if fleet.job(jobs[-1])["state"] not in ("queued", "running"):
            return fleet.runners
        return [one for one in fleet.runners if one.runs_a_script()]

    # Paced by the jobs and not by the clock, so a fast machine sees as many kills as a slow one.
    kills, lost = chance.sample(range(40), 6), 0
    for number, (bug, job_id) in enumerate(zip(bugs, jobs, strict=True)):
        if number in kills:
            victim = chance.choice(until(worth_killing, LONG))
            chance.choice([victim.machine.power_off, victim.kill])()
            victim.process.wait()
            victim.start()
        job = fleet.finished(job_id, 600)
        bug.check(job)
        lost += job["stats"]["runs_lost"]
    assert lost
