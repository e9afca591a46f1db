"""Forms that change something: only from someone signed in, and only from our own pages.

A form that comes back, as after a mistake, is kept as a draft and shown after a redirect. So Back
and a reload never send it again.
"""

import functools
import hmac
import re
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from pydantic import TypeAdapter, ValidationError
from starlette.datastructures import FormData, UploadFile

from bisectrix.http import bodies
from bisectrix.http.drafts import Draft
from bisectrix.http.pages.rendering import page, redirect
from bisectrix.http.visit import Admitted, Visit

BROWSER_COOKIE = "bisectrix_drafts"
STALE = "That form is from an earlier session. Reload its page."
_MOST_FILES, _MOST_FIELDS = 120, 1500  # a report has a field for each file of each of its scripts
_KEPT_FILE = re.compile(r"([0-9a-f]{64})/(.+)")
_TEXTS = TypeAdapter(dict[str, str])


class PostedForm(Visit):
    def __init__(self, request: Request, data: FormData) -> None:
        super().__init__(request)
        self.data = data

    @property
    def is_current(self) -> bool:
        """Whether it has the CSRF key of the present session."""
        key = self.caller and self.caller.csrf
        return not key or hmac.compare_digest(self.text("csrf").encode(), key.encode())

    def text(self, name: str) -> str:
        value = self.data.get(name)
        return value if isinstance(value, str) else ""

    def uploads(self, name: str) -> dict[str, UploadFile]:
        found = self.data.getlist(name)
        return {one.filename: one for one in found if isinstance(one, UploadFile) and one.filename}

    def draft(self, errors: Mapping[str, str] = {}) -> Draft:
        """Its texts, and the files that were stored in an earlier try."""
        names = self.data.keys() - {"csrf", "filled-in", "kept", "action"}
        fields = {name: self.text(name).replace("\r\n", "\n") for name in names}
        kept = (_KEPT_FILE.fullmatch(str(one)) for one in self.data.getlist("kept"))
        filled_in = {}
        with suppress(ValidationError):
            filled_in = _TEXTS.validate_json(self.text("filled-in"))
        return Draft(fields, filled_in, dict(errors), {one[2]: one[1] for one in kept if one})

    def back_to(self, path: str, draft: Draft) -> Response:
        """Keeps the draft, and redirects to the page that shows it."""
        browser = self.request.cookies.get(BROWSER_COOKIE, "")[:32] or secrets.token_hex(16)
        response = redirect(f"{path}?draft={self.service.drafts.keep(browser, self.name, draft)}")
        self.set_cookie(response, BROWSER_COOKIE, browser, seconds=None)
        return response


@asynccontextmanager
async def reading(request: Request, most: int) -> AsyncIterator[PostedForm]:
    """Browsers say where a request comes from. Other clients carry no one else's cookie."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "That form came from another site. Use the one on this site.")
    async with bodies.limited(request, most).form(
        max_files=_MOST_FILES, max_fields=_MOST_FIELDS, max_part_size=bodies.REPORT
    ) as data:
        yield PostedForm(request, data)


def most_form_bytes(visit: Visit) -> int:
    if visit.request.scope["path"].startswith("/checks/"):
        return bodies.SMALL + visit.service.settings.max_wheel_size
    return bodies.REPRODUCER + visit.service.settings.max_files_size


async def _posted(visit: Admitted) -> AsyncIterator[PostedForm]:
    async with reading(visit.request, most_form_bytes(visit)) as form:
        yield form


# For a route that looks at `is_current` itself, so that it can give an old form back.
FormOfAnyAge = Annotated[PostedForm, Depends(_posted)]


async def _current(form: FormOfAnyAge) -> PostedForm:
    if not form.is_current:
        raise HTTPException(403, STALE)
    return form


Form = Annotated[PostedForm, Depends(_current)]


def slow(route: Callable[..., Response]) -> Callable[..., Awaitable[Response]]:
    """Marks a route that may wait on an index, so that it is run by `Visit.slowly`."""

    @functools.wraps(route)
    async def run_slowly(**arguments: Any) -> Response:
        visit = next(one for one in arguments.values() if isinstance(one, Visit))
        return await visit.slowly(lambda: route(**arguments))

    return run_slowly


def draft_of(visit: Visit) -> Draft | None:
    """The draft that the page's address names, if it is this caller's and is still kept."""
    browser = visit.request.cookies.get(BROWSER_COOKIE, "")
    draft_id = visit.request.query_params.get("draft", "")
    return visit.service.drafts.get(browser, visit.name, draft_id) if visit.caller else None


def form_page(visit: Visit, template: str, initial: dict[str, str], **values: Any) -> Response:
    """A page whose fields show the draft of its form, or else their `initial` values."""
    draft = draft_of(visit) or Draft()
    fields = defaultdict(str, initial | draft.fields)
    return page(visit, template, fields=fields, errors=draft.errors, **values)
