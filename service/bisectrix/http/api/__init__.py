"""The REST routes."""

from bisectrix.http.api import bugs, cells, files, grid, jobs, submissions, verify
from bisectrix.model.request import JobRequest

ROUTERS = (
    submissions.router,
    jobs.router,
    cells.router,
    grid.router,
    bugs.router,
    verify.router,
    files.router,
)
BODIES = (
    JobRequest,
    submissions.Triage,
    jobs.Revision,
    cells.Ruling,
    verify.RefToVerify,
    *bugs.BODIES,
)
