"""How a command starts, speaks and ends."""

import sys
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from bisectrix.model.errors import BadInput

if TYPE_CHECKING:
    from bisectrix.app import App

STDIN = "-"


class Exit(IntEnum):
    """Scripts rely on these."""

    ANSWER = 0
    NO_ANSWER = 1
    BAD_INPUT = 2
    INTERRUPTED = 130  # which Typer also gives for a KeyboardInterrupt


def open_app(server: str | None = None, *, serves: bool = False, **flags: object) -> "App":
    """The parts that a command works with. `flags` are settings, and None where not given."""
    from bisectrix.app import App
    from bisectrix.settings import load_settings

    if server and any(flags.values()):
        raise BadInput("A service uses its own index and sandbox. Omit --index and --sandbox.")
    return App(load_settings(**flags), server, serves=serves)


def say(text: str, *, err: bool = False) -> None:
    """Prints text that may quote a stranger."""
    from bisectrix.report.words import plain

    print(plain(text), file=sys.stderr if err else sys.stdout, flush=True)


def finish(has_answer: bool) -> NoReturn:
    sys.exit(Exit.ANSWER if has_answer else Exit.NO_ANSWER)


def repository(place: str, server: str | None) -> str:
    """The address, or the whole path, that `--repo` names."""
    if server and not place.startswith("https://"):
        raise BadInput("A service clones only over HTTPS. Give --repo an https:// address.")
    if place.startswith(("https://", "http://", "git://")):
        if "@" in place.split("/")[2]:
            raise BadInput("--repo is stored, so it takes no password. Give the folder of a clone.")
        return place
    folder = Path(place.removeprefix("file://")).expanduser()
    in_a_clone = any((one / ".git").exists() for one in (folder, *folder.absolute().parents))
    if not folder.is_dir() or not (in_a_clone or (folder / "HEAD").is_file()):
        raise BadInput(f"{place} is no git repository. Give its folder or its https:// address.")
    return str(folder.absolute())
