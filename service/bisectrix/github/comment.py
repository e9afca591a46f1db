"""The text of the bot's comment."""

from bisectrix.model.job import Job
from bisectrix.report.escaping import code
from bisectrix.report.markdown import markdown

_MARKER = "<!-- bisectrix -->"
_LONGEST_NOTICE = 1000


def is_marked(body: str) -> bool:
    return body.rstrip().endswith(_MARKER)


def text_of(job: Job | None, notice: str | None, public_url: str | None) -> str:
    """`notice` says why the last trigger started nothing. It may quote anyone."""
    parts = []
    if job:
        url = f"{public_url.rstrip('/')}/jobs/{job.id}" if public_url else None
        parts.append(markdown(job, url).rstrip())
    if notice:
        parts += [
            f"**Bisectrix could not start{' again' if job else ''}:** "
            + code(" ".join(notice.split())[:_LONGEST_NOTICE]),
        ]
    if notice and "/verify" not in notice:  # a notice on a pull request has its own advice
        parts.append(
            "Someone with write access can try again with `/bisect`, and give options after it, "
            "as in `/bisect --package NAME --good 1.2 --bad 1.3`."
        )
    return "\n\n".join([*parts, _MARKER])
