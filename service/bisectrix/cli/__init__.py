"""The command line. A command imports what it needs when it runs, so `--help` stays quick."""

import atexit
import errno
import gc
import signal
import sys
from typing import Annotated

import typer

from bisectrix import __version__
from bisectrix.cli import cache, jobs, records, runner, service
from bisectrix.cli.options import Command, flag, with_job_options
from bisectrix.cli.shared import Exit, say
from bisectrix.model.errors import BisectrixError, Unavailable

_JOB_COMMANDS = (jobs.bisect, jobs.grid, jobs.triage, jobs.sweep)
_OTHER_COMMANDS: tuple[Command, ...] = (
    jobs.verify,
    jobs.extract,
    records.show,
    records.export,
    records.publish,
    service.serve,
    service.mcp,
    jobs.fill_grid,
    runner.runner,
    service.watch,
    service.doctor,
    records.backup,
)


def build_commands(job_options: bool = True) -> typer.Typer:
    """`job_options` is False where no job command will run: their table loads pydantic, which
    would double the time of `bisectrix --help`.
    """
    commands = typer.Typer(
        help="Find the first release of a Python package in which a reproducer fails.",
        callback=_common_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,  # Rich's help pages would double the time of --help
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    )
    for command in (*(with_job_options(c, job_options) for c in _JOB_COMMANDS), *_OTHER_COMMANDS):
        first_sentence = str(command.__doc__).partition(". ")[0].rstrip(".") + "."
        commands.command(short_help=first_sentence)(command)
    commands.add_typer(service.token, name="token")
    commands.add_typer(cache.commands, name="cache")
    return commands


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bisectrix {__version__}")
        raise typer.Exit


def _common_options(
    _: Annotated[bool, flag("--version", "Print the version.", callback=_print_version)] = False,
) -> None:
    """An option's callback runs before Typer asks for a command."""


def main() -> None:
    # Imports make many objects and no garbage: looking for some slows both start and exit.
    # So the first search waits until a job has begun, by when there are some 250,000.
    gc.set_threshold(400_000)
    gc.callbacks.append(lambda *_: gc.set_threshold(20_000))
    atexit.register(gc.freeze)
    # Being told to end must clear away containers just as Ctrl-C does.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # a terminal may lack our symbols
            if "--json" in sys.argv:
                stream.reconfigure(encoding="utf-8")  # JSON has no other encoding
    try:
        is_job = any(command.__name__ in sys.argv for command in _JOB_COMMANDS)
        build_commands(job_options=is_job)(prog_name="bisectrix")
    except BisectrixError as error:
        say(f"Error: {error}", err=True)
        sys.exit(Exit.NO_ANSWER if isinstance(error, Unavailable) else Exit.BAD_INPUT)
    except OSError as error:
        advice = "Free some space" if error.errno == errno.ENOSPC else "Fix that"
        say(f"Error: {error}. {advice}, and run the command again.", err=True)
        sys.exit(Exit.NO_ANSWER)
