"""The `triage` command: from a bug report to the comment that answers it."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bisectrix.cli.options import Files, Index, Json, Sandbox, Server, open_app

if TYPE_CHECKING:
    from bisectrix.inputs.beside import Keeper
    from bisectrix.model.request import JobRequest
    from bisectrix.settings import Settings

Report = Annotated[
    str,
    typer.Argument(
        metavar="REPORT",
        help="A bug report's text, a notebook, a folder or archive, - for standard input, or "
        "a GitHub issue's URL.",
    ),
]


def triage(
    report: Report,
    index: Index = None,
    sandbox: Sandbox = None,
    as_json: Json = False,
    files: Files = None,
    server: Server = None,
    **options: Any,
) -> None:
    """Find the reproducer in a bug report, bisect it, and print the comment."""
    from bisectrix.cli import follow, inputs, result
    from bisectrix.inputs.beside import Keeper
    from bisectrix.report.markdown import markdown
    from bisectrix.report.words import plain

    def read(keeper: Keeper) -> "JobRequest":
        return read_report(app.settings, keeper, files or [], report, options)

    with open_app(server, index=index, sandbox=sandbox) as app:
        if server:
            most = app.settings.max_files_size
            job = follow.on_server(
                app.settings,
                server,
                lambda client: client.submit(read(Keeper(client.upload, most))),
                as_json=as_json,
            )
        else:
            job = follow.here(app, read(inputs.keeper_of(app)), as_json=as_json)
    print(job.model_dump_json(indent=2) if as_json else markdown(job).rstrip())
    # The comment is for the thread, so what only the operator can act on goes to stderr.
    if not as_json and (advice := job.finding.advice if job.finding else job.error):
        print(plain(advice), file=sys.stderr)
    if not (as_json or server):
        print(f"For its runs and logs: bisectrix show {job.id}", file=sys.stderr)
    raise typer.Exit(result.exit_code(job))


def is_address(report: str) -> bool:
    return report.strip().lower().startswith(("http://", "https://"))


def read_report(
    settings: "Settings",
    keeper: "Keeper",
    files: list[Path],
    report: str,
    options: Mapping[str, object],
) -> "JobRequest":
    from bisectrix.cli import inputs
    from bisectrix.inputs.requests import is_bundle
    from bisectrix.propose.attached import report_request

    if is_address(report):
        from bisectrix.github.reports import fetch, request_for

        attached = inputs.files_beside(inputs.STDIN, files)
        return request_for(*fetch(report, settings), options, settings, keeper, attached)
    attached = inputs.files_beside(report, files)
    if is_bundle(report, Path(report)):
        return report_request(options, "", {report: Path(report)} | attached, keeper)
    return report_request(options, inputs.read_report(report), attached, keeper)
