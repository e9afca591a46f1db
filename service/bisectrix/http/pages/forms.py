"""Forms that change something: only from someone signed in, and only from our own pages."""

import hmac
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, BinaryIO

from anyio import to_thread
from fastapi import Depends, HTTPException, Request
from starlette import exceptions
from starlette.datastructures import FormData, UploadFile
from starlette.requests import ClientDisconnect

from bisectrix.http import bodies
from bisectrix.http.auth import Caller, SignedIn
from bisectrix.http.service import Service, ServiceDep
from bisectrix.model.errors import BadInput
from bisectrix.store.files import FileStore
from bisectrix.store.jobs import Sender
from bisectrix_runner.contract import content_key

KEPT = "kept-"  # before a file field's name: the files that were attached there in an earlier try
_MOST_FILES, _MOST_FIELDS = 120, 1500  # a report has fields for each file of each reading
_REFERENCE = re.compile(r"([0-9a-f]{64})/(.+)")
_MOST_ANONYMOUS = 2 << 20  # the longest script or report, and room for the rest


@dataclass(frozen=True)
class PostedForm:
    caller: Caller
    form: FormData
    store: FileStore
    quota: int
    _stored: dict[str, dict[str, str]] = field(default_factory=dict)  # by field, as `files` gives
    errors: dict[str, str] = field(default_factory=dict)  # by field: why files were left out

    def text(self, name: str) -> str:
        value = self.form.get(name)
        return value if isinstance(value, str) else ""

    def files(self, name: str) -> dict[str, str]:
        """The SHA-256 of each, by its name. An upload replaces a kept file of the same name.

        A browser cannot be given its files back, so they are stored, and the form names them.
        """
        if name not in self._stored:
            kept = (_REFERENCE.fullmatch(str(one)) for one in self.form.getlist(KEPT + name))
            uploads = {one.filename or "": one.file for one in _uploads(self.form, name)}
            self._stored[name] = {parts[2]: parts[1] for parts in kept if parts}
            self.attach(name, uploads)
        return dict(self._stored[name])

    def attach(self, name: str, files: Mapping[str, Path | BinaryIO]) -> None:
        """Adds them to a field's `files`. Any that are over the quota are left out."""
        stored = {filename: self.store.add(file) for filename, file in files.items()}
        try:
            self.store.charge(self.caller.name, stored.values(), self.quota)
        except BadInput as error:
            self.errors[name] = str(error)
        else:
            self._stored[name] |= stored

    def references(self, files: Mapping[str, str]) -> dict[str, str]:
        """By file name, what a form sends back in place of each. Expired ones are left out."""
        return {
            name: f"{sha}/{name}" for name, sha in files.items() if self.store.path(sha).exists()
        }

    @property
    def sender(self) -> Sender:
        """The same form, sent twice, is one job. `once` is random, each time that one is shown."""
        sent = [
            (name, one.filename, one.size)
            for name in self.form
            for one in _uploads(self.form, name)
        ]
        key = content_key(_texts(self.form), sent) if self.text("once") else None
        uploads = [one for files in self._stored.values() for one in files.values()]
        return Sender(self.caller.name, key, uploads)


@dataclass(frozen=True)
class RefusedForm:
    """What a form held that came without a valid session, so that it can be sent again."""

    texts: list[tuple[str, str]]
    lost_files: dict[str, list[str]]  # by field: nothing is stored for a stranger

    @property
    def is_empty(self) -> bool:
        return not self.texts and not self.lost_files


class StaleForm(HTTPException):
    def __init__(self, held: RefusedForm) -> None:
        super().__init__(403, "That form is from an earlier session. Reload its page.")
        self.held = held


async def from_our_pages(request: Request) -> None:
    """Browsers say where a request comes from. Other clients carry no one else's cookie."""
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise HTTPException(403, "That form came from another site. Use the one on this site.")


def most_form_bytes(request: Request) -> int:
    service: Service = request.app.state.service
    return bodies.REPRODUCER + service.settings.max_files_size


async def anonymous_form(request: Request) -> RefusedForm | None:
    """None if it cannot be read, or is not to be."""
    with suppress(exceptions.HTTPException, ClientDisconnect):
        await from_our_pages(request)
        async with _reading(request, _MOST_ANONYMOUS) as form:
            names = {name: [one.filename or "" for one in _uploads(form, name)] for name in form}
            return RefusedForm(_texts(form), {name: own for name, own in names.items() if own})
    return None


async def _posted(
    request: Request, service: ServiceDep, caller: SignedIn
) -> AsyncIterator[PostedForm]:
    await from_our_pages(request)
    async with _reading(request, most_form_bytes(request)) as form:
        posted = PostedForm(caller, form, service.jobs.files, service.settings.files_quota)
        if caller.csrf and not hmac.compare_digest(
            posted.text("csrf").encode(), caller.csrf.encode()
        ):
            raise StaleForm(await to_thread.run_sync(_with_files_kept, posted))
        yield posted


def _reading(request: Request, most: int) -> AbstractAsyncContextManager[FormData]:
    return bodies.limited(request, most).form(
        max_files=_MOST_FILES, max_fields=_MOST_FIELDS, max_part_size=bodies.REPORT
    )


def _with_files_kept(posted: PostedForm) -> RefusedForm:
    names = [name for name in posted.form if _uploads(posted.form, name)]
    kept = [
        (KEPT + name, one)
        for name in names
        for one in posted.references(posted.files(name)).values()
    ]
    return RefusedForm(list(dict.fromkeys(_texts(posted.form) + kept)), {})


def _texts(form: FormData) -> list[tuple[str, str]]:
    pairs = form.multi_items()
    return [(name, one) for name, one in pairs if isinstance(one, str) and one and name != "csrf"]


def _uploads(form: FormData, name: str) -> list[UploadFile]:
    return [one for one in form.getlist(name) if isinstance(one, UploadFile) and one.filename]


Form = Annotated[PostedForm, Depends(_posted)]
