"""The `token` commands."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from bisectrix.cli.options import open_app
from bisectrix.model.errors import BadInput

if TYPE_CHECKING:
    from bisectrix.store.tokens import TokenStore

commands = typer.Typer(help="Make, list and revoke the service's tokens.", no_args_is_help=True)
_Name = Annotated[str, typer.Argument(help="Whose token it is. Jobs and overrules show this name.")]


@commands.command()
def create(
    name: _Name,
    admin: Annotated[bool, typer.Option("--admin", help="It may change others' jobs too.")] = False,
    own_jobs_only: Annotated[
        bool, typer.Option("--own-jobs-only", help="It may change only its own, as by default.")
    ] = False,
) -> None:
    """Make a token and print it. Only its hash is kept, so it cannot be shown again."""
    if admin and own_jobs_only:
        raise BadInput("--admin and --own-jobs-only contradict each other. Give one of them.")
    with _tokens() as tokens:
        typer.echo(tokens.create(name, admin=admin))


@commands.command("list")
def list_tokens() -> None:
    """List the tokens by name."""
    with _tokens() as tokens:
        found = tokens.all()
    if not found:
        typer.echo("There are no tokens. `bisectrix token create NAME` makes one.", err=True)
    width = max((len(token.name) for token in found), default=0)
    for token in found:
        revoked = f"  revoked {token.revoked_at:%Y-%m-%d}" if token.revoked_at else ""
        rights = "  own jobs only" if token.own_jobs_only else "  admin"
        typer.echo(f"{token.name:<{width}}  created {token.created_at:%Y-%m-%d}{rights}{revoked}")


@commands.command()
def revoke(name: _Name) -> None:
    """Stop a token from working, and end the browser sessions that it opened."""
    with _tokens() as tokens:
        tokens.revoke(name)
    typer.echo(f"Revoked {name}.")


@contextmanager
def _tokens() -> Iterator["TokenStore"]:
    from bisectrix.store.tokens import TokenStore

    with open_app() as app:
        yield TokenStore(app.database)
