"""A sweep's rows, and their table as Markdown and as CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence

from bisectrix.inputs.files import note_on_encoding
from bisectrix.model.finding import Kind
from bisectrix.model.job import Job, State
from bisectrix.model.sweep import Row, Status, Sweep
from bisectrix.model.visitors import UNFINISHED, public_finding
from bisectrix.model.wording import PRINTS
from bisectrix.report.decision import KEEP_IT_OPEN, decide, for_readers
from bisectrix.report.escaping import in_spreadsheet, in_table, link
from bisectrix.report.words import headline, plain, shortened

_ISSUE = re.compile(r"https://[\w.:-]+/[\w.-]+/[\w.-]+/issues/(\d+)")
NOT_RUN = "Try it by hand: it could not be run."


def row_of(report: str, job: Job | None, error: str | None) -> Row:
    row = Row(report=report, summary=error or "Not started.")
    if job:
        row.job, row.summary = job.id, headline(job)
        row.warning = " ".join(map(note_on_encoding, job.request.not_utf8)) or None
        row.title = (job.request.title or report) if job.request.nothing_to_run else job.title
    if error or (job and job.state is State.FAILED):
        row.status, row.action = Status.NEEDS_INFORMATION, NOT_RUN
    elif job and job.finding and (decision := decide(job)):
        finding = public_finding(job.finding)
        row.status, row.action, row.question = decision.status, decision.action, decision.question
        row.fixed_in, row.bug = decision.fixed_in, finding.bug
        row.summary = for_readers(finding)
        if decision.status is Status.STILL_FAILS or (finding.fixed_in and not row.fixed_in):
            row.summary = decision.lead
        elif finding.kind is Kind.REPRODUCED:
            row.summary = row.summary.partition(". ")[0] + "."
        seen = (finding.signature or "").removeprefix(PRINTS).replace("`", "")
        if seen and seen[:40] not in row.summary:
            row.summary += f" Seen: `{shortened(seen, 100)}`."
    return row


def with_duplicates(rows: Sequence[Row]) -> None:
    """Marks each row whose bug an earlier one has."""
    firsts: dict[object, Row] = {}
    for row in rows:
        if row.bug and (first := firsts.setdefault((row.bug, row.status), row)) is not row:
            row.duplicate_of = first.report
            if row.action == first.action == KEEP_IT_OPEN:  # neither is in doubt
                row.action = f"Close it as a duplicate of {name_of(first.report)}."


def grouped(rows: Sequence[Row]) -> list[Row]:
    """By status, and each duplicate below the first report of its bug."""
    order, place = [*Status, None], {row.report: at for at, row in enumerate(rows)}
    return sorted(rows, key=lambda r: (order.index(r.status), place[r.duplicate_of or r.report]))


def name_of(report: str) -> str:
    return f"issue {issue[1]}" if (issue := _ISSUE.fullmatch(report)) else report


def status_of(row: Row) -> str:
    return f"fixed in {row.fixed_in}" if row.fixed_in else _in_words(row.status)


def _in_words(status: Status | None) -> str:
    return status.replace("_", " ") if status else "no answer yet"


def tally(rows: Sequence[Row]) -> str:
    """As in "Fixed: 2. Needs information: 1."."""
    counts = Counter(_in_words(row.status) for row in grouped(rows))
    counts.update("duplicates among these" for row in rows if row.duplicate_of)
    return " ".join(f"{name.capitalize()}: {count}." for name, count in counts.items())


def as_markdown(sweep: Sweep) -> str:
    """It can be pasted into an issue, and then mentions nobody and links back from nowhere."""
    lines = [tally(sweep.rows), "", "| report | status | proposed action | details |"]
    lines.append("| --- | --- | --- | --- |")
    for row in grouped(sweep.rows):
        is_issue = name_of(row.report) != row.report
        name = link(name_of(row.report), row.report) if is_issue else in_table(row.report)
        if row.title not in ("", row.report):
            name += f": {in_table(shortened(row.title, 70))}"
        # As in a comment: a job's error may name the operator's machines and addresses.
        summary = UNFINISHED.capitalize() if row.job and row.action == NOT_RUN else row.summary
        details = " ".join(filter(None, [shortened(summary, 300), row.question]))
        cells = map(in_table, (status_of(row), row.action, details))
        lines.append(f"| {'↳ ' * bool(row.duplicate_of)}{name} | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def as_csv(sweep: Sweep) -> str:
    def as_text(value: object) -> str:
        return in_spreadsheet(" ".join(plain(str(value or "")).split()))

    table = io.StringIO()
    writer = csv.writer(table, quoting=csv.QUOTE_ALL)
    writer.writerow(Row.model_fields)
    writer.writerows(map(as_text, row.model_dump().values()) for row in grouped(sweep.rows))
    return table.getvalue()
