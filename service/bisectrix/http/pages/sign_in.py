"""Signing in, by a link or a form, and out."""

import re

from anyio import to_thread
from fastapi import APIRouter, Depends, Request, Response

from bisectrix.http import bodies
from bisectrix.http.auth import COOKIE, SignedIn
from bisectrix.http.pages.forms import BROWSER_COOKIE, Form, from_our_pages
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.service import Service, ServiceDep
from bisectrix.store.tokens import SESSION_LIFE

router = APIRouter()
_OUR_PATH = re.compile(r"/(?![/\\])[ -~]{0,2000}")


@router.get("/login")
def sign_in_page(
    request: Request, service: ServiceDep, code: str = "", next: str = "/"
) -> Response:
    if code:
        refusal = "That link has been used, or is over a day old. Sign in with a token."
        return _start_session(request, service, service.tokens.use_code(code), next, refusal)
    if "token" in request.query_params:
        refusal = "A token in a link stays in histories and logs, so it does not sign in. Paste it."
        return page(request, "sign_in.html", 401, next=next, error=refusal)
    return page(request, "sign_in.html", next=next, error=None)


@router.post("/login", dependencies=[Depends(from_our_pages)])
async def sign_in(request: Request, service: ServiceDep) -> Response:
    async with bodies.limited(request, bodies.SMALL).form(max_files=0) as form:
        token, back = str(form.get("token", "")), str(form.get("next", "/"))
    return await to_thread.run_sync(_sign_in, request, service, token, back)


@router.post("/logout")
def sign_out(request: Request, service: ServiceDep, _: Form) -> Response:
    service.tokens.close_session(request.cookies.get(COOKIE, ""))
    response = redirect("/")
    response.delete_cookie(COOKIE)
    service.drafts.forget(request.cookies.get(BROWSER_COOKIE, ""))
    return response


@router.get("/session")
def session(request: Request, _: SignedIn) -> Response:
    """The header's account box, with the present CSRF key. A page asks before it sends a form."""
    return page(request, "account.html")


def _sign_in(request: Request, service: Service, token: str, back: str) -> Response:
    key = service.tokens.open_session(token.strip())
    return _start_session(request, service, key, back, "That token is wrong or revoked.")


def _start_session(
    request: Request, service: Service, key: str | None, back: str, refusal: str
) -> Response:
    if not key:
        return page(request, "sign_in.html", 401, next=back, error=refusal)
    response = redirect(back if _OUR_PATH.fullmatch(back) else "/")
    response.set_cookie(
        COOKIE,
        key,
        max_age=int(SESSION_LIFE.total_seconds()),
        httponly=True,
        samesite="lax",
        secure=service.url(request, "").startswith("https:"),
    )
    return response
