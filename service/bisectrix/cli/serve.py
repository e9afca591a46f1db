"""The `serve` command."""

from typing import Annotated

import typer

from bisectrix.cli.options import Index, Sandbox, open_app

_FIRST_TOKEN = "operator"


def serve(
    context: typer.Context,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8000; 0 takes a free one.")] = None,
    public_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The service's address as others see it.")
    ] = None,
    private: Annotated[
        bool | None, typer.Option("--private/--public", help="Whether reading needs a token.")
    ] = None,
    pool: Annotated[str | None, typer.Option(help="local (default) or ray.")] = None,
    slots: Annotated[int | None, typer.Option(help="Runs at once on this machine.")] = None,
    index: Index = None,
    sandbox: Sandbox = None,
) -> None:
    """Start the REST API and the web UI."""
    from bisectrix.http.logs import configure_logs
    from bisectrix.store.tokens import TokenStore

    app = open_app(serves=True, **context.params)  # each flag is the setting of that name
    configure_logs(app.settings)

    def greet(url: str) -> None:
        typer.echo(f"Bisectrix is serving on {url}")
        tokens = TokenStore(app.database)
        if all(token.name != _FIRST_TOKEN for token in tokens.all()):
            link = f"{(app.settings.public_url or url).rstrip('/')}/login"
            token = tokens.create(_FIRST_TOKEN, admin=True)
            typer.echo(f"Sign in with this link, once: {link}?code={tokens.create_code(token)}")
            typer.echo(f"The operator's token, for later and for programs: {token}")
            typer.echo("It is shown only once. `bisectrix token create NAME` makes more tokens.")

    with app:
        app.serve(greet)
