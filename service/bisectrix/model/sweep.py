"""A sweep: many reports in one table. Its fields are public: only add to them."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field

from bisectrix.model import checked

DEFAULT_LIMIT = 100


class Status(StrEnum):
    STILL_FAILS = "still_fails"
    FIXED = "fixed"
    NOT_REPRODUCED = "not_reproduced"
    NEEDS_INFORMATION = "needs_information"


class ReportText(BaseModel):
    """Any option of a job may stand beside `body`, and wins over the sweep's."""

    model_config = ConfigDict(extra="allow")

    report: checked.Line = Field(description="What to call it in the table, such as its path.")
    body: str | None = Field(None, description="The report's text. Without it, give a `script`.")


class SweepRequest(BaseModel):
    """Give `reports` or `repository`. Any option of a job may stand beside them."""

    model_config = ConfigDict(extra="allow")

    reports: list[ReportText] = Field([], description="The reports, in the table's order.")
    repository: checked.Line | None = Field(
        None, description="A public GitHub repository, as OWNER/NAME. Its open issues are read."
    )
    labels: list[checked.Line] = Field([], description="Only the issues with all these labels.")
    limit: int = Field(DEFAULT_LIMIT, ge=1, description="Only so many of the newest issues.")


class Row(BaseModel):
    report: str = Field(description="Its path or address.")
    title: str = Field("", description="Of its job.")
    status: Status | None = Field(None, description="Null until its job has ended.")
    fixed_in: str | None = Field(None, description="Set only if the status is `fixed`.")
    bug: str | None = Field(None, description="The known bug's id, which duplicates share.")
    duplicate_of: str | None = Field(None, description="The first report of that bug.")
    question: str | None = Field(None, description="What to ask the reporter.")
    action: str = Field("", description="What a maintainer might do.")
    summary: str = Field("", description="What was found, or why nothing was.")
    job: str | None = Field(None, description="Its id. Null if none could be started.")
    warning: str | None = Field(None, description="That a file was not UTF-8, and may be garbled.")


class Sweep(BaseModel):
    id: str = Field(description="Names it in every route.")
    title: str = Field(description="The repository and its labels, unless one was given.")
    public: bool = Field(description="Visitors may read it, and see the rows of public jobs.")
    created_at: datetime = Field(description="When it was started.")
    running: int = Field(0, description="The rows whose job is queued or running.")
    rows: list[Row] = Field([], description="One for each report, in the order given.")
