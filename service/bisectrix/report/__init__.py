"""Views of a job that the terminal, the pages and the bots share."""

from bisectrix.report.badge import badge
from bisectrix.report.command import command
from bisectrix.report.export import export
from bisectrix.report.markdown import markdown

__all__ = ["badge", "command", "export", "markdown"]
