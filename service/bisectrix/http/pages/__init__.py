"""The pages. Each can be read, and each form sent, without JavaScript."""

from bisectrix.http.pages import cell, grid, home, job, runners, sign_in, submit
from bisectrix.http.pages.rendering import error_page

ROUTERS = (home.router, submit.router, job.router, cell.router, grid.router, runners.router)
SIGN_IN = sign_in.router

__all__ = ["ROUTERS", "SIGN_IN", "error_page"]
