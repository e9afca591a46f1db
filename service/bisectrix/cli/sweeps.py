"""Finds the reports of `bisectrix sweep`, follows them to their end, and prints the table."""

import itertools
import sys
import time
from collections.abc import Mapping
from concurrent.futures import wait
from functools import partial
from pathlib import Path

import rich
from pydantic import RootModel
from rich.markdown import Markdown

from bisectrix.app import App
from bisectrix.cli.follow import ignore_signals
from bisectrix.cli.inputs import files_beside, is_address, request_of_report
from bisectrix.cli.shared import STDIN, say
from bisectrix.client import ServiceClient
from bisectrix.github.backlog import of_repository, repository_named
from bisectrix.jobs.sweeps import Backlog, checked_options
from bisectrix.model.errors import BadInput
from bisectrix.model.sweep import DEFAULT_LIMIT, Row, Sweep, SweepRequest
from bisectrix.report import sweep as views


def backlog_of(
    app: App,
    given: list[str],
    labels: list[str],
    limit: int | None,
    files: list[Path],
    options: Mapping[str, object],
) -> Backlog:
    options, first = checked_options(options), Path(given[0])
    attached = files_beside(STDIN, files)
    is_file = first.exists() or first.suffix in (".md", ".txt")
    if len(given) == 1 and not is_file and repository_named(given[0]):
        most = limit or DEFAULT_LIMIT
        backlog = of_repository(given[0], labels, most, options, app.settings, app.keeper, attached)
        if len(backlog.reports) == most and not limit:
            say(f"Only the newest {most} issues are read. Raise --limit.", err=True)
        return backlog
    if labels:
        raise BadInput("--label is for a repository. Give OWNER/REPO alone, or omit --label.")
    names: list[str] = []
    for name in given:
        if not (name == STDIN or is_address(name) or Path(name).exists()):
            raise BadInput(f"There is no file {name}. Give reports' paths, or one OWNER/REPO.")
        # A folder with one report is that report with its files, as for `triage`.
        inside = sorted(str(one) for one in Path(name).glob("*") if one.suffix.lower() == ".md")
        names += inside if len(inside) > 1 else [name]
    reports = {name: partial(request_of_report, app, files, name) for name in names[:limit]}
    return Backlog(reports, options)


def run(app: App, backlog: Backlog) -> tuple[Sweep, bool]:
    """Also gives whether it ran to its end."""
    if app.client:
        return _on_server(app.client, backlog)
    with app.sweeps.running(backlog, is_owners=True) as (sweep_id, rows):
        say(f"Sweep {sweep_id}: {len(rows)} to check.", err=True)
        counts, pending = itertools.count(1), set(rows)
        try:
            while pending:
                done, pending = wait(pending, 0.2)  # an endless wait can miss Ctrl-C
                for row in done:
                    _show_progress(next(counts), len(rows), row.result())
        except KeyboardInterrupt:
            ignore_signals()
    return app.sweeps.read(sweep_id), not pending


def _on_server(client: ServiceClient, backlog: Backlog) -> tuple[Sweep, bool]:
    """The reports are read here, with this machine's files and its access to GitHub."""
    requests, unread, shown = [], [], set[str]()
    for name in backlog.reports:
        try:
            request = backlog.request(name).model_dump(mode="json", exclude_defaults=True)
            requests.append({"report": name, **request})
        except BadInput as error:
            unread.append(views.row_of(name, None, str(error)))
    title = backlog.options["title"] or backlog.repository
    asked = {"reports": requests, "title": title, "public": backlog.options["public"]}
    found = client.sweep(SweepRequest.model_validate(asked))
    say(f"Submitted: {client.address}/sweeps/{found.id}", err=True)
    try:
        while True:
            for row in found.rows:
                if row.status and row.report not in shown:
                    shown.add(row.report)
                    _show_progress(len(shown), len(found.rows), row)
            if not found.running:
                break
            time.sleep(1 + len(found.rows) / 20)
            found = client.get_sweep(found.id)
    except KeyboardInterrupt:
        say("The service goes on with it. Its page can cancel it.", err=True)
    found.rows += unread
    return found, not found.running


def _show_progress(count: int, total: int, row: Row) -> None:
    said = row.summary if row.action == views.NOT_RUN else views.status_of(row)
    say(f"[{count}/{total}] {row.report}: {said}", err=True)


def show(sweep: Sweep, *, as_json: bool, as_csv: bool, as_markdown: bool) -> None:
    if as_json:
        print(RootModel(sweep.rows).model_dump_json(indent=2))
    elif as_csv:
        print(views.as_csv(sweep), end="")
    elif as_markdown or not sys.stdout.isatty():
        print(views.as_markdown(sweep), end="")
    else:
        rich.print(Markdown(views.as_markdown(sweep)))


def has_answer(sweep: Sweep) -> bool:
    return any(row.status and row.action != views.NOT_RUN for row in sweep.rows)
