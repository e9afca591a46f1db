"""`show`, `export`, `publish` and `backup`: the commands for what is stored."""

import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bisectrix.cli.options import Json, Server, argument, flag
from bisectrix.cli.shared import open_app
from bisectrix.model.errors import BadInput

if TYPE_CHECKING:
    from bisectrix.model.job import Job

_LISTED = 20
_CELL = "A cell's number, or its values as in torch=2.2.0,gcc=7."


def show(
    job_id: Annotated[str | None, argument("[JOB]", "Default: list the newest jobs.")] = None,
    cell: Annotated[str | None, flag("--cell CELL", f"Show its lock and logs. {_CELL}")] = None,
    as_markdown: Annotated[bool, flag("--markdown", "Print it as a comment.")] = False,
    as_json: Json = False,
) -> None:
    """Show a stored job, or list the jobs."""
    from bisectrix.cli import result
    from bisectrix.report.markdown import markdown

    with open_app() as app:
        if job_id is None:
            result.show_jobs(app.store.newest(_LISTED), as_json)
            return
        job = app.store.get(job_id.strip())
        if cell is not None:
            result.show_cell(app.store.cell(job.id, _cell_number(job, cell)), as_json)
        elif as_markdown and not as_json:
            print(markdown(job), end="")
        else:
            result.show(job, as_json)


def export(
    job_id: Annotated[str, argument("JOB")],
    cell: Annotated[str | None, flag("--cell CELL", f"{_CELL} Default: the first bad one.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")
    ] = None,
) -> None:
    """Write a Dockerfile, lock and script that reproduce one cell without Bisectrix."""
    from bisectrix.report.export import export, own_authorities, run_command

    with open_app() as app:
        job = app.store.get(job_id.strip())
        number = _first_bad(job) if cell is None else _cell_number(job, cell)
        detail = app.store.cell(job.id, number)
        files = export(job, detail, app.settings, app.store.attachments(job), own_authorities())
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
    job_id: Annotated[str, argument("JOB")],
    undo: Annotated[bool, flag("--undo", "Make it private again.")] = False,
    server: Server = None,
) -> None:
    """Let anyone who reaches the service read a job, with its script, files and logs."""
    with open_app(server) as app:
        (app.client or app.store).set_public(job_id.strip(), not undo)
    readers = (
        "private: only people with a token" if undo else "public: anyone who reaches the service"
    )
    print(f"Job {job_id.strip()} is {readers} can read it.")


def backup(target: Annotated[Path, argument("FILE", "Where the copy goes.")]) -> None:
    """Copy the database, with its logs, attachments and tokens. Safe while the service runs."""
    from bisectrix.store.database import FILE_NAME, now

    with open_app() as app:
        if not ((home := app.settings.home) / FILE_NAME).exists():
            raise BadInput(f"{home} holds no database. Set BISECTRIX_HOME as the service does.")
        if target.is_dir():
            target /= f"bisectrix-{now():%Y%m%d-%H%M%S}.db"
        if target.exists():
            raise BadInput(f"{target} exists already. Name a new file, or a folder.")
        if not target.absolute().parent.is_dir():
            raise BadInput(f"There is no folder {target.parent}. Make it first.")
        app.database.back_up(target)
    print(target)


def _cell_number(job: "Job", choice: str) -> int:
    wanted = {part.strip() for part in choice.split(",")}
    found = []
    for cell in job.cells + job.experiments:
        values = set() if cell.cell.is_experiment else {f"{a}={v}" for a, v in cell.axes.items()}
        if wanted == {str(cell.number)} or wanted <= values:
            found.append(cell.number)
    if len(found) != 1:
        raise BadInput(
            f"{choice!r} names {len(found) or 'no'} cells of job {job.id}. Give a number that "
            f"`bisectrix show {job.id}` lists."
        )
    return found[0]


def _first_bad(job: "Job") -> int:
    for cell in job.cells + job.experiments:
        if cell.verdict.shows_bug:
            return cell.number
    raise BadInput(f"No cell of job {job.id} shows the bug. Name one with --cell.")
