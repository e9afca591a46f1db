"""Prints on stdout a job with its finding, the list of jobs, or one cell with its logs."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from bisectrix.cli.shared import say
from bisectrix.model.cell import ENV_PREFIX, Verdict
from bisectrix.model.finding import Commit, Finding, Kind
from bisectrix.model.job import CellDetail, Job, JobCell, JobSummary, State
from bisectrix.model.sizes import format_size
from bisectrix.model.wording import counted
from bisectrix.redaction.addresses import Addresses
from bisectrix.report import table, words
from bisectrix.report.change import ShownChange, shown_changes
from bisectrix.report.command import command
from bisectrix.report.decision import evidence
from bisectrix_runner.contract import Run

_OUTPUT_LINES, _DIFF_LINES = 12, 14
_COLUMN_WIDTH = 17
_DIFF_STYLES = {"+": "green", "-": "red"}
COLOURS = {
    Verdict.PASS: "green",
    Verdict.FAIL: "bold red",
    Verdict.FLAKY: "magenta",
    Verdict.OTHER: "yellow",
    Verdict.UNBUILDABLE: "dim",
    Verdict.UNRUNNABLE: "dim",
}


def text(content: str, style: str = "") -> Text:
    """All that Rich prints goes through this, so none of it is read as markup or as codes."""
    return Text(words.plain(content), style)


def verdict(cell: JobCell) -> Text:
    return text(words.verdict_label(cell), COLOURS[cell.verdict])


def has_answer(job: Job) -> bool:
    if job.request.verify:
        return job.verdict == "pass"
    if job.finding:
        return job.finding.kind is not Kind.INCONCLUSIVE
    # A grid in which nothing could be run has told us nothing.
    return job.state is State.DONE and any(cell.runs for cell in job.cells)


def show(
    job: Job, as_json: bool = False, script: str | None = None, flags: Sequence[str] = ()
) -> None:
    """`script` and `flags` are for the command that repeats it."""
    if as_json:
        print(job.model_dump_json(indent=2))
        return
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    repeat = command(job, script, Addresses().without_credentials(list(flags)))
    with console.capture() as captured:
        for part in [*_cells(job, console.width), *_answer(job), text(f"  {repeat}")]:
            console.print(part, soft_wrap=isinstance(part, Text))
    print(re.sub(r"(?m) +$", "", captured.get()), end="")  # it is meant to be pasted


def _cells(job: Job, width: int) -> Iterator[RenderableType]:
    grid = table.of_job(job) if job.mode == "grid" else None
    # Transposed: releases are many and go down, where there is room for them.
    if grid and 1 < len(grid.rows) <= (width - 20) // _COLUMN_WIDTH:
        matrix = _folding_table(grid.axis.removeprefix(ENV_PREFIX), *grid.rows)
        for value in grid.columns:
            cells = (verdict(row[value]) if value in row else "" for row in grid.rows.values())
            matrix.add_row(text(value or "unset"), *cells)
        yield matrix
        for cell in job.cells:
            if cell.detail:
                label = words.cell_label(cell, grid.axis)
                yield text(f"  #{cell.number} {label}: {cell.detail}", "dim")
        yield ""
    elif job.cells and (grid or len(job.cells) < 20 or any(cell.runs for cell in job.cells)):
        yield _cell_list(job)


def _cell_list(job: Job) -> Table:
    listing = _listing("#", "tested with", Column("verdict", no_wrap=True), "runs", "")
    # The dozens that narrowed it down to a function are in `--json`, and on the job's page.
    for cell in (one for one in job.cells + job.experiments if not one.cell.is_follow_up):
        label = words.cell_label(cell, job.over or job.package)
        label += " (yanked)" * (cell.axes.get(job.package or "") in job.yanked)
        detail = text(words.shortened(cell.detail, 90 if cell.runs else 300), "dim")
        listing.add_row(
            text(str(cell.number), "dim"), text(label), verdict(cell), str(cell.runs), detail
        )
    return listing


def _listing(*heads: str | Column) -> Table:
    return Table(*heads, box=box.SIMPLE_HEAD, header_style="dim")


def _folding_table(*heads: str) -> Table:
    return Table(*(Column(text(head), overflow="fold") for head in heads), box=box.SIMPLE_HEAD)


def _answer(job: Job) -> Iterator[RenderableType]:
    finding, stats = job.finding, job.stats
    if finding:
        yield from _output(finding)
    yield text(words.headline(job), "bold" if has_answer(job) else "bold yellow")
    if changes := shown_changes(finding):
        for shown in changes:
            yield ""
            yield from _change(shown)
        yield ""
    yield from (text(f"  {line}") for line in _details(job))
    if job.over and (untested := words.not_tested(job)) and has_answer(job):
        is_sample = job.request.stop_at != "first-bad" and not job.request.exhaustive
        cure = " --exhaustive tries every release." if is_sample else ""
        yield text(f"  Not tested: {untested}.{cure}", "dim")
    script, test = (finding.shrunk_script, finding.shrunk_test) if finding else (None, None)
    for title, code in (("The shortest script:", script), ("As a pytest test:", test)):
        if code:
            yield text(f"\n{title}\n", "bold")
            yield text(code.rstrip("\n"))
    costs = (
        f"{counted(stats.runs_executed, 'run')} executed, {stats.runs_reused} reused, "
        f"{counted(stats.environments_built, 'environment')} built, {stats.seconds:.1f} s"
    )
    yield text(f"\nJob {job.id}: {costs}. To repeat it:", "dim")


def _output(finding: Finding) -> Iterator[RenderableType]:
    if outputs := finding.outputs:
        good = f"on {finding.last_good}" if finding.last_good else "without the bug"
        bad = f"on {finding.first_bad}" if finding.first_bad else "with the bug"
        sides = _folding_table(f"Output {good}", f"Output {bad}")
        sides.add_row(text(_last_lines(outputs.good)), text(_last_lines(outputs.bad)))
        yield sides
    elif finding.output:
        yield Padding(text(_last_lines(finding.output), "dim"), (0, 0, 1, 2), expand=False)


def _last_lines(output: str) -> str:
    lines = output.strip("\n").splitlines()[-_OUTPUT_LINES:]
    return "\n".join(words.shortened(line, 400) for line in lines)


def _change(shown: ShownChange) -> Iterator[Text]:
    change, places = shown.change, shown.change.functions
    if change.commit:
        yield text(f"  {shown.lead} {_commit_label(change.commit)}", "bold")
        if change.commit.url:
            yield text(f"    {change.commit.url}", "dim")
    if change.is_compiled:
        places = [f"{path} (compiled code)" for path in places] or ["compiled code"]
    for place in places:
        yield text(f"  {'  in' if change.commit else shown.lead} {place}", "bold")
    for line in shown.short_diff(_DIFF_LINES).splitlines():
        yield text(f"      {line}", _DIFF_STYLES.get(line[:1], "dim"))
    yield from (text(f"  {sentence}", "bold") for sentence in shown.unproved(str))
    if span := change.commit_range:
        yield text(f"    The nightlies leave {span.after}..{span.up_to} of main.")
    if change.suspects:
        yield text(f"  Suspects for {shown.subject}, not proved:")
        yield from (text(f"    {_commit_label(commit)}") for commit in change.suspects)
    yield from (text(f"    {sentence}", "dim") for sentence in change.proof)


def _commit_label(commit: Commit) -> str:
    number = f"(#{commit.pull_request})" if commit.pull_request else ""
    subject = commit.subject if number in commit.subject else f"{commit.subject} {number}"
    return f"{commit.sha[:12]} {subject}"


def _details(job: Job) -> Iterator[str]:
    for first in job.same_bug_as[:1]:
        where = first.source_url or f"job {first.id}"
        yield f"This is the known bug {job.bug}, first seen in {where}: {first.title}"
    if finding := job.finding:
        if finding.signature and finding.signature not in (finding.symptom or ""):
            yield f"The bug: {finding.signature}"
        if finding.symptom:
            yield f"Counted as the bug: {finding.symptom}"
        if runs := evidence(job):
            yield runs
        yield from (f"Tested workaround: {one}" for one in finding.workarounds)
        for bug in finding.other_bugs:
            yield f"Another failure, on {words.listed(bug.releases)}: {bug.signature}"
        if finding.untested:
            yield f"Could not be judged: {words.listed(finding.untested, 20)}"
        yield from finding.notes
        if finding.question:
            yield f"Ask the reporter: {finding.question}"
    yield from job.notes
    yield from (f"{label}: {link}" for label, link in (finding.links if finding else {}).items())


def show_jobs(jobs: Sequence[JobSummary], as_json: bool) -> None:
    if as_json:
        print(json.dumps([job.model_dump(mode="json") for job in jobs], indent=2))
    elif not jobs:
        print("There are no jobs yet. Start one with `bisectrix bisect SCRIPT`.")
    else:
        listing = _listing(Column("job", no_wrap=True), "started", "title", "answer")
        for job in jobs:
            answer = job.finding.summary if job.finding else f"{job.mode}, {job.state}"
            started = f"{job.created_at.astimezone():%Y-%m-%d %H:%M}"
            listing.add_row(job.id, started, text(job.title), text(words.shortened(answer, 200)))
        Console(highlight=False).print(listing)


def show_cell(detail: CellDetail, as_json: bool) -> None:
    cell, versions = detail.cell, detail.lock.versions if detail.lock else {}
    if as_json:
        runs = [{k: v for k, v in asdict(run).items() if k != "collected"} for run in detail.runs]
        whole = {"cell": cell.model_dump(mode="json"), "versions": versions, "runs": runs}
        print(json.dumps(whole, indent=2))
        return
    lines = [f"{words.cell_label(cell)}: {words.verdict_label(cell)}", cell.detail, *cell.notes]
    lines += [f"  {name}=={version}" for name, version in sorted(versions.items())]
    for number, run in enumerate(detail.runs, 1):
        lines += [f"\nRun {number}: {_ending(run)}", words.axes_label(run.facts)]
        lines += [run.stdout.rstrip(), run.stderr.rstrip()]
    say("\n".join(filter(None, lines)))


def _ending(run: Run) -> str:
    how = run.signal or run.ending.replace("_", " ")
    how = how if run.exit_code is None else f"exit code {run.exit_code}"
    memory = f", {format_size(run.peak_memory)}" if run.peak_memory else ""
    return f"{how}, {run.seconds:.2f} s{memory}, on {run.runner}"
