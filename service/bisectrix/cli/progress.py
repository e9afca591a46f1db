"""Shows a running job on stderr: redrawn in place on a terminal, and line by line elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from bisectrix.cli.result import COLOURS, text, verdict
from bisectrix.model.cell import Verdict
from bisectrix.model.job import Job, JobProgress
from bisectrix.model.sizes import format_size
from bisectrix.model.wording import counted
from bisectrix.report import words

_MOST_LINES = 6
_MIN_SHOWN_BYTES = 10 << 20  # a smaller download gets no line
_UNJUDGED = (Verdict.OTHER, Verdict.UNBUILDABLE, Verdict.UNRUNNABLE)  # these names need explaining
_Line = tuple[object, str, Text]  # what it is about, the state of that, and its text


@contextmanager
def live_progress() -> Iterator[Callable[[Job], None]]:
    console, printed = Console(stderr=True, highlight=False), dict[object, str]()

    def print_news(lines: Iterator[_Line]) -> None:
        for subject, state, line in lines:
            if printed.get(subject) != state:
                printed[subject] = state
                console.print(line, soft_wrap=True)

    if not console.is_terminal or console.is_dumb_terminal:
        yield lambda job: print_news(_lines(job))
        return
    spinner = Spinner("dots", "Reading the index")
    with Live(spinner, console=console, transient=True, redirect_stdout=False) as live:

        def show(job: Job) -> None:
            print_news(_answer_so_far(job))
            live.update(_view(job, spinner))

        yield show


def _lines(job: Job) -> Iterator[_Line]:
    for cell in job.cells + job.experiments:
        label = words.cell_label(cell, job.over or job.package)
        said = " ".join(words.SIGNS[cell.verdict]) if cell.verdict in _UNJUDGED else None
        result = text(said, COLOURS[cell.verdict]) if said else verdict(cell)
        yield cell.number, cell.verdict, text(f"  {label}: ") + result
    yield from _answer_so_far(job)
    yield "doing", _doing(job), text(_doing(job))
    for transfer in job.progress.transfers if job.progress else ():
        if (transfer.bytes_total or 0) > _MIN_SHOWN_BYTES:
            line = f"  {transfer.stage} {transfer.subject}"
            yield line, line, text(line, "dim")


def _answer_so_far(job: Job) -> Iterator[_Line]:
    if finding := job.progress and job.progress.finding:
        yield "answer", finding.summary, text(f"So far: {finding.summary}", "bold")


def _doing(job: Job) -> str:
    progress = job.progress
    if not progress:
        return "Waiting in the queue"
    if not (left := progress.remaining):
        return progress.doing
    after = f"after {left.after} and " if left.after else ""
    return f"{progress.doing}: the bug starts {after}no later than {left.up_to}"


def _view(job: Job, spinner: Spinner) -> RenderableType:
    progress = job.progress or JobProgress()
    runs = counted(job.stats.runs_executed + job.stats.runs_reused, "run")
    spinner.update(text=text(_doing(job), "bold") + text(f"  {runs}", "not bold dim"))
    activity = Table.grid(padding=(0, 1))
    for transfer in progress.transfers[:_MOST_LINES]:
        done, total = transfer.bytes_done or 0, transfer.bytes_total
        size = f"{format_size(done)} of {format_size(total)}" if total else ""
        subject = text(words.shortened(f"  {transfer.stage} {transfer.subject}", 50), "dim")
        activity.add_row(subject, ProgressBar(total, done, width=20), text(size, "dim"))
    for axes in progress.running[:_MOST_LINES]:
        activity.add_row(text(words.shortened(f"  trying {words.axes_label(axes)}", 70), "dim"))
    return Group(spinner, _strip(job, progress), activity)


def _strip(job: Job, progress: JobProgress) -> Text:
    """A mark for each release; in a grid, for each cell so far."""
    if not job.over or not job.releases:
        marks = (Text(words.SYMBOLS[cell.verdict], COLOURS[cell.verdict]) for cell in job.cells)
        return Text("  ") + Text("").join(marks)
    cells = sorted(job.cells, key=lambda cell: cell.verdict.shows_bug)
    verdicts = {cell.axes.get(job.over): cell.verdict for cell in cells}
    busy = {axes.get(job.over) for axes in progress.running}
    strip = text(f"  {job.over} {job.releases[0]} ")
    for release in job.releases:
        if known := verdicts.get(release):
            strip.append(words.SYMBOLS[known], COLOURS[known])
        else:
            strip.append("?" if release in busy else "·", "cyan" if release in busy else "dim")
    return strip + text(f" {job.releases[-1]}")
