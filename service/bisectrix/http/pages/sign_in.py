"""Signing in, by a link or a form, and out."""

import re

from anyio import to_thread
from fastapi import APIRouter, HTTPException, Request, Response

from bisectrix.http import bodies
from bisectrix.http.pages.forms import BROWSER_COOKIE, Form, reading
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.visit import COOKIE, Admitted, Visit
from bisectrix.store.tokens import SESSION_LIFE

router = APIRouter()
_OUR_PATH = re.compile(r"/(?![/\\])[ -~]{0,2000}")


@router.get("/login")
def sign_in_page(request: Request, code: str = "", next: str = "/") -> Response:
    visit = Visit(request)
    if code:
        refusal = "That link has been used, or is over a day old. Sign in with a token."
        return _start_session(visit, visit.service.tokens.use_code(code), next, refusal)
    if "token" in request.query_params:
        refusal = "A token in a link stays in histories and logs, so it does not sign in. Paste it."
        return page(visit, "sign_in.html", 401, next=next, error=refusal)
    return page(visit, "sign_in.html", next=next, error=None)


@router.post("/login")
async def sign_in(request: Request) -> Response:
    async with reading(request, bodies.SMALL) as form:
        key = await to_thread.run_sync(form.service.tokens.open_session, form.text("token").strip())
        return _start_session(form, key, form.text("next"), "That token is wrong or revoked.")


@router.post("/logout")
def sign_out(form: Form) -> Response:
    form.service.tokens.close_session(form.request.cookies.get(COOKIE, ""))
    form.service.drafts.forget(form.request.cookies.get(BROWSER_COOKIE, ""))
    response = redirect("/")
    response.delete_cookie(COOKIE)
    return response


@router.get("/session")
def session(visit: Admitted) -> Response:
    """The header's account box, with the present CSRF key. A page asks before it sends a form."""
    if not visit.caller:
        raise HTTPException(401)
    return page(visit, "account.html")


def _start_session(visit: Visit, key: str | None, back: str, refusal: str) -> Response:
    if not key:
        return page(visit, "sign_in.html", 401, next=back, error=refusal)
    response = redirect(back if _OUR_PATH.fullmatch(back) else "/")
    visit.set_cookie(response, COOKIE, key, int(SESSION_LIFE.total_seconds()))
    return response
