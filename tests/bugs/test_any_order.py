"""No order of jobs, overrules and deletions gives a mark that its runs contradict."""

from contextlib import closing
from dataclasses import asdict

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from bisectrix.bugs.filing import JobsAndBugs
from bisectrix.bugs.grid import GridQuery, GridStore
from bisectrix.bugs.marks import Effect, Marks
from bisectrix.judge.choose.failures import choose_grid_failure
from bisectrix.judge.verdicts import Judge
from bisectrix.model.cell import Cell, Verdict
from bisectrix.model.evidence import Observed, Overrule
from bisectrix.model.job import CellDetail, JobCell, State
from bisectrix.model.request import JobRequest
from bisectrix.model.symptom import Pattern, Reproduction
from bisectrix.store.database import Database
from bisectrix.store.runs import RunStore
from bisectrix_runner.contract import Ending, Run
from tests.bugs.test_later_jobs import raising

RELEASES = "12345"
RUNS = {"p": Run(Ending.EXITED, 0), "f": raising("ValueError: no rows")}
RUNS["o"] = raising("OSError: broken", function="other")
# Each has its own history. Another Python or a variable may avoid the bug, or may not.
SETTINGS = ({"python": "3.12"}, {"python": "3.11"}, {"python": "3.12", "env.SAFE": "1"})

worlds = st.tuples(*[st.text("ppfffo", min_size=5, max_size=5)] * len(SETTINGS))
places = st.tuples(st.integers(0, len(SETTINGS) - 1), st.sampled_from(RELEASES))
patterns = st.sampled_from([None, None, "no rows", "no rowz"])
numbers = st.integers(0, 20)
new_jobs = st.tuples(
    st.just("run"), st.lists(places, min_size=2, max_size=8, unique=True), patterns
)
changes = st.one_of(
    new_jobs,
    new_jobs,
    st.tuples(st.just("overrule"), numbers, st.tuples(numbers, st.sampled_from([None, *"pfo"]))),
    st.tuples(st.just("expect"), numbers, patterns),
    st.tuples(st.sampled_from(["delete", "publish"]), numbers, st.booleans()),
)


