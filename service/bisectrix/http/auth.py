"""Identifies the caller. Bots send a token; browsers hold a session cookie and a CSRF key."""

import hmac
import re
from dataclasses import dataclass
from typing import Annotated

from anyio import to_thread
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPBearer

from bisectrix.http.service import CALLER_NAME, Readable, Service, service_of
from bisectrix.model.errors import NotFound

COOKIE = "bisectrix_session"
_CURE = "Send `Authorization: Bearer TOKEN`; `bisectrix token create NAME` makes one."
_JOB_IN_PATH = re.compile(r"/jobs/\{(\w+)\}")
_bearer = HTTPBearer(auto_error=False, description="From `bisectrix token create NAME`.")


@dataclass(frozen=True)
class Caller:
    name: str
    csrf: str = ""  # empty with a token, which no browser sends by itself
    own_jobs_only: bool = False


async def may_read(request: Request) -> None:
    """Every page and route depends on this, so none can show a private job that its path names."""
    if await caller_of(request):
        return
    service = await service_of(request)
    if service.settings.private:
        raise _refusal(request)
    if request.method == "GET" and (job_id := _job_in_path(request)):
        try:
            await to_thread.run_sync(service.for_visitors.jobs.state_and_revision, job_id)
        except NotFound:
            if "authorization" in request.headers:
                raise _refusal(request) from None
            raise


async def may_still_read(request: Request) -> None:
    """For a request that stays open: its token may be revoked, or its job made private."""
    if await caller_of(request) and not await _look_up(request):
        raise _refusal(request)
    await may_read(request)


async def _readable(request: Request) -> Readable:
    service = await service_of(request)
    return service.with_token if await caller_of(request) else service.for_visitors


def _job_in_path(request: Request) -> str | None:
    parameter = _JOB_IN_PATH.search(request.scope["route"].path)
    return request.path_params[parameter[1]] if parameter else None


async def _identified(request: Request) -> Caller:
    caller = await caller_of(request)
    if not caller:
        raise _refusal(request)
    CALLER_NAME.set(caller.name)
    return caller


async def _signed_in(request: Request) -> Caller:
    """Every write depends on this, so it is also where another's job is refused."""
    caller, job_id = await _identified(request), _job_in_path(request)
    if job_id and caller.own_jobs_only and request.method != "GET":
        tokens = (await service_of(request)).tokens
        if await to_thread.run_sync(tokens.is_anothers_job, caller.name, job_id):
            raise HTTPException(
                403,
                f"The token {caller.name} may change only the jobs that it submitted. Ask the "
                "job's owner, or the operator for a token made with --admin.",
            )
    return caller


def check_own_sweep(service: Service, caller: Caller, sweep_id: str) -> None:
    if service.sweeps.store.get(sweep_id).owner != caller.name and caller.own_jobs_only:
        raise HTTPException(403, f"{caller.name} did not start that sweep. Ask its owner.")


async def _with_token(request: Request, token: Annotated[object, Depends(_bearer)]) -> Caller:
    if not token:
        raise _refusal(request)
    return await _signed_in(request)


async def _with_any_token(request: Request, token: Annotated[object, Depends(_bearer)]) -> Caller:
    if not token:
        raise _refusal(request)
    return await _identified(request)


Reading = Annotated[Readable, Depends(_readable)]
WithAnyToken = Annotated[Caller, Depends(_with_any_token)]  # for a write that leaves the job alone
SignedIn = Annotated[Caller, Depends(_signed_in)]
WithToken = Annotated[Caller, Depends(_with_token)]


async def caller_of(request: Request) -> Caller | None:
    """Looked up once, and left in the request's state for the pages and the log."""
    if not hasattr(request.state, "caller"):
        request.state.caller = await _look_up(request)
    caller: Caller | None = request.state.caller
    return caller


async def _look_up(request: Request) -> Caller | None:
    tokens = (await service_of(request)).tokens
    if bearer := await _bearer(request):
        holder = await to_thread.run_sync(tokens.holder_of, bearer.credentials)
        return Caller(holder.name, "", holder.own_jobs_only) if holder else None
    key = request.cookies.get(COOKIE)
    if key and (holder := await to_thread.run_sync(tokens.holder_of_session, key)):
        csrf = hmac.new(key.encode(), b"csrf", "sha256").hexdigest()
        return Caller(holder.name, csrf, holder.own_jobs_only)
    return None


def _refusal(request: Request) -> HTTPException:
    sent = "authorization" in request.headers
    cause = "That token is wrong or revoked." if sent else "This needs a token."
    return HTTPException(401, f"{cause} {_CURE}")
