"""`cache`: see it, trim it, empty it, or fill it ahead of need."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from bisectrix.cli.options import Index, Json, Sandbox, argument, flag
from bisectrix.cli.shared import finish, open_app, say
from bisectrix.model.sizes import format_size

if TYPE_CHECKING:
    from bisectrix_runner.environments.cache import Cache

commands = typer.Typer(help="Show, trim or fill the cache of wheels and environments.")


@commands.callback(invoke_without_command=True)
def _by_default(context: typer.Context, as_json: Json = False) -> None:
    if not context.invoked_subcommand:
        info(as_json)


@commands.command()
def info(as_json: Json = False) -> None:
    """Show what the cache holds."""
    settings, kinds = open_app().settings, _cache().usage()
    total = sum(share.bytes for share in kinds.values())
    if as_json:
        shares = {
            kind: {"count": share.items, "bytes": share.bytes} for kind, share in kinds.items()
        }
        whole = {"path": str(settings.cache), "bytes": total, "budget": settings.cache_budget}
        print(json.dumps(whole | {"kinds": shares}, indent=2))
        return
    for kind, share in kinds.items():
        print(f"{kind:14}{share.items:6}{format_size(share.bytes):>11}")
    print(f"{format_size(total)} of {format_size(settings.cache_budget)} in {settings.cache}")


@commands.command()
def prune() -> None:
    """Evict what was used least recently, down to the budget."""
    _cache().prune()
    info()


@commands.command()
def clear() -> None:
    """Remove all that is not in use. Jobs and their runs stay."""
    _cache().clear()
    info()


@commands.command()
def warm(
    package: Annotated[str, argument("PACKAGE")],
    releases: Annotated[str | None, flag("--range SPEC", "Default: the newest few.")] = None,
    newest: Annotated[int, flag("--newest", "How many, if no range is given.", min=1)] = 8,
    python: Annotated[str | None, flag("--python X.Y", "For this Python.")] = None,
    cuda: Annotated[str | None, flag("--cuda X.Y", "For this CUDA.")] = None,
    index: Index = None,
    sandbox: Sandbox = None,
) -> None:
    """Build the environments of a package's releases now, so that jobs need not wait for them."""
    from bisectrix.cli import follow, result
    from bisectrix.inputs.options import parse_request
    from bisectrix.inputs.script.read import read_script
    from bisectrix.knowledge.names import modules_of
    from bisectrix.report.words import cell_label

    with open_app(index=index, sandbox=sandbox) as app:
        options = {"package": package, "range": releases, "python": python, "cuda": cuda, "gpus": 0}
        asked = parse_request({"script": "pass", **options})
        survey = app.catalog.survey(*read_script(asked), app.pool.runners())
        versions = [release.version for release in survey.releases][0 if releases else -newest :]
        # An ordinary grid whose script is an import, so that the bytecode is ready too.
        modules = modules_of(survey.package or package)
        script = "".join(
            f"try:\n    import {name}\nexcept ImportError:\n    pass\n" for name in modules
        )
        axes = {survey.package: versions}
        job = follow.run(app, parse_request({**options, "script": script or "pass", "axes": axes}))
        app.jobs.delete(job.id)
    for cell in job.cells:
        say(f"{cell_label(cell, job.package)}: {'ready' if cell.runs else cell.detail}")
    say(job.error or f"{job.stats.environments_built} built, in {app.settings.cache}")
    finish(result.has_answer(job))


def _cache() -> "Cache":
    from bisectrix_runner.environments.cache import Cache

    return Cache(open_app().settings.runner_config())
