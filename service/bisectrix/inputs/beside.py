"""Sorts the files beside a script: small text goes into the request, the rest is kept by hash."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bisectrix.inputs.files import language_of
from bisectrix.inputs.options import with_options
from bisectrix.model.checked import MAX_FILES, MAX_FILES_BYTES, MAX_SCRIPT_BYTES
from bisectrix.model.errors import BadInput
from bisectrix.model.request import JobRequest
from bisectrix.model.sizes import format_size

_ANY_HASH = "0" * 64


@dataclass(frozen=True)
class Keeper:
    """Where a job's attachments go: this machine's store, or a service's."""

    keep: Callable[[Path], str]  # gives the SHA-256
    most_bytes: int  # for one job


def read_start(path: Path, most: int) -> bytes:
    """One byte more than `most`, if it has them."""
    try:
        with path.open("rb") as file:
            return file.read(most + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Give the path of a file.") from None


def check_size(paths: Iterable[Path], most_bytes: int) -> None:
    if (size := sum(path.stat().st_size for path in set(paths))) > most_bytes:
        raise BadInput(
            f"The files take {format_size(size)}, over the limit of {format_size(most_bytes)} "
            "(max_files_size). Cut the data down to what shows the bug.",
            "attachments",
        )


def texts_among(files: Mapping[str, Path], given: Mapping[str, str] = {}) -> dict[str, str]:
    """As many as a request has room for, beside those `given`. Code goes first, for its imports."""
    texts: dict[str, str] = {}
    room = MAX_FILES_BYTES - sum(map(len, given.values()))
    for name in sorted(files, key=lambda name: not language_of(name)):
        if len(texts) + len(given) >= MAX_FILES:
            break
        data = read_start(files[name], MAX_SCRIPT_BYTES)
        if len(data) <= min(room, MAX_SCRIPT_BYTES) and b"\0" not in data:
            with suppress(UnicodeDecodeError):
                texts[name], room = data.decode(), room - len(data)
    return texts


def with_files(request: JobRequest, files: Mapping[str, Path], keeper: Keeper) -> JobRequest:
    """They replace its own of the same name. Nothing is kept unless all of them can be."""
    if not files:
        return request
    request = request.without_files(files)
    texts = request.files | texts_among(files, request.files)
    others = {name: path for name, path in files.items() if name not in texts}
    check_size(others.values(), keeper.most_bytes)
    named = request.attachments | dict.fromkeys(others, _ANY_HASH)
    request = with_options(request, {"files": texts, "attachments": named})
    for path in others.values():
        read_start(path, 0)
    kept = {name: keeper.keep(path) for name, path in others.items()}
    return request.model_copy(update={"attachments": request.attachments | kept})
