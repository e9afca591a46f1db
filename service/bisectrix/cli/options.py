"""The options that several commands share, declared once."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from bisectrix.model.errors import BadInput
from bisectrix.model.options import split_values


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

# By the request's name for each: its type, flag, metavar and help.
_JOB_OPTIONS: dict[str, tuple[Any, str, str | None, str]] = {
    "package": (str, "--package", "NAME", "What to bisect. Default: from the imports."),
    "range": (str, "--range", "SPEC", "Releases, as in '>=2.1,<2.4'. Default: all."),
    "good": (str, "--good", "VERSION", "Said to pass: tried first, never trusted."),
    "bad": (str, "--bad", "VERSION", "Said to fail: tried first, never trusted."),
    "over": (str, "--over", "AXIS", "Bisect another ordered axis, such as gcc."),
    "nightlies": (bool, "--nightlies", None, "Go on through candidates and nightlies."),
    "candidates": (list[str], "--candidate", "VERSION", "A pre-release to try. Repeatable."),
    "stop_at": (str, "--stop-at", "first-bad", "Skip the fix, conditions and culprit."),
    "language": (str, "--language", "NAME", "python, cuda or shell. Default: by the file."),
    "python": (str, "--python", "X.Y", "Fix the Python."),
    "cuda": (str, "--cuda", "X.Y", "Fix the CUDA of wheels and toolkit, or say cpu."),
    "os": (str, "--os", "NAME", "Fix the base, as in ubuntu22.04."),
    "gcc": (str, "--gcc", "N", "Fix the compiler."),
    "gpu": (str, "--gpu", "NAME", "Fix the kind of GPU, as in H100."),
    "gpus": (int, "--gpus", "N", "GPUs for each run. Default: what the script uses."),
    "axes": (list[str], "--axis", "NAME=V1,V2", "Values, or a range, to try. Repeatable."),
    "with_": (list[str], "--with", "REQ", "One more requirement. Repeatable."),
    "env": (list[str], "--env", "K=V", "A variable for the script. Repeatable."),
    "expect": (str, "--expect", "REGEX", "The bug shows when the output matches."),
    "slower_than": (float, "--slower-than", "RATIO", "The bug is being this much slower."),
    "title": (str, "--title", "TEXT", "What the compatibility grid calls it."),
    "source_url": (str, "--source-url", "URL", "The report that it came from."),
    "timeout": (float, "--timeout", "SECONDS", "For one run. Default: 120."),
    "memory": (str, "--memory", "SIZE", "For one run. Default: 4G."),
    "repeats": (int, "--repeats", "N", "Runs of each cell. Default: 1."),
    "max_runs": (int, "--max-runs", "N", "For the whole job."),
    "max_seconds": (float, "--max-seconds", "SECONDS", "For the whole job."),
}

Command = Callable[..., None]


def job_options(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives a command the options of a job. They arrive in its `**options`: see `as_request`."""

    def add(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
        shared = {
            name: Annotated[kind | None, _option(flag, metavar, help)]
            for name, (kind, flag, metavar, help) in _JOB_OPTIONS.items()
            if name not in without
        }
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in shared.items()
        ]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        command.__annotations__ = {one.name: one.annotation for one in own + added}
        return command

    return add


def as_request(options: dict[str, Any]) -> dict[str, object]:
    """Those that were given, as a request names and shapes them."""
    given = {name.rstrip("_"): value for name, value in options.items() if value not in (None, [])}
    if "env" in given:
        given["env"] = dict(_pair("--env", "K=V", text) for text in given["env"])
    if "axes" in given:
        axes: dict[str, list[str]] = {}
        for name, values in (_pair("--axis", "NAME=V1,V2", text) for text in given["axes"]):
            axes.setdefault(name, []).extend(split_values(name, values))
        given["axes"] = axes
    return given


def _pair(flag: str, shape: str, text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name or name[-1] in "<>!~":
        raise BadInput(f"{flag} takes {shape}, not {text[:80]!r}. Put = after the name.")
    return name, value
