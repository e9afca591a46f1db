"""The routes of sweeps."""

import time
from typing import Annotated

import anyio
from fastapi import APIRouter, Path, Query, Request, Response

from bisectrix.http import bodies
from bisectrix.http.api.common import PREFIX, as_json
from bisectrix.http.auth import Reading, WithToken, check_own_sweep, may_still_read
from bisectrix.http.problems import documented
from bisectrix.http.service import ServiceDep
from bisectrix.model.sweep import Sweep, SweepRequest
from bisectrix.report.sweep import as_csv, as_markdown

router = APIRouter(prefix=f"{PREFIX}/sweeps", tags=["sweeps"], responses=documented(404))
_Id = Annotated[str, Path(alias="id", description="The sweep's `id`.")]
_Wait = Annotated[
    float, Query(ge=0, le=3600, description="Wait up to this many seconds for its jobs to end.")
]
_REPORT = """\
This fails on packaging 22.0:

```python
from packaging.specifiers import SpecifierSet
assert SpecifierSet("==2!1.0.*").contains("2!1.0.0")
```
"""


class _Markdown(Response):
    media_type = "text/markdown"


class _Csv(Response):
    media_type = "text/csv"


@router.post(
    "",
    status_code=202,
    response_model=Sweep,
    responses=documented(400, 413, 429),
    openapi_extra=bodies.documented_body(
        SweepRequest, reports={"reports": [{"report": "epochs", "body": _REPORT}]}
    ),
)
async def start_sweep(
    request: Request, service: ServiceDep, caller: WithToken, wait: _Wait = 0
) -> Response:
    """Find out which of many reports still fail. Each becomes a job, and nothing is posted.

    While a sweep is unfinished, the same request gives the same sweep.
    """
    body = await bodies.limited(request, bodies.REPRODUCER).body()
    sweep_id = await service.slowly(
        lambda: service.sweep(bodies.checked(SweepRequest, bodies.json_object(body)), caller.name)
    )
    response = await get_sweep(request, service, service.with_token, sweep_id, wait)
    response.status_code, response.headers["Location"] = 202, f"{PREFIX}/sweeps/{sweep_id}"
    return response


@router.get("/{id}", response_model=Sweep)
async def get_sweep(
    request: Request, service: ServiceDep, readable: Reading, sweep_id: _Id, wait: _Wait = 0
) -> Response:
    """Its table so far. It has ended when `running` is 0."""
    deadline = time.monotonic() + wait
    while True:
        sweep = await anyio.to_thread.run_sync(service.sweeps.read, sweep_id, readable.jobs)
        left = deadline - time.monotonic()
        if not sweep.running or left <= 0 or await request.is_disconnected():
            return as_json(sweep)
        await anyio.sleep(min(left, 0.5 + len(sweep.rows) / 20))
        await may_still_read(request)


@router.get("/{id}/table.md", response_class=_Markdown)
def get_sweep_as_markdown(service: ServiceDep, readable: Reading, sweep_id: _Id) -> Response:
    """Its table, to paste into an issue."""
    return _Markdown(as_markdown(service.sweeps.read(sweep_id, readable.jobs)))


@router.get("/{id}/table.csv", response_class=_Csv)
def get_sweep_as_csv(service: ServiceDep, readable: Reading, sweep_id: _Id) -> Response:
    """Its table, for a spreadsheet."""
    return _Csv(as_csv(service.sweeps.read(sweep_id, readable.jobs)))


@router.post("/{id}/cancel", response_model=Sweep, responses=documented(403))
def cancel_sweep(service: ServiceDep, sweep_id: _Id, caller: WithToken) -> Response:
    """Cancel its unfinished jobs. The same request goes on with them."""
    check_own_sweep(service, caller, sweep_id)
    service.sweeps.cancel(sweep_id)
    return as_json(service.sweeps.read(sweep_id))


@router.delete("/{id}", status_code=204, responses=documented(403))
def delete_sweep(service: ServiceDep, sweep_id: _Id, caller: WithToken) -> None:
    """Cancel it and delete its table. Its jobs stay."""
    check_own_sweep(service, caller, sweep_id)
    service.sweeps.cancel(sweep_id)
    service.sweeps.store.delete(sweep_id)
