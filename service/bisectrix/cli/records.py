"""`show`, `export` and `backup`: commands that read what is stored."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bisectrix.cli.options import Json, open_app
from bisectrix.model.errors import BadInput

if TYPE_CHECKING:
    from bisectrix.model.job import Job, JobCell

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
    from bisectrix.store.cells import CellStore
    from bisectrix.store.jobs import JobStore

    with open_app() as app:
        store = JobStore(app.database)
        if job_id is None:
            return listings.show_jobs(store.newest(_LISTED), as_json)
        job = store.get(job_id.strip())
        if cell is not None:
            detail = CellStore(app.database).detail(job.id, _chosen(job, cell).number)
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
    from bisectrix.store.cells import CellStore
    from bisectrix.store.files import FileStore
    from bisectrix.store.jobs import JobStore

    with open_app() as app:
        job = JobStore(app.database).get(job_id.strip())
        number = (_chosen(job, cell) if cell is not None else _first_bad(job)).number
        detail = CellStore(app.database).detail(job.id, number)
        attached = FileStore(app.database).paths(job.request.attachments)
    files = export_of(job, detail, app.settings, own_authorities())
    folder = output or Path(f"bisectrix-{job.id}-{number}")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is in the way. Name a new or empty folder with --output.")
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    for name, path in attached.items():
        (folder / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / "work" / name)
    print(f"Wrote {folder}. To reproduce cell {number}:")
    print(f"  docker build -t repro {shlex.quote(str(folder))}\n  {run_command(job, detail)}")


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
