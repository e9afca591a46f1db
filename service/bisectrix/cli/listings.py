"""Prints the list of jobs, or one cell with its lock and logs."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from rich import box
from rich.console import Console
from rich.table import Table

from bisectrix.cli.style import text
from bisectrix.model.job import CellDetail, JobSummary
from bisectrix.model.sizes import format_size
from bisectrix.report import words
from bisectrix_runner.contract import Run


def show_jobs(jobs: Sequence[JobSummary], as_json: bool) -> None:
    if as_json:
        return print(json.dumps([job.model_dump(mode="json") for job in jobs], indent=2))
    if not jobs:
        return print("There are no jobs yet. Start one with `bisectrix bisect SCRIPT`.")
    listing = Table("job", "started", "title", "answer", box=box.SIMPLE_HEAD, header_style="dim")
    listing.columns[0].no_wrap = True
    for job in jobs:
        answer = job.finding.summary if job.finding else f"{job.mode}, {job.state}"
        started = f"{job.created_at.astimezone():%Y-%m-%d %H:%M}"
        listing.add_row(job.id, started, text(job.title), text(words.shortened(answer, 200)))
    return Console(highlight=False).print(listing)


def show_cell(detail: CellDetail, as_json: bool) -> None:
    cell, versions = detail.cell, detail.lock.versions if detail.lock else {}
    if as_json:
        runs = [{k: v for k, v in asdict(run).items() if k != "collected"} for run in detail.runs]
        whole = {"cell": cell.model_dump(mode="json"), "versions": versions, "runs": runs}
        return print(json.dumps(whole, indent=2))
    lines = [f"{words.cell_label(cell)}: {words.verdict_label(cell)}", cell.detail, *cell.notes]
    lines += [f"  {name}=={version}" for name, version in sorted(versions.items())]
    for number, run in enumerate(detail.runs, 1):
        lines += [f"\nRun {number}: {_ending(run)}", words.axes_label(run.facts)]
        lines += [run.stdout.rstrip(), run.stderr.rstrip()]
    return print(words.plain("\n".join(filter(None, lines))))


def _ending(run: Run) -> str:
    how = run.signal or run.ending.replace("_", " ")
    how = how if run.exit_code is None else f"exit code {run.exit_code}"
    memory = f", {format_size(run.peak_memory)}" if run.peak_memory else ""
    return f"{how}, {run.seconds:.2f} s{memory}, on {run.runner}"
