"""The pages. Each can be read, and each form sent, without JavaScript."""

from bisectrix.http.pages import (
    bug,
    cell,
    grid,
    home,
    job,
    report,
    runners,
    session,
    sign_in,
    submit,
)
from bisectrix.http.pages.errors import error_page

ROUTERS = tuple(
    one.router for one in (home, submit, report, job, cell, grid, bug, runners, session)
)
SIGN_IN = sign_in.router

__all__ = ["ROUTERS", "SIGN_IN", "error_page"]
