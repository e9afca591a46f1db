"""The REST routes."""

from bisectrix.http.api import bugs, cells, grid, jobs, submissions, sweeps

ROUTERS = [one.router for one in (submissions, jobs, cells, grid, bugs, sweeps)]
