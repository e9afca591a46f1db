"""Known bugs, as the compatibility grid and a bug's page show them. Their fields are public."""

from pydantic import BaseModel, Field

from bisectrix.model.cell import Verdict
from bisectrix.model.finding import Finding, Stretch
from bisectrix.model.job import BugJob, JobCell


class GridCell(JobCell):
    job_id: str = Field(description="The job that has this cell's logs.")
    conditions: dict[str, str] = Field(
        {}, description="Its job's `with`, `timeout`, `memory` and `gpus`. Variables are axes."
    )
    reproducer: str = Field("", description="Equal for cells that ran the same script and files.")
    in_doubt: bool = Field(False, description="It lacks the symptom, but may still be wrong.")


class GridRow(BaseModel):
    """One known bug, with what all its jobs found."""

    bug: str = Field("", description="Its id, as in `finding.bug`.")
    title: str = Field(description="As a person renamed it, or else its first job's.")
    source_url: str | None = Field(None, description="The bug report.")
    job_id: str = Field(description="The job of the finding, else the one that tried the most.")
    finding: Finding | None = Field(None, description="The best answer among its jobs.")
    releases: list[str] = Field([], description="Those that its jobs covered, oldest first.")
    gapless: list[str] = Field(
        [], description="Those of them that come right after the one before, with none left out."
    )
    cells: list[GridCell] = Field([], description="Tested cells only.")
    inferred: dict[str, Verdict] = Field(
        {}, description="Untested releases between two tested ones that agree."
    )
    symptom: str | None = Field(None, description="How the bug shows, in one line.")
    fails_with: dict[str, list[str]] = Field(
        {}, description="What the bug needs, by axis or condition. An empty value is unset."
    )
    passes_with: dict[str, list[str]] = Field({}, description="What was seen to avoid it.")
    job_count: int = Field(1, description="How many jobs showed it.")


class Bug(GridRow):
    package: str = Field(description="The package that has it.")
    timeline: list[Stretch] = Field(description="The tested releases, oldest first.")
    jobs: list[BugJob] = Field(description="Those that showed it, oldest first.")
    title_is_public: bool = Field(description="A person renamed it, and visitors see that title.")
