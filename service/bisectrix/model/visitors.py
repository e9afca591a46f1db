"""What a visitor gets of a public job: all but what is about the operator's machines."""

from typing import Any, TypeVar

from bisectrix.model.finding import Finding
from bisectrix.model.job import Job, JobCell, JobSummary

_Job = TypeVar("_Job", bound=JobSummary)
_Cell = TypeVar("_Cell", bound=JobCell)
UNFINISHED = "the job could not be finished."  # in place of its error


def public_notes(owner: Finding | Job) -> list[str]:
    return [note for note in owner.notes if note not in owner.operator_notes]


def public_finding(finding: Finding) -> Finding:
    summary = finding.summary.removesuffix(finding.advice or "").strip()
    changes = {"notes": public_notes(finding), "operator_notes": [], "advice": None}
    return finding.model_copy(update={**changes, "summary": summary})


def public_cell(cell: _Cell) -> _Cell:
    """Why a cell could not be run names the operator's machines and indexes."""
    return cell if cell.runs else cell.model_copy(update={"detail": ""})


def public_job(job: _Job) -> _Job:
    changes: dict[str, Any] = {
        "finding": job.finding and public_finding(job.finding),
        "error": job.error and UNFINISHED,
    }
    if isinstance(job, Job):
        build, progress = job.request.verify, job.progress
        places = {
            "callback_url": None,
            "own_repo": None,
            "verify": build and build.model_copy(update={"path": None}),
        }
        changes |= {
            "request": job.request.model_copy(update=places),
            "notes": public_notes(job),
            "operator_notes": [],
            "warnings": [],
            "same_bug_as": [earlier for earlier in job.same_bug_as if earlier.public],
            "cells": list(map(public_cell, job.cells)),
            "experiments": list(map(public_cell, job.experiments)),
        }
        if progress and progress.finding:
            so_far = public_finding(progress.finding)
            changes["progress"] = progress.model_copy(update={"finding": so_far})
    return job.model_copy(update=changes)
