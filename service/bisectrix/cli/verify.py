"""The `verify` command."""

from pathlib import Path
from typing import Annotated

import typer

from bisectrix.cli.options import Index, Json, Sandbox, Server, open_app, repository_option
from bisectrix.model.errors import BadInput


def verify(
    job_id: Annotated[str, typer.Argument(metavar="JOB", help="The job that found the bug.")],
    wheel: Annotated[Path | None, typer.Option(metavar="FILE", help="A wheel of your own.")] = None,
    ref: Annotated[
        str | None, typer.Option("--ref", metavar="REF", help="Or a branch, a tag or a commit.")
    ] = None,
    repo: Annotated[
        str | None,
        typer.Option(metavar="PATH|URL", help="The repository of --ref. Default: the job's."),
    ] = None,
    index: Index = None,
    sandbox: Sandbox = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Run a job's reproducer on a build of your own. The exit code is 0 only if it passes."""
    from bisectrix.cli import follow, result

    if bool(wheel) == bool(ref) or (wheel and repo):
        raise BadInput("Give either --wheel FILE, or --ref REF with its --repo.")
    if wheel and not wheel.is_file():
        raise BadInput(f"There is no file {wheel}. Give the path of a .whl file.")
    app, job_id = open_app(server, index=index, sandbox=sandbox), job_id.strip()
    place = repository_option(repo, server) if repo else {}
    if server:
        job = follow.on_server(
            app.settings,
            server,
            lambda client: client.verify(job_id, wheel, ref, place.get("repo")),
            as_json=as_json,
        )
    else:
        with app:
            request = app.jobs.verification(job_id, wheel, ref, place.get("own_repo"))
            job = follow.here(app, request, as_json=as_json)
    if as_json:
        print(job.model_dump_json(indent=2))
    else:
        result.show(job)
    raise typer.Exit(result.exit_code(job))
