"""The `extract` command: shows how a bug report is read."""

from typing import Annotated

import typer

from bisectrix.cli.exits import Exit
from bisectrix.cli.options import Json

_FIELDS = ("language", "package", "good", "bad", "python", "cuda", "gpus", "error")


def extract(
    report: Annotated[
        str,
        typer.Argument(
            metavar="REPORT", help="A bug report's text, a notebook, or - for standard input."
        ),
    ],
    as_json: Json = False,
) -> None:
    """Show what a bug report holds. Nothing is run."""
    from bisectrix.cli.inputs import read_report
    from bisectrix.propose import extract as extract_of
    from bisectrix.report.words import plain, quote_in_words

    found = extract_of(read_report(report))
    if as_json:
        print(found.model_dump_json(indent=2))
        raise typer.Exit(Exit.ANSWER)
    lines = [(name, getattr(found, name)) for name in _FIELDS]
    lines += [("env", f"{name}={value}") for name, value in found.env.items()]
    lines += [("with", requirement) for requirement in found.requirements]
    lines += [("repaired", repair) for repair in found.repairs]
    quotes = dict.fromkeys(reading.quote for reading in found.readings if reading.quote)
    lines += [("symptom", quote_in_words(quote)) for quote in quotes]
    lines.append(("runnable", "yes" if found.runnable else f"no. {found.why_not}"))
    print(plain("\n".join(f"{name:9} {value}" for name, value in lines if value is not None)))
    if found.script:
        print("\n" + plain(found.script), end="")
