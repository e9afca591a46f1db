"""A finding's change and its fix, in words for the terminal and the comment."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bisectrix.model.finding import Change, Commit, Finding
from bisectrix.report.escaping import code, fence, link, prose
from bisectrix.report.words import shortened

_LINES_IN_A_COMMENT = 8
_CODE = re.compile(r".\s*[^\s#]")  # so neither a blank line nor a comment


@dataclass(frozen=True)
class ShownChange:
    change: Change
    lead: str  # as in "Broke in", which a commit or the functions follow
    subject: str  # "the bug" or "the fix"

    def short_diff(self, most_lines: int, *, with_context: bool = True) -> str:
        """Without the files' headings if there is one file, since the functions name it."""
        lines = self.change.diff.splitlines()
        if sum(line.startswith("+++ b/") for line in lines) == 1:
            lines = lines[2:]
        lines = [x for x in lines if _CODE.match(x) and (with_context or x[0] in "+-")]
        if len(lines) > most_lines:
            lines[most_lines - 1 :] = ["..."]
        return "\n".join(shortened(line, 160) for line in lines)

    def unproved(self, as_code: Callable[[str], str]) -> Iterator[str]:
        """Where the failure's stacks point."""
        change, what = self.change, self.subject
        stack = " of ".join(as_code(x) for x in (change.native_frame, change.suspect_library) if x)
        if stack and not change.commit:
            yield f"The native stack points at compiled code, in {stack}."
        if names := ", ".join(map(as_code, change.suspect_functions)):
            yield f"Changed functions on the traceback, not proved to matter for {what}: {names}"


def shown_changes(finding: Finding | None) -> list[ShownChange]:
    found = []
    if finding and (change := finding.change):
        owner = "" if change.package == finding.package else f" {change.package}"
        found.append(ShownChange(change, f"Broke in{owner}", "the bug"))
    if finding and finding.fix:
        found.append(ShownChange(finding.fix, "Fixed in", "the fix"))
    return found


def change_markdown(finding: Finding | None) -> str:
    """For the top of the comment: each commit with its functions, and the first short diff."""
    shown = shown_changes(finding)
    lines = "\n".join(f"- {line}" for one in shown for line in _summary(one))
    diff = shown[0].short_diff(_LINES_IN_A_COMMENT, with_context=False) if shown else ""
    return f"{lines}\n\n{fence(diff, 'diff')}" if diff else lines


def change_details(finding: Finding | None) -> Iterator[str]:
    """For the comment's folded part: the proofs, the whole diffs and the shrunk script."""
    for one in shown_changes(finding):
        change = one.change
        title = f"{one.lead.split()[0]} between {change.package} {change.old} and {change.new}."
        yield prose(" ".join([title, *change.proof]))
        if change.diff:
            yield fence(shortened(change.diff, 8000), "diff")
    if finding and finding.shrunk_script:
        yield f"The shortest script:\n\n{fence(shortened(finding.shrunk_script, 8000), 'python')}"
    if finding and finding.shrunk_test:
        yield f"As a test:\n\n{fence(shortened(finding.shrunk_test, 8000), 'python')}"


def _summary(shown: ShownChange) -> Iterator[str]:
    change, lead = shown.change, prose(shown.lead)
    where = ", ".join(map(code, change.functions))
    where = f"compiled code{where and ': '}{where}" if change.is_compiled else where
    if change.commit:
        yield f"{lead} {_linked(change.commit)}" + (f", in {where}" if where else "")
    elif where:
        yield f"{lead} {where}"
    yield from shown.unproved(code)
    if span := change.commit_range:
        label = code(f"{span.after[:12]}..{span.up_to[:12]}")
        yield f"The nightlies leave these commits of main: {link(label, span.url)}"
    if change.suspects:
        suspects = "; ".join(map(_linked, change.suspects[:3]))
        yield f"Suspects for {shown.subject}, not proved: {suspects}"


def _linked(commit: Commit) -> str:
    """The subject is set as code, so that a name or a number in it notifies nobody."""
    number = f"#{commit.pull_request}"
    subject = commit.subject.removesuffix(f"({number})") if commit.pull_request else commit.subject
    text = f"{link(code(commit.sha[:12]), commit.url)} {code(shortened(subject, 120))}"
    if commit.pull_request:
        text += f" ({link(code(number), commit.pull_request_url)})"
    return text
