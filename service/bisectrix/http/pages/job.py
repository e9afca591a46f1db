"""A job's page, and its buttons."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product

from fastapi import APIRouter, Request, Response

from bisectrix.http.auth import Reading
from bisectrix.http.drafts import Draft
from bisectrix.http.pages import forms
from bisectrix.http.pages.forms import Form
from bisectrix.http.pages.messages import message_of
from bisectrix.http.pages.release_strip import tiles
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import Service, ServiceDep
from bisectrix.model.cell import Verdict
from bisectrix.model.errors import BadInput, Conflict, NotFound
from bisectrix.model.finding import Kind
from bisectrix.model.job import Job, JobCell, State
from bisectrix.model.patched import readings_of
from bisectrix.report import decision, table
from bisectrix.report.command import command
from bisectrix.store.cells import in_order

router = APIRouter()
_MOST_PAIRS = 10_000
_PYTHONS_FOLDER = re.compile(r"/[\w/]+/python[\d.]+/site-packages/")  # no reason to list it twice


@dataclass(frozen=True)
class _Boundary:
    cells: tuple[JobCell, JobCell]  # the good one and the bad one
    changes: list[tuple[str, str | None, str | None]]  # a package, and its version in each


@router.get("/jobs/{job_id}")
def job_page(
    request: Request, service: ServiceDep, readable: Reading, job_id: str, columns: str = ""
) -> Response:
    job, draft = readable.jobs.get(job_id), forms.draft_of(request) or Draft()
    ran = job.cells[0].patch.reading if job.cells else 0
    response = page(
        request,
        "job.html",
        200,
        **_overview(request, service, job, columns),
        boundary=_boundary(service, job),
        is_models_script=any(one.origin == "model" for one in readings_of(job.request)[ran:][:1]),
        checks=readable.jobs.checks_of(job_id),
        command=command(job),
        url=service.url(request, ""),
        fields={"expect": job.request.expect or ""} | draft.fields,
        errors=draft.errors,
    )
    response.headers["Link"] = f'</api/v1/jobs/{job.id}>; rel="alternate"; type="application/json"'
    return response


@router.get("/jobs/{job_id}/live")
def job_progress(
    request: Request,
    service: ServiceDep,
    readable: Reading,
    job_id: str,
    revision: int = -1,
    columns: str = "",
) -> Response:
    """The part of the page that changes while the job runs, if it has changed."""
    state, newest = readable.jobs.state_and_revision(job_id)
    if newest == revision:
        return Response(status_code=204)
    if state.is_final:
        return Response(status_code=204, headers={"HX-Refresh": "true"})
    job = readable.jobs.get(job_id)
    return page(request, "job/live.html", 200, **_overview(request, service, job, columns))


@router.post("/jobs/{job_id}/cancel")
def cancel(service: ServiceDep, job_id: str, _: Form) -> Response:
    service.jobs.cancel(job_id)
    return redirect(f"/jobs/{job_id}")


@router.post("/jobs/{job_id}/delete")
def delete(service: ServiceDep, job_id: str, _: Form) -> Response:
    with suppress(NotFound):  # a double click
        service.jobs.delete(job_id)
    return redirect("/")


@router.post("/jobs/{job_id}/public")
def set_public(service: ServiceDep, job_id: str, form: Form) -> Response:
    service.jobs.set_public(job_id, form.text("public") == "yes")
    return redirect(f"/jobs/{job_id}")


@router.post("/jobs/{job_id}/expect")
def change_expect(request: Request, service: ServiceDep, job_id: str, form: Form) -> Response:
    expect = form.text("expect")
    try:
        service.set_expect(job_id, expect or None, form.caller.name)
    except (BadInput, Conflict) as error:
        job = service.jobs.store.get(job_id)
        is_double_click = not job.state.is_final and job.request.expect == (expect or None)
        if not is_double_click:
            draft = form.draft({"expect": message_of(error)})
            return forms.back_to(request, f"/jobs/{job_id}", draft)
    return redirect(f"/jobs/{job_id}")


@router.post("/jobs/{job_id}/resume")
def resume(service: ServiceDep, job_id: str, form: Form) -> Response:
    """Goes on from the stored runs: after a cancel, or to find the shortest script as well."""
    if service.jobs.store.state_and_revision(job_id)[0].is_final:  # or it is a double click
        service.jobs.revise(job_id, {"shrink": True} if form.text("shrink") else {}, None)
    return redirect(f"/jobs/{job_id}")


def may_change(request: Request, service: Service, job: Job) -> bool:
    """Whether to show its buttons. The routes check for themselves."""
    caller = request.state.caller
    return bool(caller) and not (
        caller.own_jobs_only and service.tokens.is_anothers_job(caller.name, job.id)
    )


def _overview(request: Request, service: Service, job: Job, columns: str) -> dict[str, object]:
    varying = table.varying_axes(job.cells)
    pivoted = columns in varying
    alike: dict[tuple[Verdict, str, bool], list[JobCell]] = defaultdict(list)
    for cell in job.cells:
        if cell.verdict is not Verdict.PASS or cell.detail:
            alike[cell.verdict, _PYTHONS_FOLDER.sub("", cell.detail), bool(cell.overrule)].append(
                cell
            )
    finding = job.finding or (job.progress.finding if job.progress else None)
    return {
        "job": job,
        "finding": finding,
        "decision": decision.decide(job) if job.state is State.DONE else None,
        "evidence": decision.evidence(job.model_copy(update={"finding": finding})),
        "may_change": may_change(request, service, job),
        "tiles": tiles(job),
        "table": table.pivot(in_order(job.cells, columns), columns)
        if pivoted
        else table.of_job(job),
        "varying": varying,
        "columns": columns if pivoted else "",
        "alike": alike,
    }


def _boundary(service: Service, job: Job) -> _Boundary | None:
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
    locks = [service.jobs.store.cell(job.id, c.number, with_runs=False).lock for c in pair]
    if not all(locks):
        return None
    old, new = ({"python": lock.python, **lock.versions} for lock in locks if lock)
    names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return _Boundary(pair, [(name, old.get(name), new.get(name)) for name in names])
