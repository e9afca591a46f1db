"""The `sweep` command: which of many bug reports still fail."""

import itertools
import sys
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bisectrix.cli.exits import Exit
from bisectrix.cli.options import Files, Index, Json, Sandbox, Server, open_app
from bisectrix.cli.triage import is_address, read_report
from bisectrix.model.errors import BadInput

if TYPE_CHECKING:
    from bisectrix.app import App
    from bisectrix.cli.client import ServiceClient
    from bisectrix.inputs.beside import Keeper
    from bisectrix.jobs.sweeps import Backlog
    from bisectrix.model.sweep import Row, Sweep

_Reports = Annotated[
    list[str],
    typer.Argument(
        metavar="REPORT...",
        help="Reports as `triage` takes them, a folder of .md files, or OWNER/REPO on GitHub.",
    ),
]
_Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME", help="Only open issues with this label. Repeatable."),
]
_Limit = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="At most so many. Default: a repository's newest 100."),
]


def sweep(
    reports: _Reports,
    labels: _Labels = None,
    limit: _Limit = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the table as CSV.")] = False,
    as_markdown: Annotated[
        bool, typer.Option("--markdown", help="Print it as Markdown, even on a terminal.")
    ] = False,
    index: Index = None,
    sandbox: Sandbox = None,
    as_json: Json = False,
    files: Files = None,
    server: Server = None,
    **options: Any,
) -> None:
    """Find out which of many bug reports still fail, and print one table. Nothing is posted."""
    from contextlib import closing

    from pydantic import RootModel
    from rich import print as show
    from rich.markdown import Markdown

    from bisectrix.cli.client import ServiceClient
    from bisectrix.cli.inputs import keeper_of
    from bisectrix.inputs.beside import Keeper
    from bisectrix.report import sweep as views

    if as_csv + as_markdown + as_json > 1:
        raise BadInput("Give only one of --csv, --markdown and --json.")
    with open_app(server, index=index, sandbox=sandbox) as app:
        find = partial(_backlog, app, reports, labels or [], limit, files or [], options)
        if server:
            with closing(ServiceClient(server, app.settings.token)) as client:
                keeper = Keeper(client.upload, app.settings.max_files_size)
                found, is_whole = _on_server(client, find(keeper))
        else:
            found, is_whole = _here(app, find(keeper_of(app)))
    if as_json:
        print(RootModel(found.rows).model_dump_json(indent=2))
    elif as_csv or as_markdown or not sys.stdout.isatty():
        print((views.as_csv if as_csv else views.as_markdown)(found), end="")
    else:
        show(Markdown(views.as_markdown(found)))
    if not is_whole:
        print("Stopped. The same command goes on from here.", file=sys.stderr)
        raise typer.Exit(Exit.INTERRUPTED)
    has_run = any(row.status and row.action != views.NOT_RUN for row in found.rows)
    raise typer.Exit(Exit.ANSWER if has_run else Exit.NO_ANSWER)


def _backlog(
    app: "App",
    given: list[str],
    labels: list[str],
    limit: int | None,
    files: list[Path],
    options: Mapping[str, object],
    keeper: "Keeper",
) -> "Backlog":
    from bisectrix.cli.inputs import STDIN, files_beside
    from bisectrix.github.backlog import of_repository
    from bisectrix.github.reports import repository_named
    from bisectrix.jobs.sweeps import Backlog, checked_options
    from bisectrix.model.sweep import DEFAULT_LIMIT

    options, first = checked_options(options), Path(given[0])
    attached = files_beside(STDIN, files)
    is_file = first.exists() or first.suffix in (".md", ".txt")
    if len(given) == 1 and not is_file and repository_named(given[0]):
        most = limit or DEFAULT_LIMIT
        backlog = of_repository(given[0], labels, most, options, app.settings, keeper, attached)
        if len(backlog.reports) == most and not limit:
            print(f"Only the newest {most} issues are read. Raise --limit.", file=sys.stderr)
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
    read = partial(read_report, app.settings, keeper, files)
    return Backlog({name: partial(read, name) for name in names[:limit]}, options)


def _here(app: "App", backlog: "Backlog") -> tuple["Sweep", bool]:
    """Also gives whether it ran to its end."""
    from concurrent.futures import wait

    from bisectrix.cli.follow import ignore_signals

    with app.sweeps.running(backlog, is_owners=True) as (sweep_id, rows):
        print(f"Sweep {sweep_id}: {len(rows)} to check.", file=sys.stderr)
        try:
            counts, pending = itertools.count(1), set(rows)
            while pending:
                done, pending = wait(pending, 0.2)  # an endless wait can miss Ctrl-C
                for row in done:
                    _show_progress(next(counts), len(rows), row.result())
            return app.sweeps.read(sweep_id), True
        except KeyboardInterrupt:
            ignore_signals()
    return app.sweeps.read(sweep_id), False


def _on_server(client: "ServiceClient", backlog: "Backlog") -> tuple["Sweep", bool]:
    """The reports are read here, with this machine's files and its access to GitHub."""
    from bisectrix.model.sweep import SweepRequest
    from bisectrix.report.sweep import row_of

    requests, unread, shown = [], [], set[str]()
    for name in backlog.reports:
        try:
            request = backlog.request(name).model_dump(mode="json", exclude_defaults=True)
            requests.append({"report": name, **request})
        except BadInput as error:
            unread.append(row_of(name, None, str(error)))
    about = {"title": backlog.options["title"] or backlog.repository}
    about["public"] = backlog.options["public"]
    found = client.sweep(SweepRequest.model_validate({"reports": requests, **about}))
    print(f"Submitted: {client.page_of(found.id, 'sweeps')}", file=sys.stderr)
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
        print("The service goes on with it. Its page can cancel it.", file=sys.stderr)
    found.rows += unread
    return found, not found.running


def _show_progress(count: int, total: int, row: "Row") -> None:
    from bisectrix.report.sweep import NOT_RUN, status_of
    from bisectrix.report.words import plain

    said = row.summary if row.action == NOT_RUN else status_of(row)
    print(plain(f"[{count}/{total}] {row.report}: {said}"), file=sys.stderr, flush=True)
