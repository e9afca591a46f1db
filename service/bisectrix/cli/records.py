"""`show`, `export`, `publish` and `backup`: the commands for what is stored."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bisectrix.cli.options import Json, Server, open_app
from bisectrix.model.errors import BadInput

if TYPE_CHECKING:
    from bisectrix.app import App
    from bisectrix.model.job import Job, JobCell
    from bisectrix.store.jobs import JobStore

_LISTED = 20
_CELL_HELP = "A cell's number, or its values as in torch=2.2.0,gcc=7."


def show(
    job_id: Annotated[
        str | None, typer.Argument(metavar="[JOB]", help="Default: list the newest jobs.")
    ] = None,
    cell: Annotated[
        str | None, typer.Option(metavar="CELL", help=f"Show its lock and logs. {_CELL_HELP}")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print it as a comment.")] = False,
    as_json: Json = False,
) -> None:
    """Show a stored job, or list the jobs."""
    from bisectrix.cli import listings, result
    from bisectrix.report.markdown import markdown as markdown_of

    with open_app() as app:
        store = _store(app)
        if job_id is None:
            return listings.show_jobs(store.newest(_LISTED), as_json)
        job = store.get(job_id.strip())
        if cell is not None:
            detail = store.cell(job.id, _chosen(job, cell).number)
            return listings.show_cell(detail, as_json)
    if as_json:
        return print(job.model_dump_json(indent=2))
    return print(markdown_of(job), end="") if markdown else result.show(job)


def export(
    job_id: Annotated[str, typer.Argument(metavar="JOB")],
    cell: Annotated[
        str | None, typer.Option(metavar="CELL", help=f"{_CELL_HELP} Default: the first bad one.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")
    ] = None,
) -> None:
    """Write a Dockerfile, lock and script that reproduce one cell without Bisectrix."""
    import shlex
    import shutil

    from bisectrix.report.export import export as export_of
    from bisectrix.report.export import own_authorities, run_command

    with open_app() as app:
        store = _store(app)
        job = store.get(job_id.strip())
        number = (_chosen(job, cell) if cell is not None else _first_bad(job)).number
        detail, attached = store.cell(job.id, number), store.attachments(job)
    files = export_of(job, detail, app.settings, attached, own_authorities())
    folder = output or Path(f"bisectrix-{job.id}-{number}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in the way. Name a new or empty folder with --output.")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        else:
            shutil.copyfile(content, folder / name)
    print(f"Wrote {folder}. To reproduce cell {number}:")
    print(f"  docker build -t repro {shlex.quote(str(folder))}\n  {run_command(job, detail)}")


def publish(
    job_id: Annotated[str, typer.Argument(metavar="JOB")],
    undo: Annotated[bool, typer.Option("--undo", help="Make it private again.")] = False,
    server: Server = None,
) -> None:
    """Let anyone who reaches the service read a job, with its script, files and logs."""
    from contextlib import closing

    from bisectrix.cli.client import ServiceClient

    with open_app() as app:
        if server:
            with closing(ServiceClient(server, app.settings.token)) as client:
                client.set_public(job_id.strip(), not undo)
        else:
            _store(app).set_public(job_id.strip(), not undo)
    readers = (
        "private: only people with a token" if undo else "public: anyone who reaches the service"
    )
    print(f"Job {job_id.strip()} is {readers} can read it.")


def backup(
    target: Annotated[Path, typer.Argument(metavar="FILE", help="Where the copy goes.")],
) -> None:
    """Copy the database, with its logs, attachments and tokens. Safe while the service runs."""
    from bisectrix.store.database import FILE_NAME, now

    app = open_app()
    if not ((home := app.settings.home) / FILE_NAME).exists():
        raise BadInput(f"{home} holds no database. Set BISECTRIX_HOME as the service does.")
    if target.is_dir():
        target /= f"bisectrix-{now():%Y%m%d-%H%M%S}.db"
    if target.exists():
        raise BadInput(f"{target} exists already. Name a new file, or a folder.")
    if not target.absolute().parent.is_dir():
        raise BadInput(f"There is no folder {target.parent}. Make it first.")
    with app:
        app.database.back_up(target)
    print(target)


def _store(app: "App") -> "JobStore":
    from bisectrix.bugs.filing import JobsAndBugs
    from bisectrix.redaction.addresses import Addresses

    return JobsAndBugs(app.database, Addresses(app.settings))


def _chosen(job: "Job", choice: str) -> "JobCell":
    wanted = {part.strip() for part in choice.split(",")}
    found = []
    for cell in job.cells + job.experiments:
        values = set() if cell.cell.is_experiment else {f"{a}={v}" for a, v in cell.axes.items()}
        if wanted == {str(cell.number)} or wanted <= values:
            found.append(cell)
    if len(found) != 1:
        raise BadInput(
            f"{choice!r} names {len(found) or 'no'} cells of job {job.id}. Give a number that "
            f"`bisectrix show {job.id}` lists."
        )
    return found[0]


def _first_bad(job: "Job") -> "JobCell":
    bad = [cell for cell in job.cells + job.experiments if cell.verdict.shows_bug]
    if not bad:
        raise BadInput(f"No cell of job {job.id} shows the bug. Name one with --cell.")
    return bad[0]
