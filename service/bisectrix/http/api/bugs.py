"""The routes of one known bug."""

from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, HTTPException, Path, Request, Response
from pydantic import BaseModel, Field

from bisectrix.bugs.records import Bugs
from bisectrix.http import bodies
from bisectrix.http.api.common import PREFIX, as_json
from bisectrix.http.auth import Caller, Reading, WithToken
from bisectrix.http.problems import documented
from bisectrix.model import checked
from bisectrix.model.grid import Bug

router = APIRouter(prefix=f"{PREFIX}/bugs", tags=["grid"], responses=documented(404))
_BugId = Annotated[str, Path(alias="bug", description="A finding's `bug`.")]
_REFUSALS = documented(400, 403, 413)


class Renaming(BaseModel, extra="forbid"):
    title: checked.Title | None = Field(description="Null goes back to its first job's title.")
    public: bool | None = Field(
        None, description="Whether visitors see it. Default: only if all its jobs are public."
    )


class Merging(BaseModel, extra="forbid"):
    into: checked.Title = Field(description="The id of the bug that remains, with its title.")


class Splitting(BaseModel, extra="forbid"):
    jobs: list[checked.Title] = Field(description="The ids of the jobs that show another bug.")


BODIES = (Renaming, Merging, Splitting)


def may_change(caller: Caller | None, bugs: Bugs, bug_id: str) -> bool:
    return caller is not None and (not caller.own_jobs_only or bugs.belongs_to(caller.name, bug_id))


def check_owner(caller: Caller, bugs: Bugs, *bug_ids: str) -> None:
    if not all(may_change(caller, bugs, bugs.get(one).bug) for one in bug_ids):
        raise HTTPException(
            403,
            f"The token {caller.name} may change only the bugs whose jobs are all its own. Ask the "
            "operator for a token made with --admin.",
        )


async def _body(request: Request, bug_id: _BugId, caller: WithToken, readable: Reading) -> bytes:
    await to_thread.run_sync(check_owner, caller, readable.bugs, bug_id)
    return await bodies.limited(request, bodies.SMALL).body()


_OwnersBody = Annotated[bytes, Depends(_body)]


@router.get("/{bug}", response_model=Bug)
def get_bug(readable: Reading, bug_id: _BugId) -> Response:
    """Its row of the grid, its timeline and its jobs. A merged bug's id gives the one it joined."""
    return as_json(readable.bugs.get(bug_id))


@router.patch(
    "/{bug}",
    response_model=Bug,
    responses=_REFUSALS,
    openapi_extra=bodies.documented_body(Renaming, rename={"title": "sum() drops the last row"}),
)
def rename_bug(readable: Reading, bug_id: _BugId, body: _OwnersBody) -> Response:
    """Give it a title. No later job changes that."""
    given = bodies.checked(Renaming, bodies.json_object(body))
    readable.bugs.rename(bug_id, given.title, given.public)
    return get_bug(readable, bug_id)


@router.post(
    "/{bug}/merge",
    response_model=Bug,
    responses=_REFUSALS,
    openapi_extra=bodies.documented_body(Merging, merge={"into": "5c1e07a9b3d2"}),
)
def merge_bug(readable: Reading, bug_id: _BugId, body: _OwnersBody, caller: WithToken) -> Response:
    """Move all its jobs to another bug of the same package, and give that one."""
    into = bodies.checked(Merging, bodies.json_object(body)).into
    check_owner(caller, readable.bugs, into)
    readable.bugs.merge(bug_id, into)
    return get_bug(readable, into)


@router.post(
    "/{bug}/split",
    status_code=201,
    response_model=Bug,
    responses=_REFUSALS,
    openapi_extra=bodies.documented_body(Splitting, split={"jobs": ["3f2a9c41d07b"]}),
)
def split_bug(readable: Reading, bug_id: _BugId, body: _OwnersBody) -> Response:
    """Make a new bug of some of its jobs, and give that one."""
    jobs = bodies.checked(Splitting, bodies.json_object(body)).jobs
    return as_json(readable.bugs.get(readable.bugs.split(bug_id, jobs)), 201)