class History:
    """Stores jobs as the loop of a grid does, with the judge's verdicts on the world's runs."""

    def __init__(self, database, world):
        self.database, self.world, self.store = database, world, JobsAndBugs(database)
        self.jobs = {}

    def apply(self, action, which, value):
        if action == "run":
            job_id = self.store.add(JobRequest(script="toy.check()", mode="grid"), "A bug", "toy")
            self.jobs[job_id] = {"places": which, "expect": value, "overrules": {}, "public": False}
            for number, place in enumerate(which):
                RunStore(self.database).add(job_id, f"{job_id}{number}", RUNS[self.did(place)])
            return self.judge(job_id)
        if not self.jobs:
            return None
        job_id, job = [*self.jobs.items()][which % len(self.jobs)]
        if action == "delete":
            del self.jobs[job_id]
            return self.store.delete(job_id)
        if action == "publish":
            job["public"] = value
            return self.store.set_public(job_id, value)
        if action == "overrule":
            job["overrules"][job["places"][value[0] % len(job["places"])]] = value[1]
        else:
            job["expect"] = value
        self.store.revise(job_id, self.store.get(job_id).request, None, keep_symptom=False)
        return self.judge(job_id)

    def did(self, place):
        return self.world[place[0]][RELEASES.index(place[1])]

    def judge(self, job_id):
        job, evidence = self.jobs[job_id], {}
        for place in job["places"]:
            verdict = {"p": "pass", "f": "fail", "o": "other"}.get(job["overrules"].get(place))
            overrule = verdict and Overrule(Verdict(verdict), "tester")
            cell = Cell.of({"toy": place[1], **SETTINGS[place[0]]})
            evidence[cell] = Observed((RUNS[self.did(place)],), overrule=overrule)
        symptom = Pattern(regex=job["expect"]) if job["expect"] else choose_grid_failure(evidence)
        records = []
        for number, (cell, seen) in enumerate(evidence.items()):
            judged = asdict(Judge(symptom, evidence).judgement(cell))
            own = JobCell(number=number, axes=cell.axes, overrule=seen.overrule, **judged)
            records.append(CellDetail(own, runs=seen.runs, run_key=f"{job_id}{number}"))
        stored = symptom and Reproduction(symptom=symptom).model_dump(mode="json")
        self.store.start(job_id)
        self.store.publish(job_id, {"releases": [*RELEASES], "reproduction": stored}, records)
        self.store.finish(job_id, State.DONE)

    def check(self, public_only):
        jobs = {n: job for n, job in self.jobs.items() if job["public"] or not public_only}
        ran = {place for job in jobs.values() for place in job["places"]}
        ruled = {p for job in jobs.values() for p, verdict in job["overrules"].items() if verdict}
        rows = GridStore(self.database, public_only=public_only).rows(GridQuery("toy"), 20)
        assert all(cell.job_id in jobs for row in rows for cell in row.cells)
        for letter, error in {"f": "no rows", "o": "broken"}.items():
            its_own = [row for row in rows if error in (row.symptom or "")]
            assert len(its_own) <= 1 or ruled, "one bug has two rows"
            for row in (row for row in its_own if not any(c.overrule for c in row.cells)):
                check_row(row, {place: self.did(place) for place in ran}, letter)
            for cell in (cell for one in its_own for cell in one.cells if not cell.overrule):
                place = SETTINGS.index({a: v for a, v in cell.axes.items() if v and a != "toy"})
                did = self.did((place, cell.axes["toy"]))
                assert (cell.verdict.shows_bug, cell.verdict == "pass") == (
                    did == letter,
                    did == "p",
                )


def check_row(row, ran, letter):
    marks = Marks(row, "toy")
    for release in RELEASES:
        here = {setting: did for (setting, at), did in ran.items() if at == release}
        spot = marks.by_release.get(release)
        if letter in here.values():
            assert spot.has_bug and spot.cell, f"{release} was seen to have the bug"
        elif spot and spot.has_bug is not None:
            wanted = letter if spot.has_bug else "p"
            lines = [
                [at for (s, at), did in ran.items() if (s, did) == (n, wanted)] for n in range(3)
            ]
            around = [n for n, own in enumerate(lines) if own and min(own) <= release <= max(own)]
            assert any(here.get(n, wanted) == wanted for n in around), (
                f"{release} has no runs for it"
            )
            if not spot.has_bug:
                assert spot.cell or not here, f"{release} is inferred over a real run"
                with_bug = {setting for (setting, _), did in ran.items() if did == letter}
                assert with_bug & {*around}, f"{release} passes only where the bug never showed"
    effects = marks.effects()
    assert not [
        at for one, at in effects if one is Effect.FIXES and (Effect.AFFECTS, at) in effects
    ]
    for name, values in row.passes_with.items():
        passed = {
            SETTINGS[setting].get(name, "") for (setting, _), did in ran.items() if did == "p"
        }
        assert {*values} <= passed, "nobody ran that workaround"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with closing(Database(tmp_path_factory.mktemp("home"))) as database:
        yield database


@settings(max_examples=20, phases=[Phase.generate])  # shrinking would take minutes
@given(worlds, new_jobs, st.lists(changes, min_size=3, max_size=8))
def test_no_mark_is_contradicted_by_its_runs(shared, world, first, later):
    history = History(shared, world)
    try:
        for change in (first, *later):
            history.apply(*change)
            history.check(public_only=False)
            history.check(public_only=True)
    finally:
        for job_id in history.jobs:
            history.store.delete(job_id)
    with shared.read() as session:
        assert not session.connection().exec_driver_sql("SELECT * FROM bug").all()
