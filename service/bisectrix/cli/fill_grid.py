"""The `fill-grid` command."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from bisectrix.cli.exits import Exit
from bisectrix.cli.options import Index, Sandbox, Server, open_app
from bisectrix.model.errors import BadInput, BisectrixError

if TYPE_CHECKING:
    from bisectrix.app import App
    from bisectrix.bundled import Example

_Which = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[NAME]...",
        help="Reproducers by name, or by what they need: small, torch, gpu or all. Default: small.",
    ),
]


def fill_grid(
    which: _Which = None, index: Index = None, sandbox: Sandbox = None, server: Server = None
) -> None:
    """Fill the compatibility grid by bisecting the bundled reproducers. A repeat is quick."""
    examples = _chosen(which or ["small"])
    with open_app(server, index=index, sandbox=sandbox) as app:
        answered = sum(_bisect(app, server, example) for example in examples)
    print(f"{answered} of {len(examples)} found their bug. The service shows them at /grid.")
    raise typer.Exit(Exit.ANSWER if answered == len(examples) else Exit.NO_ANSWER)


def _chosen(which: list[str]) -> list["Example"]:
    from bisectrix import bundled

    def names_of(example: "Example") -> set[str]:
        return {"all", example.name, "gpu" if "gpu" in example.needs else example.needs}

    examples = bundled.examples()
    known = sorted({name for example in examples for name in names_of(example)})
    if unknown := [name for name in which if name not in known]:
        raise BadInput(f"There is no reproducer {unknown[0]!r}. Choose from {', '.join(known)}.")
    return [example for example in examples if names_of(example).intersection(which)]


def _bisect(app: "App", server: str | None, example: "Example") -> bool:
    """Whether it found a bug. One that cannot be run does not stop the others."""
    from bisectrix.cli import follow
    from bisectrix.inputs.options import parse_request
    from bisectrix.model.finding import Kind
    from bisectrix.report.words import headline, plain

    request = parse_request(example.options | {"mode": "bisect", "stop_at": "release"})
    try:
        job = (
            follow.on_server(app.settings, server, request) if server else follow.here(app, request)
        )
    except BisectrixError as error:
        print(plain(f"{example.name}: {error}"), file=sys.stderr)
        return False
    print(plain(f"{example.name}: {headline(job)}"), flush=True)
    return bool(job.finding and job.finding.kind not in (Kind.INCONCLUSIVE, Kind.NOT_REPRODUCED))
