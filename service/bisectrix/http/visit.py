"""Who sent a request, and what they may read and change.

Bots send a token, and browsers hold a session cookie. `admit` has all the rules, and runs before
every page and REST route.
"""

import re
from collections.abc import Callable
from typing import Annotated, TypeVar, cast

from anyio import to_thread
from fastapi import Depends, HTTPException, Request, Response

from bisectrix.http.service import Service
from bisectrix.model.errors import NotFound
from bisectrix.store.tokens import Caller

_T = TypeVar("_T")
COOKIE = "bisectrix_session"
_CURE = "Send `Authorization: Bearer TOKEN`; `bisectrix token create NAME` makes one."
_SUBJECT = re.compile(r"/(job|bug|sweep)s/\{(\w+)\}")  # its kind, and the parameter with its id
_NOT_THE_OWNER = {
    "job": "The token {} may change only the jobs that it submitted. Ask the job's owner, or the "
    "operator for a token made with --admin.",
    "bug": "The token {} may change only the bugs whose jobs are all its own. Ask the operator for "
    "a token made with --admin.",
    "sweep": "{} did not start that sweep. Ask its owner.",
}


class Visit:
    """One request. For a visitor, `jobs`, `grid` and `bugs` hold only what is public."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.service = cast(Service, request.app.state.service)
        self.caller: Caller | None = getattr(request.state, "caller", None)
        self.name = self.caller.name if self.caller else ""
        self.jobs, self.grid, self.bugs = self.service.readable[not self.caller]

    def may_change(self, kind: str, subject_id: str) -> bool:
        if not (self.caller and self.caller.own_jobs_only):
            return bool(self.caller)
        if kind == "job":
            return not self.service.tokens.is_anothers_job(self.name, subject_id)
        if kind == "bug":
            return self.bugs.belongs_to(self.name, self.bugs.get(subject_id).bug)
        return self.service.sweeps.store.get(subject_id).owner == self.name

    def check_may_change(self, kind: str, subject_id: str) -> None:
        if not self.may_change(kind, subject_id):
            raise HTTPException(403, _NOT_THE_OWNER[kind].format(self.name))

    async def slowly(self, work: Callable[[], _T]) -> _T:
        """Runs work that may wait on an index in threads of its own, so that reads go on.

        No one caller gets them all.
        """
        async with self.service.slow_threads_of[self.name]:
            return await to_thread.run_sync(work, limiter=self.service.slow_threads)

    def url(self, path: str = "") -> str:
        """The public address of a path of this service."""
        return (self.service.settings.public_url or str(self.request.base_url)).rstrip("/") + path

    def set_cookie(self, response: Response, name: str, value: str, seconds: int | None) -> None:
        """With no `seconds`, it lasts until the browser is closed."""
        is_https = self.url().startswith("https:")
        response.set_cookie(name, value, seconds, httponly=True, samesite="lax", secure=is_https)

    def page_links(self, offset: int, size: int, left: int, **more: str) -> tuple[str | None, ...]:
        """The paths of the previous and the next page. `left` counts the items from `offset` on."""

        def at(start: int) -> str:
            url = self.request.url.include_query_params(**more, offset=max(0, start))
            return f"{url.path}?{url.query}"

        return at(offset - size) if offset else None, at(offset + size) if left > size else None


def identify(request: Request) -> Visit:
    """The caller is left in the request's state, for the log and the limit on connections."""
    tokens = request.app.state.service.tokens
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and token.strip():
        request.state.caller = tokens.holder_of(token.strip())
    else:
        key = request.cookies.get(COOKIE)
        request.state.caller = tokens.holder_of_session(key) if key else None
    return Visit(request)


def admit(request: Request) -> Visit:
    """A request that stays open repeats this: its token may be revoked, or its job made private."""
    had_caller = getattr(request.state, "caller", None)
    visit, path = identify(request), request.scope["route"].path
    is_write = request.method != "GET"
    if not visit.caller and (is_write or had_caller or visit.service.settings.private):
        raise _refusal(request)
    # A browser sends its cookie by itself, and only the pages' forms check the CSRF key.
    if is_write and path.startswith("/api/") and visit.caller and visit.caller.csrf:
        raise _refusal(request)
    if subject := _SUBJECT.search(path):
        kind, subject_id = subject[1], request.path_params[subject[2]]
        if is_write and "/verify" not in path:  # a check of a fix leaves its job as it is
            visit.check_may_change(kind, subject_id)
        if kind == "job" and not visit.caller:
            try:
                visit.jobs.state_and_revision(subject_id)
            except NotFound:
                if "authorization" in request.headers:
                    raise _refusal(request) from None
                raise
    return visit


Admitted = Annotated[Visit, Depends(admit)]


def _refusal(request: Request) -> HTTPException:
    sent = "authorization" in request.headers
    cause = "That token is wrong or revoked." if sent else "This needs a token."
    return HTTPException(401, f"{cause} {_CURE}")
