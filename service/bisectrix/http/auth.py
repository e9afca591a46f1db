"""Who is asking. Bots send a token; browsers hold a session cookie and a CSRF key."""

import hmac
from dataclasses import dataclass
from typing import Annotated

from anyio import to_thread
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from bisectrix.http.service import Serves

COOKIE = "bisectrix_session"
_CURE = "Send `Authorization: Bearer TOKEN`; `bisectrix token create NAME` makes one."
_bearer = HTTPBearer(auto_error=False, description="From `bisectrix token create NAME`.")
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


@dataclass(frozen=True)
class Caller:
    name: str
    csrf: str = ""  # empty with a token, which no browser sends by itself


async def _identify(request: Request, service: Serves, bearer: _Bearer) -> Caller | None:
    caller = None
    if bearer:
        name = await to_thread.run_sync(service.tokens.name_of, bearer.credentials)
        caller = Caller(name) if name else None
    elif key := request.cookies.get(COOKIE):
        name = await to_thread.run_sync(service.tokens.name_in_session, key)
        caller = (
            Caller(name, hmac.new(key.encode(), b"csrf", "sha256").hexdigest()) if name else None
        )
    request.state.caller = caller
    return caller


Visitor = Annotated[Caller | None, Depends(_identify)]


async def signed_in(visitor: Visitor, bearer: _Bearer) -> Caller:
    if not visitor:
        cause = "That token is wrong or revoked." if bearer else "This needs a token."
        raise HTTPException(401, f"{cause} {_CURE}")
    return visitor


async def may_read(service: Serves, visitor: Visitor, bearer: _Bearer) -> None:
    if service.settings.private:
        await signed_in(visitor, bearer)


async def _with_token(visitor: Visitor, bearer: _Bearer) -> Caller:
    return await signed_in(visitor if bearer else None, bearer)


SignedIn = Annotated[Caller, Depends(signed_in)]
WithToken = Annotated[Caller, Depends(_with_token)]
