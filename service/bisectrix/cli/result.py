"""Prints a job on stdout: its grid, its finding and how to repeat it."""

import re
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from bisectrix.cli.exits import Exit
from bisectrix.cli.style import text, verdict
from bisectrix.model.cell import ENV_PREFIX
from bisectrix.model.finding import Finding, Kind
from bisectrix.model.job import Job, State
from bisectrix.redaction.addresses import Addresses
from bisectrix.report import table, words
from bisectrix.report.change import commit_label, places, shown_changes, unproved
from bisectrix.report.command import command
from bisectrix.report.decision import evidence

_OUTPUT_LINES, _DIFF_LINES = 12, 14
_COLUMN_WIDTH = 17
_DIFF_STYLES = {"+": "green", "-": "red"}


def exit_code(job: Job) -> Exit:
    if job.request.verify:
        return Exit.ANSWER if job.verdict == "pass" else Exit.NO_ANSWER
    if job.finding:
        return Exit.NO_ANSWER if job.finding.kind is Kind.INCONCLUSIVE else Exit.ANSWER
    # A grid in which nothing could be run has told us nothing.
    answered = job.state is State.DONE and any(cell.runs for cell in job.cells)
    return Exit.ANSWER if answered else Exit.NO_ANSWER


def show(job: Job, script: str | None = None, flags: Sequence[str] = ()) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    with console.capture() as captured:
        _show(console, job, script, flags)
    print(re.sub(r"(?m) +$", "", captured.get()), end="")  # it is meant to be pasted


def _show(console: Console, job: Job, script: str | None, flags: Sequence[str]) -> None:
    if job.mode == "grid":
        _show_grid(console, job)
    elif any(cell.runs for cell in job.cells) or 0 < len(job.cells) < 20:
        console.print(_cell_list(job))
    if job.finding:
        _show_output(console, job.finding)
    style = "bold" if exit_code(job) is Exit.ANSWER else "bold yellow"
    console.print(text(words.headline(job), style), soft_wrap=True)
    _show_changes(console, job.finding)
    for line in _details(job):
        console.print(text(f"  {line}"), soft_wrap=True)
    if job.over and (untested := words.not_tested(job)) and exit_code(job) is Exit.ANSWER:
        is_sample = job.request.stop_at != "first-bad" and not job.request.exhaustive
        cure = " --exhaustive tries every release." if is_sample else ""
        console.print(text(f"  Not tested: {untested}.{cure}", "dim"), soft_wrap=True)
    _show_shrunk(console, job.finding)
    stats = job.stats
    costs = (
        f"{words.counted(stats.runs_executed, 'run')} executed, {stats.runs_reused} reused, "
        f"{words.counted(stats.environments_built, 'environment')} built, {stats.seconds:.1f} s"
    )
    repeat = command(job, script, Addresses().without_credentials(list(flags)))
    console.print(text(f"\nJob {job.id}: {costs}. To repeat it:", "dim"), soft_wrap=True)
    console.print(text(f"  {repeat}"), soft_wrap=True)


def _cell_list(job: Job) -> Table:
    listing = Table("#", "cell", "verdict", "runs", "", box=box.SIMPLE_HEAD, header_style="dim")
    # The dozens that narrowed it down to a function are in `--json`, and on the job's page.
    for cell in (one for one in job.cells + job.experiments if not one.cell.is_follow_up):
        label = words.cell_label(cell, job.over or job.package)
        label += " (yanked)" * (cell.axes.get(job.package or "") in job.yanked)
        detail = text(words.shortened(cell.detail, 90 if cell.runs else 300), "dim")
        listing.add_row(
            text(str(cell.number), "dim"), text(label), verdict(cell), str(cell.runs), detail
        )
    listing.columns[2].no_wrap = True
    return listing


def _show_grid(console: Console, job: Job) -> None:
    grid = table.of_job(job)
    # Transposed: releases are many and go down, where there is room for them.
    if 1 < len(grid.rows) <= (console.width - 20) // _COLUMN_WIDTH:
        heads = [text(grid.axis.removeprefix(ENV_PREFIX)), *map(text, grid.rows)]
        matrix = Table(box=box.SIMPLE_HEAD)
        for head in heads:
            matrix.add_column(head, overflow="fold")
        for value in grid.columns:
            cells = (verdict(row[value]) if value in row else "" for row in grid.rows.values())
            matrix.add_row(text(value or "unset"), *cells)
        console.print(matrix)
        for cell in job.cells:
            if cell.detail:
                label = words.cell_label(cell, grid.axis)
                console.print(
                    text(f"  #{cell.number} {label}: {cell.detail}", "dim"), soft_wrap=True
                )
        console.print()
    elif job.cells:
        console.print(_cell_list(job))


def _show_output(console: Console, finding: Finding) -> None:
    if finding.outputs:
        sides = Table(box=box.SIMPLE_HEAD)
        sides.add_column(text(f"Output on {finding.last_good or 'a good cell'}"), overflow="fold")
        sides.add_column(text(f"Output on {finding.first_bad or 'a bad cell'}"), overflow="fold")
        sides.add_row(
            text(_last_lines(finding.outputs.good)), text(_last_lines(finding.outputs.bad))
        )
        console.print(sides)
    elif finding.output:
        console.print(Padding(text(_last_lines(finding.output), "dim"), (0, 0, 1, 2), expand=False))


def _show_changes(console: Console, finding: Finding | None) -> None:
    for shown in shown_changes(finding):
        change, lines = shown.change, []
        if change.commit:
            lines += [(f"{shown.lead} {commit_label(change.commit)}", "bold")]
            lines += [(f"  {url}", "dim") for url in [change.commit.url] if url]
        lead = "  in" if change.commit else shown.lead
        lines += [(f"{lead} {place}", "bold") for place in places(change)]
        for line in shown.short_diff(_DIFF_LINES).splitlines():
            lines.append((f"    {line}", _DIFF_STYLES.get(line[:1], "dim")))
        lines += [(sentence, "bold") for sentence in unproved(change, shown.subject, str)]
        if span := change.commit_range:
            lines.append((f"  The nightlies leave {span.after}..{span.up_to} of main.", ""))
        if change.suspects:
            lines.append((f"Suspects for {shown.subject}, not proved:", ""))
            lines += [(f"  {commit_label(commit)}", "") for commit in change.suspects]
        lines += [(f"  {sentence}", "dim") for sentence in change.proof]
        console.print()
        for line, style in lines:
            console.print(text(f"  {line}", style), soft_wrap=True)
    if shown_changes(finding):
        console.print()


def _show_shrunk(console: Console, finding: Finding | None) -> None:
    script, test = (finding.shrunk_script, finding.shrunk_test) if finding else (None, None)
    for title, code in (("The shortest script:", script), ("As a pytest test:", test)):
        if code:
            console.print(text(f"\n{title}\n", "bold"))
            console.print(text(code.rstrip("\n")), soft_wrap=True)


def _last_lines(output: str) -> str:
    lines = output.strip("\n").splitlines()[-_OUTPUT_LINES:]
    return "\n".join(words.shortened(line, 400) for line in lines)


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
    yield from job.notes
    yield from (f"{label}: {link}" for label, link in (finding.links if finding else {}).items())
