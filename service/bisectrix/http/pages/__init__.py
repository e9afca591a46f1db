"""The pages. Each can be read, and each form sent, without JavaScript."""

from bisectrix.http.pages import (
    bug,
    cell,
    check_fix,
    grid,
    home,
    job,
    new_job,
    runners,
    sign_in,
    sweeps,
)

ROUTERS = tuple(
    one.router for one in (home, new_job, job, cell, check_fix, grid, bug, sweeps, runners)
)
SIGN_IN = sign_in.router
