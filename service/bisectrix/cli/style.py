"""Text for the terminal. All of it goes through `text`, so none is read as markup or as codes."""

from rich.text import Text

from bisectrix.model.cell import Verdict
from bisectrix.model.job import JobCell
from bisectrix.report.words import plain, verdict_label

COLOURS = {
    Verdict.PASS: "green",
    Verdict.FAIL: "bold red",
    Verdict.FLAKY: "magenta",
    Verdict.OTHER: "yellow",
    Verdict.UNBUILDABLE: "dim",
    Verdict.UNRUNNABLE: "dim",
}


def text(words: str, style: str = "") -> Text:
    return Text(plain(words), style)


def verdict(cell: JobCell) -> Text:
    return text(verdict_label(cell), COLOURS[cell.verdict])
