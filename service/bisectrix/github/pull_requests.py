"""Starts the job for `/verify` on a pull request: does it fix the issue that it names?"""

import re

from bisectrix.github.client import GitHubClient, Refused
from bisectrix.github.events import Event
from bisectrix.inputs.bot_command import parse_verify
from bisectrix.jobs.manager import Jobs
from bisectrix.model.errors import BadInput, Conflict, NotFound
from bisectrix.store.issues import IssueStore
from bisectrix.store.jobs import Sender

_CLOSES = r"(?P<closes>\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +)?"
_MOST_MENTIONS = 50


def start_verification(
    event: Event, sender: Sender, issues: IssueStore, jobs: Jobs, client: GitHubClient
) -> str:
    """Raises BadInput with a notice for the pull request."""
    payload = event.payload
    try:
        numbers = parse_verify(payload.comment.body if payload.comment else "") or _named(event)
        found = (issues.get(event.key_of(number)) for number in numbers)
        job_id = next((issue.job_id for issue in found if issue and issue.job_id), None)
        if not job_id:
            raise BadInput("This pull request names no issue that Bisectrix has answered.")
        # By its hash, so that the answer is about the commit that was there when someone asked.
        pull = client.call(event.repository, "GET", f"pulls/{payload.issue.number}")
        sha, clone = pull["head"]["sha"], pull["base"]["repo"]["clone_url"]
        return jobs.verify_ref(job_id, sha, clone, sender, public=not payload.repository.private)
    except (BadInput, Conflict, NotFound, Refused) as error:
        raise BadInput(f"{error} To try again, comment /verify #NUMBER with the issue's.") from None


def _named(event: Event) -> list[int]:
    """The issues of this repository in its title and its text: first those that it closes."""
    issue, name = event.payload.issue, re.escape(event.repository.name)
    mention = rf"{_CLOSES}(?:(?<![\w/])(?:{name})?#|https?://[\w.:-]+/{name}/issues/)(\d{{1,12}})\b"
    text = re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", f"{issue.title}\n{issue.body}")
    found = sorted(re.findall(mention, text, re.IGNORECASE), key=lambda pair: not pair[0])
    return [int(number) for _, number in found if int(number) != issue.number][:_MOST_MENTIONS]
