"""What a job needs in order to try somebody's own build on another job's bug."""

from pydantic import BaseModel, ConfigDict, Field

from bisectrix.model.cell import Cell


class Verification(BaseModel):
    """Made by `verify`. No other request may have one."""

    model_config = ConfigDict(extra="forbid")

    job: str = Field(description="The job that found the bug.")
    package: str = Field(description="The package that the build replaces.")
    wheel: str | None = Field(None, description="Its file name.")
    path: str | None = Field(None, description="Where a command found it. Otherwise, an upload.")
    ref: str | None = Field(None, description="In place of a wheel: a branch, a tag or a commit.")
    # From that job, which may be deleted meanwhile.
    failing: Cell = Field(description="The cell in which the build is tried.")
    passing: Cell | None = Field(None, description="A cell without the bug, to compare with.")
    bad_runs: tuple[int, int] = Field(description="Failures and passes in the cells with the bug.")
    good_runs: tuple[int, int] = Field(description="The same in the cells without it.")

    @property
    def name(self) -> str:
        return self.wheel or self.ref or ""
