"""`bisect` and `grid`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bisectrix.cli.options import Files, Index, Json, Sandbox, Server, as_request, job_options
from bisectrix.model.errors import BadInput
from bisectrix.model.options import IDLE_OPTIONS

Script = Annotated[
    str, typer.Argument(metavar="SCRIPT", help="A .py, .cu or .sh file, or - for standard input.")
]


@job_options(without=IDLE_OPTIONS["bisect"])
def bisect(
    script: Script,
    files: Files = None,
    index: Index = None,
    sandbox: Sandbox = None,
    server: Server = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Find the first release in which SCRIPT fails, the fix and the culprit."""
    where = {"index": index, "sandbox": sandbox, "server": server}
    _run(script, files or [], as_request(options) | {"mode": "bisect"}, where, as_json)


@job_options(without=IDLE_OPTIONS["grid"])
def grid(
    script: Script,
    files: Files = None,
    index: Index = None,
    sandbox: Sandbox = None,
    server: Server = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run SCRIPT in every cell of the given axes."""
    where = {"index": index, "sandbox": sandbox, "server": server}
    _run(script, files or [], as_request(options) | {"mode": "grid"}, where, as_json)


def _run(
    script: str,
    files: list[Path],
    options: dict[str, object],
    where: dict[str, str | None],
    as_json: bool,
) -> None:
    from bisectrix.cli import follow, inputs, result
    from bisectrix.intake import language_of, parse_request
    from bisectrix.settings import load_settings

    server = where["server"]
    if server and (where["index"] or where["sandbox"]):
        raise BadInput("A service uses its own index and sandbox. Leave out --index and --sandbox.")
    settings = load_settings(index=where["index"], sandbox=where["sandbox"])
    request = parse_request(
        {"script": inputs.read_text(script), "language": language_of(script)}
        | inputs.read_beside(script, files)
        | options
    )
    if server:
        job = follow.on_server(settings, server, request)
    else:
        job = follow.here(settings, request, _name(script))
    if as_json:
        print(job.model_dump_json(indent=2))
    else:
        flags = [word for name, value in where.items() if value for word in (f"--{name}", value)]
        result.show(job, None if script == inputs.STDIN else script, flags)
    raise typer.Exit(result.exit_code(job))


def _name(script: str) -> str | None:
    path = Path(script).absolute()
    return None if script == "-" else f"{path.parent.name}/{path.name}".lstrip("/")
