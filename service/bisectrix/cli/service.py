"""The operator's commands: `serve`, `mcp`, `watch`, `doctor` and `token`."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from bisectrix.cli.options import Index, Json, Sandbox, Server, flag
from bisectrix.cli.shared import finish, open_app, repository
from bisectrix.model.errors import BadInput

_FIRST_TOKEN = "operator"
_Name = Annotated[str, typer.Argument(help="Whose token it is. Jobs and overrules show this name.")]
token = typer.Typer(help="Make, list and revoke the service's tokens.", no_args_is_help=True)


def serve(
    context: typer.Context,
    host: Annotated[
        str | None, flag("--host", "The address to listen on. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, flag("--port", "Default: 8000; 0 takes a free one.")] = None,
    public_url: Annotated[
        str | None, flag("--public-url URL", "The service's address as others see it.")
    ] = None,
    private: Annotated[
        bool | None, flag("--private/--public", "Whether reading needs a token.")
    ] = None,
    pool: Annotated[str | None, flag("--pool", "local (default) or ray.")] = None,
    slots: Annotated[int | None, flag("--slots", "Runs at once on this machine.")] = None,
    index: Index = None,
    sandbox: Sandbox = None,
) -> None:
    """Start the REST API and the web UI."""
    from bisectrix.http.logs import configure_logs

    def greet(url: str) -> None:
        typer.echo(f"Bisectrix is serving on {url}")
        if all(one.name != _FIRST_TOKEN for one in app.tokens.all()):
            link = f"{(app.settings.public_url or url).rstrip('/')}/login"
            first = app.tokens.create(_FIRST_TOKEN, admin=True)
            typer.echo(f"Sign in with this link, once: {link}?code={app.tokens.create_code(first)}")
            typer.echo(f"The operator's token, for later and for programs: {first}")
            typer.echo("It is shown only once. `bisectrix token create NAME` makes more tokens.")

    with open_app(serves=True, **context.params) as app:  # each flag is the setting of that name
        configure_logs(app.settings)
        app.serve(greet)


def mcp(
    repo: Annotated[
        str | None, flag("--repo PATH|URL", "A repository whose refs the agent may verify.")
    ] = None,
    wheels: Annotated[
        Path | None, flag("--wheels DIR", "A folder whose wheels the agent may verify.")
    ] = None,
    index: Index = None,
    sandbox: Sandbox = None,
    server: Server = None,
) -> None:
    """Offer the Model Context Protocol to an agent, on standard input and output."""
    if not find_spec("mcp"):
        raise BadInput("This needs the MCP SDK. Run `pip install '.[mcp]'` in the clone.")
    from bisectrix.mcp.tools import Tools

    if server and (index or sandbox or repo):
        raise BadInput("A service has its own. Omit --index, --sandbox and --repo.")
    if wheels and not wheels.is_dir():
        raise BadInput(f"There is no folder {wheels}. Give --wheels the one that builds go to.")
    with open_app(server, index=index, sandbox=sandbox) as app, suppress(KeyboardInterrupt):
        if not server and app.settings.sandbox == "none":
            raise BadInput("An agent's scripts need a sandbox. Give --sandbox auto.")
        Tools(app, wheels, repository(repo, None) if repo else None).server().run()


def watch(
    once: Annotated[bool, flag("--once", "Do one pass and stop.")] = False,
    index: Index = None,
    sandbox: Sandbox = None,
) -> None:
    """Run open reproducers on new releases, and update their findings and comments."""
    from bisectrix.cli.watch import keep_watching

    keep_watching(open_app(index=index, sandbox=sandbox).settings, once)


def doctor(index: Index = None, sandbox: Sandbox = None, as_json: Json = False) -> None:
    """Check that this machine can run jobs, and say how to fix what is wrong."""
    from bisectrix.cli.doctor import is_healthy

    with open_app(index=index, sandbox=sandbox) as app:
        finish(is_healthy(app, as_json))


@token.command()
def create(
    name: _Name,
    admin: Annotated[bool, flag("--admin", "It may change others' jobs too.")] = False,
    own_jobs_only: Annotated[
        bool, flag("--own-jobs-only", "It may change only its own, as by default.")
    ] = False,
) -> None:
    """Make a token and print it. Only its hash is kept, so it cannot be shown again."""
    if admin and own_jobs_only:
        raise BadInput("--admin and --own-jobs-only contradict each other. Give one of them.")
    with open_app() as app:
        typer.echo(app.tokens.create(name, admin=admin))


@token.command("list")
def list_tokens() -> None:
    """List the tokens by name."""
    with open_app() as app:
        found = app.tokens.all()
    if not found:
        typer.echo("There are no tokens. `bisectrix token create NAME` makes one.", err=True)
    width = max((len(one.name) for one in found), default=0)
    for one in found:
        revoked = f"  revoked {one.revoked_at:%Y-%m-%d}" if one.revoked_at else ""
        rights = "  own jobs only" if one.own_jobs_only else "  admin"
        typer.echo(f"{one.name:<{width}}  created {one.created_at:%Y-%m-%d}{rights}{revoked}")


@token.command()
def revoke(name: _Name) -> None:
    """Stop a token from working, and end the browser sessions that it opened."""
    with open_app() as app:
        app.tokens.revoke(name)
    typer.echo(f"Revoked {name}.")
