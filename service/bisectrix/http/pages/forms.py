"""Forms that change something: only from someone signed in, and only from our own pages.

A form that comes back, as after a mistake, is kept as a draft and shown after a redirect. So Back
and a reload never send it again.
"""

import hmac
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData, UploadFile

from bisectrix.http import bodies
from bisectrix.http.auth import Caller, SignedIn
from bisectrix.http.drafts import Draft
from bisectrix.http.pages.rendering import redirect
from bisectrix.http.service import Service, ServiceDep
from bisectrix.model.errors import BadInput

BROWSER_COOKIE = "bisectrix_drafts"
STALE = "That form is from an earlier session. Reload its page."
_MOST_FILES, _MOST_FIELDS = 120, 1500  # a report has a field for each file of each of its scripts
_KEPT_FILE = re.compile(r"([0-9a-f]{64})/(.+)")
_TEXTS = TypeAdapter(dict[str, str])


@dataclass(frozen=True)
class PostedForm:
    caller: Caller
    form: FormData

    def text(self, name: str) -> str:
        value = self.form.get(name)
        return value if isinstance(value, str) else ""

    def uploads(self, name: str) -> dict[str, UploadFile]:
        found = self.form.getlist(name)
        return {one.filename: one for one in found if isinstance(one, UploadFile) and one.filename}

    def draft(self, errors: Mapping[str, str] = {}) -> Draft:
        """Its texts, and the files that were stored in an earlier try."""
        names = self.form.keys() - {"csrf", "filled-in", "kept", "action"}
        fields = {name: self.text(name).replace("\r\n", "\n") for name in names}
        kept = (_KEPT_FILE.fullmatch(str(one)) for one in self.form.getlist("kept"))
        filled_in = {}
        with suppress(ValidationError):
            filled_in = _TEXTS.validate_json(self.text("filled-in"))
        return Draft(fields, filled_in, dict(errors), {one[2]: one[1] for one in kept if one})

    def draft_with_files(self, service: Service, errors: Mapping[str, str] = {}) -> Draft:
        """A browser cannot be given its files back, so they are stored and the form names them."""
        draft, store = self.draft(errors), service.jobs.files
        new = {name: store.add(one.file) for name, one in self.uploads("files").items()}
        try:
            store.charge(self.caller.name, new.values(), service.settings.files_quota)
        except BadInput as error:
            draft.errors["files"] = str(error)
        else:
            for name, sha256 in new.items():  # last, since a later archive's files win
                draft.files.pop(name, None)
                draft.files[name] = sha256
        return draft


async def from_our_pages(request: Request) -> None:
    """Browsers say where a request comes from. Other clients carry no one else's cookie."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "That form came from another site. Use the one on this site.")


def most_form_bytes(service: Service) -> int:
    return bodies.REPRODUCER + service.settings.max_files_size


def reading(request: Request, most: int) -> AbstractAsyncContextManager[FormData]:
    return bodies.limited(request, most).form(
        max_files=_MOST_FILES, max_fields=_MOST_FIELDS, max_part_size=bodies.REPORT
    )


def is_current(form: PostedForm) -> bool:
    """Whether it has the CSRF key of the present session."""
    key = form.caller.csrf
    return not key or hmac.compare_digest(form.text("csrf").encode(), key.encode())


async def _posted(
    request: Request, service: ServiceDep, caller: SignedIn
) -> AsyncIterator[PostedForm]:
    await from_our_pages(request)
    is_wheel = request.scope["path"].startswith("/checks/")
    most = bodies.SMALL + service.settings.max_wheel_size if is_wheel else most_form_bytes(service)
    async with reading(request, most) as data:
        yield PostedForm(caller, data)


async def _current(form: Annotated[PostedForm, Depends(_posted)]) -> PostedForm:
    if not is_current(form):
        raise HTTPException(403, STALE)
    return form


Form = Annotated[PostedForm, Depends(_current)]
# For a route that calls `is_current` itself, so that it can give an old form back.
FormOfAnyAge = Annotated[PostedForm, Depends(_posted)]


def back_to(request: Request, path: str, draft: Draft) -> Response:
    """Keeps the draft, and redirects to the page that shows it."""
    service: Service = request.app.state.service
    caller: Caller | None = request.state.caller
    browser = request.cookies.get(BROWSER_COOKIE, "")[:32] or secrets.token_hex(16)
    draft_id = service.drafts.keep(browser, caller.name if caller else "", draft)
    response = redirect(f"{path}?draft={draft_id}")
    is_https = service.url(request, "").startswith("https:")
    response.set_cookie(BROWSER_COOKIE, browser, httponly=True, samesite="lax", secure=is_https)
    return response


def draft_of(request: Request) -> Draft | None:
    """The draft that the page's address names, if it is this caller's and is still kept."""
    service: Service = request.app.state.service
    caller: Caller | None = request.state.caller
    browser, draft_id = request.cookies.get(BROWSER_COOKIE, ""), request.query_params.get("draft")
    return service.drafts.get(browser, caller.name, draft_id) if caller and draft_id else None
