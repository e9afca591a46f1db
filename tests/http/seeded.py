"""Jobs with chosen cells and findings, stored as a command in another process would store them."""

from contextlib import ExitStack
from dataclasses import replace

from bisectrix.bugs.filing import JobsAndBugs
from bisectrix.jobs.queue.claims import claim_job
from bisectrix.model.cell import Verdict
from bisectrix.model.evidence import Overrule
from bisectrix.model.finding import Finding
from bisectrix.model.job import CellDetail, JobCell, State
from bisectrix.model.request import JobRequest
from bisectrix.store.runs import RunStore
from bisectrix_runner.contract import Ending, Run

VERDICTS = {"p": "pass", "f": "fail", "k": "flaky", "o": "other", "u": "unbuildable"}
ERROR = "ValueError: wrong"


def seed(
    database,
    script,
    *lines,
    package="toy",
    state=State.DONE,
    finding=None,
    error=ERROR,
    output="",
    **options,
):
    """Each line is a verdict for release 1, 2 and so on, after its other axes: "gcc=7 p..f".

    A dot is untested, a dash is outside the job's range, and a capital is an overrule. With a
    finding it is a bisection. It is public unless told otherwise. Failing cells have a run
    only if it has an `output`. Gives the job's id.
    """
    store, cells = JobsAndBugs(database), []
    for line in lines:
        *pairs, letters = line.split()
        axes = dict(pair.split("=") for pair in pairs)
        for release, letter in enumerate(letters, 1):
            if letter not in ".-":
                cell = _cell(len(cells) + 1, {package: str(release), **axes}, letter, error)
                cells.append(CellDetail(cell))
    releases = [str(release) for release, letter in enumerate(letters, 1) if letter != "-"]
    options.setdefault("public", True)
    request = JobRequest(script=script, mode="bisect" if finding else "grid", **options)
    found = finding and Finding(**{"kind": "regression", "summary": "Found.", **finding})
    fields = {"releases": releases, "over": finding and package}
    if any(one.cell.failures for one in cells):
        name, _, message = error.partition(": ")
        symptom = {"kind": "failure", "name": name, "message": message}
        pattern = request.expect and {"kind": "pattern", "regex": request.expect}
        fields["reproduction"] = {"symptom": pattern or symptom}
    with ExitStack() as claim:
        job_id = store.add(
            request,
            request.title or script,
            package,
            on_id=lambda new: claim.enter_context(claim_job(database.path.parent, new)),
        )
        store.start(job_id)
        if output:
            run = RunStore(database).add(job_id, job_id, Run(Ending.EXITED, 0, stdout=output))
            cells = [
                replace(c, run_key=job_id, runs=[run]) if c.cell.failures else c for c in cells
            ]
        store.publish(job_id, fields, cells)
        store.finish(job_id, state, finding=found and found.model_dump(mode="json"))
    return job_id


def _cell(number, axes, letter, error):
    verdict = VERDICTS[letter.lower()]
    return JobCell(
        number=number,
        dependencies=axes.pop("dependencies", "of_the_day"),
        axes=axes,
        verdict=verdict,
        runs={"u": 0, "k": 4}.get(letter, 1),
        failures=letter in "fkP",
        detail=error if letter in "fkP" else "",
        overrule=Overrule(Verdict(verdict), "tester") if letter.isupper() else None,
    )
