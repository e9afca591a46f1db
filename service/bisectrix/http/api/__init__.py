"""The REST routes."""

from bisectrix.http.api import cells, grid, jobs, submissions
from bisectrix.model.request import JobRequest

ROUTERS = (submissions.router, jobs.router, cells.router, grid.router)
BODIES = (JobRequest, submissions.Triage, jobs.Revision, cells.Ruling)
