"""The front page with its list of jobs, and a job's page with its buttons."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import islice, product
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from packaging.utils import canonicalize_name

from bisectrix.http.api.common import Offset
from bisectrix.http.pages.forms import Form, form_page
from bisectrix.http.pages.messages import message_of
from bisectrix.http.pages.release_strip import tiles
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.visit import Admitted, Visit
from bisectrix.model.cell import Verdict
from bisectrix.model.errors import BadInput, Conflict, NotFound
from bisectrix.model.finding import Kind
from bisectrix.model.job import Job, JobCell, State
from bisectrix.model.patched import readings_of
from bisectrix.report import decision, table
from bisectrix.report.command import command
from bisectrix.store.cells import in_order
from bisectrix.store.job_reader import JobFilter

router = APIRouter()
_Text = Annotated[str, Query(max_length=500)]
_PAGE = 25
_MOST_PAIRS = 10_000
_PYTHONS_FOLDER = re.compile(r"/[\w/]+/python[\d.]+/site-packages/")  # no reason to list it twice


@router.get("/")
def home(
    visit: Admitted,
    offset: Offset = 0,
    q: _Text = "",
    package: _Text = "",
    state: State | Literal[""] = "",
    kind: Kind | Literal[""] = "",
) -> Response:
    wanted = JobFilter(q, canonicalize_name(package.strip()) or None, state or None, kind or None)
    found = visit.jobs.find(wanted, _PAGE + 1, offset)
    return page(
        visit,
        "home.html",
        jobs=found[:_PAGE],
        wanted=wanted,
        choices={"package": visit.jobs.packages(), "state": State, "kind": Kind},
        is_front=not offset and wanted == JobFilter(),
        pages=visit.page_links(offset, _PAGE, len(found)),
    )


@router.get("/jobs/{job_id}")
def job_page(visit: Admitted, job_id: str, columns: str = "") -> Response:
    job = visit.jobs.get(job_id)
    ran = job.cells[0].patch.reading if job.cells else 0
    response = form_page(
        visit,
        "job.html",
        {"expect": job.request.expect or ""},
        **_overview(visit, job, columns),
        boundary=_boundary(visit, job),
        is_models_script=any(one.origin == "model" for one in readings_of(job.request)[ran:][:1]),
        checks=visit.jobs.checks_of(job_id),
        command=command(job),
        url=visit.url(),
    )
    response.headers["Link"] = f'</api/v1/jobs/{job.id}>; rel="alternate"; type="application/json"'
    return response


@router.get("/jobs/{job_id}/live")
def job_progress(visit: Admitted, job_id: str, revision: int = -1, columns: str = "") -> Response:
    """The part of the page that changes while the job runs, if it has changed."""
    state, newest = visit.jobs.state_and_revision(job_id)
    if newest == revision:
        return Response(status_code=204)
    if state.is_final:
        return Response(status_code=204, headers={"HX-Refresh": "true"})
    return page(visit, "job/live.html", 200, **_overview(visit, visit.jobs.get(job_id), columns))


@router.post("/jobs/{job_id}/cancel")
def cancel(form: Form, job_id: str) -> Response:
    form.service.jobs.cancel(job_id)
    return redirect(f"/jobs/{job_id}")


@router.post("/jobs/{job_id}/delete")
def delete(form: Form, job_id: str) -> Response:
    with suppress(NotFound):  # a double click
        form.service.jobs.delete(job_id)
    return redirect("/")


@router.post("/jobs/{job_id}/public")
def set_public(form: Form, job_id: str) -> Response:
    form.service.jobs.set_public(job_id, form.text("public") == "yes")
    return redirect(f"/jobs/{job_id}")


@router.post("/jobs/{job_id}/expect")
def change_expect(form: Form, job_id: str) -> Response:
    expect = form.text("expect")
    try:
        form.service.set_expect(job_id, expect or None, form.name)
    except (BadInput, Conflict) as error:
        job = form.jobs.get(job_id)
        is_double_click = not job.state.is_final and job.request.expect == (expect or None)
        if not is_double_click:
            return form.back_to(f"/jobs/{job_id}", form.draft({"expect": message_of(error)}))
    return redirect(f"/jobs/{job_id}")


@router.post("/jobs/{job_id}/resume")
def resume(form: Form, job_id: str) -> Response:
    """Goes on from the stored runs: after a cancel, or to find the shortest script as well."""
    if form.jobs.state_and_revision(job_id)[0].is_final:  # or it is a double click
        form.service.jobs.revise(job_id, {"shrink": True} if form.text("shrink") else {}, None)
    return redirect(f"/jobs/{job_id}")


def _overview(visit: Visit, job: Job, columns: str) -> dict[str, object]:
    varying = table.varying_axes(job.cells)
    columns = columns if columns in varying else ""
    alike: dict[tuple[Verdict, str, bool], list[JobCell]] = defaultdict(list)
    for cell in job.cells:
        if cell.verdict is not Verdict.PASS or cell.detail:
            detail = _PYTHONS_FOLDER.sub("", cell.detail)
            alike[cell.verdict, detail, bool(cell.overrule)].append(cell)
    finding = job.finding or (job.progress.finding if job.progress else None)
    laid_out = table.pivot(in_order(job.cells, columns), columns) if columns else table.of_job(job)
    return {
        "job": job,
        "finding": finding,
        "decision": decision.decide(job) if job.state is State.DONE else None,
        "evidence": decision.evidence(job.model_copy(update={"finding": finding})),
        "may_change": visit.may_change("job", job.id),
        "tiles": tiles(job),
        "table": laid_out,
        "varying": varying,
        "columns": columns,
        "alike": alike,
    }


def _boundary(visit: Visit, job: Job) -> dict[str, object] | None:
    """The passing cell and the failing cell that are most alike, and how their locks differ."""
    finding = job.finding
    if not finding or not job.over or finding.kind not in (Kind.REGRESSION, Kind.DEPENDENCY):
        return None
    tested = [cell for cell in job.cells if not cell.overrule]
    good = [cell for cell in tested if cell.verdict is Verdict.PASS]
    bad = [cell for cell in tested if cell.verdict.shows_bug]
    if finding.kind is Kind.REGRESSION:
        good = [cell for cell in good if cell.axes.get(job.over) == finding.last_good]
        bad = [cell for cell in bad if cell.axes.get(job.over) == finding.first_bad]

    def likeness(pair: tuple[JobCell, JobCell]) -> tuple[int, bool]:
        one, other = pair
        return len(one.axes.items() & other.axes.items()), one.dependencies == other.dependencies

    pair = max(islice(product(good, bad), _MOST_PAIRS), key=likeness, default=None)
    if not pair:
        return None
    locks = [visit.jobs.cell(job.id, c.number, with_runs=False).lock for c in pair]
    if not all(locks):
        return None
    old, new = ({"python": lock.python, **lock.versions} for lock in locks if lock)
    names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return {"cells": pair, "changes": [(name, old.get(name), new.get(name)) for name in names]}
