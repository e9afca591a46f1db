"""The flags that several commands share. Those of a job come from `JobRequest`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bisectrix.cli.shared import repository

if TYPE_CHECKING:
    from bisectrix.model.options import Option


def flag(usage: str, help: str, **more: Any) -> Any:
    """`usage` is as in "--limit N"."""
    name, _, metavar = usage.partition(" ")
    return typer.Option(name, metavar=metavar or None, help=help, **more)


def argument(metavar: str, help: str | None = None) -> Any:
    return typer.Argument(metavar=metavar, help=help)


Json = Annotated[bool, flag("--json", "Print JSON alone; progress goes to stderr.")]
Index = Annotated[str | None, flag("--index URL|DIR", "A package index or a folder of wheels.")]
Sandbox = Annotated[str | None, flag("--sandbox KIND", "auto, docker, bubblewrap or none.")]
Server = Annotated[str | None, flag("--server URL", "Use a service, with BISECTRIX_TOKEN.")]
Files = Annotated[
    list[Path] | None, flag("--file PATH", "A file or folder that the script reads. Repeatable.")
]

Command = Callable[..., None]


def with_job_options(command: Command, load: bool) -> Command:
    """Gives a command a flag for each option of a job. They reach its `**options` as a request
    names them, and only if they were given. Without `load` it gets none: see `build_commands`.
    """
    table = _job_options(command.__name__) if load else {}

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        for name, option in table.items():
            if texts := arguments.pop(name):
                arguments[option.name] = texts if option.is_switch else option.read(texts)
        if "own_repo" in arguments:
            server = arguments["server"]
            place = repository(arguments.pop("own_repo"), server)
            # A service cannot take it as its owner's word.
            arguments["repo" if server else "own_repo"] = place
        command(**arguments)

    own = inspect.signature(command).parameters.values()
    parameters = [one for one in own if one.kind is not one.VAR_KEYWORD] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_flag(one))
        for name, one in table.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _job_options(mode: str) -> dict[str, "Option"]:
    """By a name that a parameter can have: `with` is a keyword."""
    from bisectrix.model.options import IDLE_OPTIONS, options_of
    from bisectrix.model.request import Door

    idle = IDLE_OPTIONS.get(mode, ())
    return {f"{one.name}_": one for one in options_of(Door.CLI) if one.name not in idle}


def _flag(option: "Option") -> Any:
    usage = f"{option.flag} {option.use.metavar or '|'.join(option.choices)}"
    help = f"{option.field.description}{' Repeatable.' * option.is_repeatable}"
    kind = bool if option.is_switch else list[str]
    return Annotated[kind | None, flag(usage, help)]
