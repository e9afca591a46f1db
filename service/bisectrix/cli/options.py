"""The flags that several commands share. Those of a job come from `JobRequest`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from bisectrix.app import App
    from bisectrix.model.options import Option


def _option(flag: str, metavar: str | None, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, show_default=False)


Json = Annotated[bool, typer.Option("--json", help="Print JSON alone; progress goes to stderr.")]
Index = Annotated[
    str | None, _option("--index", "URL|DIR", "A package index or a folder of wheels.")
]
Sandbox = Annotated[str | None, _option("--sandbox", "KIND", "auto, docker, bubblewrap or none.")]
Server = Annotated[str | None, _option("--server", "URL", "Use a service, with BISECTRIX_TOKEN.")]
Files = Annotated[
    list[Path] | None,
    _option("--file", "PATH", "A file or folder that the script reads. Repeatable."),
]

Command = Callable[..., None]


def open_app(server: str | None = None, *, serves: bool = False, **flags: object) -> "App":
    """The parts that a command works with. `flags` are settings, and None where not given."""
    from bisectrix.app import App
    from bisectrix.model.errors import BadInput
    from bisectrix.settings import load_settings

    if server and any(flags.values()):
        raise BadInput("A service uses its own index and sandbox. Omit --index and --sandbox.")
    return App(load_settings(**flags), serves=serves)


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
            arguments |= repository_option(arguments.pop("own_repo"), arguments.get("server"))
        command(**arguments)

    own = inspect.signature(command).parameters.values()
    parameters = [one for one in own if one.kind is not one.VAR_KEYWORD] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_flag(one))
        for name, one in table.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def repository_option(place: str, server: str | None) -> dict[str, str]:
    """`--repo` as a request names it. A service cannot take it as its owner's word."""
    from bisectrix.model.errors import BadInput

    if server and not place.startswith("https://"):
        raise BadInput("A service clones only over HTTPS. Give --repo an https:// address.")
    if place.startswith(("https://", "http://", "git://")):
        if "@" in place.split("/")[2]:
            raise BadInput("--repo is stored, so it takes no password. Give the folder of a clone.")
        return {"repo" if server else "own_repo": place}
    folder = Path(place.removeprefix("file://")).expanduser()
    in_a_clone = any((one / ".git").exists() for one in (folder, *folder.absolute().parents))
    if not folder.is_dir() or not (in_a_clone or (folder / "HEAD").is_file()):
        raise BadInput(f"{place} is no git repository. Give its folder or its https:// address.")
    return {"own_repo": str(folder.absolute())}


def _job_options(mode: str) -> dict[str, "Option"]:
    """By a name that a parameter can have: `with` is a keyword."""
    from bisectrix.model.options import IDLE_OPTIONS, options_of
    from bisectrix.model.request import Door

    idle = IDLE_OPTIONS.get(mode, ())
    return {f"{one.name}_": one for one in options_of(Door.CLI) if one.name not in idle}


def _flag(option: "Option") -> Any:
    metavar = option.use.metavar or "|".join(option.choices) or None
    help = f"{option.field.description}{' Repeatable.' * option.is_repeatable}"
    kind = bool if option.is_switch else list[str]
    return Annotated[kind | None, _option(option.flag, metavar, help)]
