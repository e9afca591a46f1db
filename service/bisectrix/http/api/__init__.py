"""The REST routes."""

from bisectrix.http.api import bugs, cells, files, grid, jobs, submissions, sweeps, verify
from bisectrix.model.request import JobRequest
from bisectrix.model.sweep import SweepRequest

ROUTERS = (
    submissions.router,
    jobs.router,
    cells.router,
    grid.router,
    bugs.router,
    verify.router,
    files.router,
    sweeps.router,
)
BODIES = (
    SweepRequest,
    JobRequest,
    submissions.Triage,
    jobs.Revision,
    cells.Ruling,
    verify.RefToVerify,
    *bugs.BODIES,
)
