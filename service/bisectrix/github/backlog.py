"""Finds the reports that a sweep is asked for: a repository's open issues, or texts."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from bisectrix.github.client import GitHubClient, Repository
from bisectrix.github.events import REPOSITORY_NAME, Issue
from bisectrix.github.reports import request_for, with_client
from bisectrix.inputs.beside import Keeper
from bisectrix.inputs.linked import with_linked_files
from bisectrix.inputs.options import check_door, parse_request
from bisectrix.jobs.manager import Jobs
from bisectrix.jobs.sweeps import Backlog, checked_options
from bisectrix.model.errors import BadInput
from bisectrix.model.request import Door, JobRequest
from bisectrix.model.sweep import ReportText, SweepRequest
from bisectrix.propose.attached import report_request
from bisectrix.settings import Settings

_REPOSITORY = re.compile(rf"(?:https://(?:www\.)?github\.com/)?({REPOSITORY_NAME})(?:/issues)?/?")


def repository_named(text: str) -> str | None:
    """OWNER/NAME, from that or from its address on github.com."""
    named = _REPOSITORY.fullmatch(text.strip())
    return named[1].removesuffix(".git") if named else None


def of_repository(
    repository: str,
    labels: Sequence[str],
    limit: int,
    options: Mapping[str, object],
    settings: Settings,
    keeper: Keeper,
    files: Mapping[str, Path] = {},
    *,
    public_only: bool = False,
) -> Backlog:
    """The newest open issues that have all the labels, oldest first."""
    if not (name := repository_named(repository)):
        raise BadInput(f"{repository[:80]!r} is no repository. Write OWNER/NAME.", "repository")

    def open_issues(client: GitHubClient) -> tuple[list[Issue], bool]:
        query = {"labels": ",".join(labels)} if labels else {}
        listed = map(Issue.model_validate, client.items(Repository(name), "issues", **query))
        newest = list(islice((one for one in listed if one.pull_request is None), limit))
        return newest[::-1], client.is_public(Repository(name))

    try:
        issues, is_public = with_client(open_issues, settings)
    except BadInput:
        if not public_only:
            raise
        is_public = False
    # The words are the same for a private repository as for none, or they would give it away.
    if public_only and not is_public:
        cure = "Check the name, or send the issues' texts."
        raise BadInput(f"GitHub shows no public repository {name}. {cure}", "repository")

    def read(issue: Issue, given: Mapping[str, object]) -> JobRequest:
        return request_for(issue, None, is_public, given, settings, keeper, files)

    reports = {one.html_url or f"{name}#{one.number}": partial(read, one) for one in issues}
    return Backlog(reports, options, name + f", labelled {' and '.join(labels)}" * bool(labels))


def of_request(asked: SweepRequest, settings: Settings, jobs: Jobs) -> Backlog:
    """For a caller who is not the operator, and so cannot use the operator's access to GitHub."""
    for part in (asked, *asked.reports):
        check_door(part.model_extra or {}, Door.REST)
    options = checked_options(asked.model_extra or {})
    if bool(asked.reports) == bool(asked.repository):
        raise BadInput("Give either reports or a repository.", "reports")
    if asked.repository:
        limit = min(asked.limit, settings.max_queued + 1)  # enough to know that it is too many
        return of_repository(
            asked.repository, asked.labels, limit, options, settings, jobs.keeper, public_only=True
        )
    if asked.labels:
        raise BadInput("A label is for a repository's issues. Leave it out.", "labels")

    def read(report: ReportText, given: Mapping[str, object]) -> JobRequest:
        values = {**given, **(report.model_extra or {})}
        if report.body is None:
            return parse_request(values)
        named = {"script": "pass", "attachments": values.pop("attachments", None)}
        files = jobs.files.paths(parse_request(named).attachments)
        with with_linked_files(report.body, files, settings, values) as linked:
            return report_request(values, report.body, linked, jobs.keeper)

    reports = {one.report: partial(read, one) for one in asked.reports}
    if len(reports) < len(asked.reports):
        raise BadInput("Two reports have the same name. Give each its own.", "reports")
    return Backlog(reports, options)
