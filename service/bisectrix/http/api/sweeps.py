"""The routes of sweeps."""

import time
from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Path, Response

from bisectrix.github.backlog import of_request
from bisectrix.http import bodies
from bisectrix.http.api.common import PREFIX, Csv, Markdown, Wait
from bisectrix.http.api.submissions import EXAMPLE_REPORT
from bisectrix.http.problems import documented
from bisectrix.http.visit import Admitted, Visit, admit
from bisectrix.model.sweep import Sweep, SweepRequest
from bisectrix.report.sweep import as_csv, as_markdown

router = APIRouter(prefix=f"{PREFIX}/sweeps", tags=["sweeps"], responses=documented(404))
_Id = Annotated[str, Path(alias="id", description="The sweep's `id`.")]
_EXAMPLE = {"reports": [{"report": "epochs", "body": EXAMPLE_REPORT}]}
_Body = Annotated[bytes, Depends(bodies.Json(SweepRequest, bodies.REPRODUCER, reports=_EXAMPLE))]


def submit_sweep(visit: Visit, values: dict[str, object]) -> str:
    service = visit.service
    backlog = of_request(bodies.checked(SweepRequest, values), service.settings, service.jobs)
    return service.sweeps.submit(backlog, visit.name, service.submit)


@router.post("", status_code=202, responses=documented(429))
async def start_sweep(visit: Admitted, response: Response, body: _Body, wait: Wait = 0) -> Sweep:
    """Find out which of many reports still fail. Each becomes a job, and nothing is posted.

    While a sweep is unfinished, the same request gives the same sweep.
    """
    sweep_id = await visit.slowly(lambda: submit_sweep(visit, bodies.json_object(body)))
    response.headers["Location"] = f"{PREFIX}/sweeps/{sweep_id}"
    return await get_sweep(visit, sweep_id, wait)


@router.get("/{id}")
async def get_sweep(visit: Admitted, sweep_id: _Id, wait: Wait = 0) -> Sweep:
    """Its table so far. It has ended when `running` is 0."""
    deadline = time.monotonic() + wait
    while True:
        sweep = await anyio.to_thread.run_sync(visit.service.sweeps.read, sweep_id, visit.jobs)
        left = deadline - time.monotonic()
        if not sweep.running or left <= 0 or await visit.request.is_disconnected():
            return sweep
        await anyio.sleep(min(left, 0.5 + len(sweep.rows) / 20))
        await anyio.to_thread.run_sync(admit, visit.request)


@router.get("/{id}/table.md", response_class=Markdown)
def get_sweep_as_markdown(visit: Admitted, sweep_id: _Id) -> Response:
    """Its table, to paste into an issue."""
    return Markdown(as_markdown(visit.service.sweeps.read(sweep_id, visit.jobs)))


@router.get("/{id}/table.csv", response_class=Csv)
def get_sweep_as_csv(visit: Admitted, sweep_id: _Id) -> Response:
    """Its table, for a spreadsheet."""
    return Csv([as_csv(visit.service.sweeps.read(sweep_id, visit.jobs))])


@router.post("/{id}/cancel", responses=documented(403))
def cancel_sweep(visit: Admitted, sweep_id: _Id) -> Sweep:
    """Cancel its unfinished jobs. The same request goes on with them."""
    visit.service.sweeps.cancel(sweep_id)
    return visit.service.sweeps.read(sweep_id)


@router.delete("/{id}", status_code=204, responses=documented(403))
def delete_sweep(visit: Admitted, sweep_id: _Id) -> None:
    """Cancel it and delete its table. Its jobs stay."""
    cancel_sweep(visit, sweep_id)
    visit.service.sweeps.store.delete(sweep_id)
