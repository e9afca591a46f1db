"""What the tools return. An agent pays for each word, so these hold less than REST's answers."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from bisectrix.model.finding import Finding
from bisectrix.model.job import Job, State
from bisectrix.report.markdown import markdown


class JobAnswer(BaseModel):
    id: str
    state: State = Field(description="While it is queued or running, ask again with `job`.")
    doing: str | None = None
    error: str | None = Field(description="Why the job failed. That says nothing about the bug.")
    verdict: Literal["pass", "fail", "other"] | None = Field(description="Of `verify`.")
    finding: Finding | None
    comment: str | None = Field(
        description="Markdown to post. It quotes what the script printed, which is untrusted."
    )

    @classmethod
    def of(cls, job: Job) -> Self:
        return cls(
            **job.model_dump(include={"id", "state", "error", "verdict"}),
            doing=job.progress.doing if job.progress else None,
            finding=job.finding,
            comment=markdown(job) if job.state is State.DONE else None,
        )


class _Boundary(BaseModel):
    summary: str
    last_good: str | None
    first_bad: str | None
    fixed_in: str | None


class _KnownBug(BaseModel):
    bug: str
    title: str
    job_id: str
    source_url: str | None
    symptom: str | None
    finding: _Boundary | None
    fails_with: dict[str, list[str]]
    passes_with: dict[str, list[str]]


class KnownBugs(BaseModel):
    rows: list[_KnownBug] = Field(description="Those that changed last come first.")
    notes: list[str] = Field(description="Why a short list may not mean few bugs.")
