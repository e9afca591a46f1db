"""The text of the comment that the bot or the Action posts."""

from bisectrix.model.finding import Kind
from bisectrix.model.job import Job, State
from bisectrix.model.sweep import Status
from bisectrix.report.decision import decide
from bisectrix.report.escaping import code
from bisectrix.report.markdown import markdown

_MARKER = "<!-- bisectrix -->"
_LONGEST_NOTICE = 1000


def is_marked(body: str) -> bool:
    return body.rstrip().endswith(_MARKER)


def has_answer(job: Job | None) -> bool:
    if not job or job.state is not State.DONE:
        return False
    return not job.finding or job.finding.kind is not Kind.INCONCLUSIVE


def awaits_the_reporter(job: Job) -> bool:
    decision = decide(job)
    return bool(decision and (decision.question or decision.status is Status.NOT_REPRODUCED))


def text_of(
    job: Job | None, notice: str | None, public_url: str | None, *, takes_comments: bool = True
) -> str:
    """`notice` says why the last trigger started nothing. It may quote anyone."""
    parts = []
    if job:
        url = f"{public_url.rstrip('/')}/jobs/{job.id}" if public_url else None
        parts.append(markdown(job, url).rstrip())
        if awaits_the_reporter(job):
            how = "Reply here or edit the report" if takes_comments else "Edit the report"
            parts.append(f"{how}, and Bisectrix will try again.")
    if notice:
        parts += [
            f"**Bisectrix could not start{' again' if job else ''}:** "
            + code(" ".join(notice.split())[:_LONGEST_NOTICE]),
        ]
    # A notice on a pull request has its own advice.
    if notice and takes_comments and "/verify" not in notice:
        parts.append(
            "Someone with write access can try again with `/bisect`, and give options after it, "
            "as in `/bisect --package NAME --good 1.2 --bad 1.3`."
        )
    return "\n\n".join([*parts, _MARKER])
