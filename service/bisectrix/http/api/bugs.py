"""The routes of one known bug."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path
from pydantic import BaseModel, Field

from bisectrix.http.api.common import PREFIX
from bisectrix.http.bodies import CheckedJson
from bisectrix.http.problems import documented
from bisectrix.http.visit import Admitted
from bisectrix.model import checked
from bisectrix.model.grid import Bug

router = APIRouter(prefix=f"{PREFIX}/bugs/{{bug}}", tags=["grid"], responses=documented(404))
_Id = Annotated[str, Path(description="A finding's `bug`.")]


class Renaming(BaseModel, extra="forbid"):
    title: checked.Title | None = Field(description="Null goes back to its first job's title.")
    public: bool | None = Field(
        None, description="Whether visitors see it. Default: only if all its jobs are public."
    )


class Merging(BaseModel, extra="forbid"):
    into: checked.Title = Field(description="The id of the bug that remains, with its title.")


class Splitting(BaseModel, extra="forbid"):
    jobs: list[checked.Title] = Field(description="The ids of the jobs that show another bug.")


_RENAMING = CheckedJson(Renaming, rename={"title": "sum() drops the last row"})
_MERGING = CheckedJson(Merging, merge={"into": "5c1e07a9b3d2"})
_SPLITTING = CheckedJson(Splitting, split={"jobs": ["3f2a9c41d07b"]})


@router.get("")
def get_bug(visit: Admitted, bug: _Id) -> Bug:
    """Its row of the grid, its timeline and its jobs. A merged bug's id gives the one it joined."""
    return visit.bugs.get(bug)


@router.patch("", responses=documented(403))
def rename_bug(visit: Admitted, bug: _Id, given: Annotated[Renaming, Depends(_RENAMING)]) -> Bug:
    """Give it a title. No later job changes that."""
    visit.bugs.rename(bug, given.title, given.public)
    return visit.bugs.get(bug)


@router.post("/merge", responses=documented(403))
def merge_bug(visit: Admitted, bug: _Id, given: Annotated[Merging, Depends(_MERGING)]) -> Bug:
    """Move all its jobs to another bug of the same package, and give that one."""
    visit.check_may_change("bug", given.into)
    visit.bugs.merge(bug, given.into)
    return visit.bugs.get(given.into)


@router.post("/split", status_code=201, responses=documented(403))
def split_bug(visit: Admitted, bug: _Id, given: Annotated[Splitting, Depends(_SPLITTING)]) -> Bug:
    """Make a new bug of some of its jobs, and give that one."""
    return visit.bugs.get(visit.bugs.split(bug, given.jobs))
