"""The `bisect` and `grid` commands, which differ only in the job's mode."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from bisectrix.cli.options import Command, Files, Index, Json, Sandbox, Server, open_app

Script = Annotated[
    str,
    typer.Argument(
        metavar="SCRIPT",
        help="A .py, .cu or .sh file, a notebook, a file of tests, a folder, "
        "a .zip or .tar.gz, or - for standard input.",
    ),
]


def _command(mode: str, help: str) -> Command:
    def run(
        script: Script,
        files: Files = None,
        index: Index = None,
        sandbox: Sandbox = None,
        server: Server = None,
        as_json: Json = False,
        **options: Any,
    ) -> None:
        from bisectrix.cli import follow, inputs, result
        from bisectrix.inputs.beside import Keeper

        app = open_app(server, index=index, sandbox=sandbox)
        read = partial(inputs.request_of_script, script, files or [], {"mode": mode} | options)
        if server:
            most = app.settings.max_files_size
            job = follow.on_server(
                app.settings,
                server,
                lambda client: client.submit(read(Keeper(client.upload, most))),
                as_json=as_json,
            )
        else:
            with app:
                request = read(inputs.keeper_of(app))
                job = follow.here(app, request, _default_title(script), as_json=as_json)
        if as_json:
            print(job.model_dump_json(indent=2))
        else:
            where = {"--index": index, "--sandbox": sandbox, "--server": server}
            flags = [word for flag, value in where.items() if value for word in (flag, value)]
            if script == inputs.STDIN:
                result.show(job, None, flags)
            else:
                named = [word for path in files or [] for word in ("--file", str(path))]
                result.show(job, script, named + flags)
        raise typer.Exit(result.exit_code(job))

    run.__name__, run.__doc__ = mode, help
    return run


def _default_title(script: str) -> str | None:
    return None if script == "-" else Path(script).resolve().name


bisect = _command(
    "bisect", "Find the release, the function and the commit from which SCRIPT fails, and the fix."
)
grid = _command("grid", "Run SCRIPT in every cell of the given axes.")
