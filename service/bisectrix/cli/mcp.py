"""The `mcp` command."""

from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from bisectrix.cli.options import Index, Sandbox, Server, open_app, repository_option
from bisectrix.model.errors import BadInput


def mcp(
    repo: Annotated[
        str | None,
        typer.Option(metavar="PATH|URL", help="A repository whose refs the agent may verify."),
    ] = None,
    wheels: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder whose wheels the agent may verify.")
    ] = None,
    index: Index = None,
    sandbox: Sandbox = None,
    server: Server = None,
) -> None:
    """Offer the Model Context Protocol to an agent, on standard input and output."""
    if not find_spec("mcp"):
        raise BadInput("This needs the MCP SDK. Run `pip install '.[mcp]'` in the clone.")
    from bisectrix.bugs.grid import GridStore
    from bisectrix.cli.client import ServiceClient
    from bisectrix.mcp.backend import LocalJobs
    from bisectrix.mcp.tools import Tools

    if server and (index or sandbox or repo):
        raise BadInput("A service has its own. Omit --index, --sandbox and --repo.")
    if wheels and not wheels.is_dir():
        raise BadInput(f"There is no folder {wheels}. Give --wheels the one that builds go to.")
    with open_app(index=index, sandbox=sandbox) as app, suppress(KeyboardInterrupt):
        backend: ServiceClient | LocalJobs
        if server:
            backend = ServiceClient(server, app.settings.token)
        elif app.settings.sandbox == "none":
            raise BadInput("An agent's scripts need a sandbox. Give --sandbox auto.")
        else:
            own_repo = repository_option(repo, None)["own_repo"] if repo else None
            grid = GridStore(app.database)
            backend = LocalJobs(app.jobs, app.sweeps, grid, app.settings, own_repo)
        with closing(backend):
            Tools(backend, wheels, app.settings).server().run()
