"""Masks the secrets of jobs that an earlier release stored. What is stored stays as it is."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from cachetools import LRUCache, cached
from sqlmodel import Session

from bisectrix.model.request import JobRequest
from bisectrix.redaction.requests import Redacted, redact
from bisectrix.store.tables import JobRow, ReproducerRow
from bisectrix_runner.contract import content_key

_T = TypeVar("_T")


def stored_request(session: Session, row: JobRow) -> JobRequest:
    reproducer = session.get_one(ReproducerRow, row.reproducer_id).model_dump(exclude={"id"})
    return JobRequest.model_validate(row.options | reproducer)


def secrets_of(
    session: Session, row: JobRow, path_of: Callable[[str], Path] | None = None
) -> Redacted | None:
    """None if there is nothing to mask. With `path_of`, its attachments are searched too."""
    return None if row.has_stand_ins else _search(session, row, path_of)


def masked(value: _T, secrets: Redacted | None) -> _T:
    return secrets.stand_ins.masked(value) if secrets else value


def _key(_: Session, row: JobRow, path_of: Any) -> object:
    return row.reproducer_id, content_key(row.options), bool(path_of)


@cached(LRUCache(500), _key, threading.Lock())  # a list of jobs asks for each of them
def _search(
    session: Session, row: JobRow, path_of: Callable[[str], Path] | None
) -> Redacted | None:
    request = stored_request(session, row)
    paths = {name: path_of(one) for name, one in request.attachments.items()} if path_of else {}
    found = redact(request, {name: path for name, path in paths.items() if path.exists()})
    return found if found.notes else None
