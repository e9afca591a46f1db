"""The command line. A command imports what it needs when it runs, so `--help` stays quick."""

import errno
import signal
import sys
from typing import Annotated

import typer

from bisectrix import __version__
from bisectrix.cli import (
    bisect,
    cache,
    doctor,
    extract,
    records,
    runner,
    serve,
    token,
    triage,
    watch,
)
from bisectrix.cli.exits import Exit
from bisectrix.model.errors import BisectrixError, Unavailable

commands = typer.Typer(
    help="Find the first release of a Python package in which a reproducer fails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for _command in (bisect.bisect, bisect.grid, triage.triage, extract.extract):
    commands.command(rich_help_panel="Find an answer")(_command)
for _record in (records.show, records.export):
    commands.command(rich_help_panel="Read an answer")(_record)
for _chore in (serve.serve, runner.runner, watch.watch, doctor.doctor, records.backup):
    commands.command(rich_help_panel="Operate")(_chore)
commands.add_typer(token.commands, name="token", rich_help_panel="Operate")
commands.add_typer(cache.commands, name="cache", rich_help_panel="Operate")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"bisectrix {__version__}")
        raise typer.Exit


@commands.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Being told to end must clear away containers just as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # a terminal may lack our symbols
    try:
        commands(prog_name="bisectrix")
    except BisectrixError as error:
        _fail(str(error), Exit.NO_ANSWER if isinstance(error, Unavailable) else Exit.BAD_INPUT)
    except OSError as error:
        cure = "Free some space" if error.errno == errno.ENOSPC else "Mend that"
        _fail(f"{error}. {cure}, and run the command again.", Exit.NO_ANSWER)


def _fail(message: str, code: Exit) -> None:
    from bisectrix.report.words import plain

    print(f"Error: {plain(message)}", file=sys.stderr)
    sys.exit(code)
