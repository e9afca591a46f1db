"""Reads an uploaded or named file: its bytes as text, and its language from its name."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from bisectrix.model.checked import MAX_SCRIPT_BYTES
from bisectrix.model.errors import BadInput
from bisectrix.model.request import MAX_NOT_UTF8
from bisectrix_runner.contract import Language

log = logging.getLogger(__name__)
# A PEP 263 line, such as "# coding: latin-1".
_CODING = re.compile(r"\A((?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*)([-\w.]+)", re.ASCII)
_WESTERN = re.compile(r"utf.?8|latin.?1|iso.?8859.?15?|(?:cp|windows).?1252")
_CONTROL = re.compile("[\x01-\x06\x0e-\x19\x1c-\x1f]")
_SUFFIXES = {
    ".py": Language.PYTHON,
    ".pyw": Language.PYTHON,
    ".cu": Language.CUDA,
    ".sh": Language.SHELL,
    ".bash": Language.SHELL,
}


@dataclass
class Script:
    name: str
    text: str
    language: Language | None
    files: dict[str, Path] = field(default_factory=dict)  # that came beside it
    installs: list[str] = field(default_factory=list)  # what its `pip install` lines name
    written: dict[str, str] = field(default_factory=dict)  # by a notebook's %%writefile
    # A notebook's Markdown cells and stored outputs in order, each with whether it is an output.
    parts: list[tuple[str, bool]] = field(default_factory=list)


def language_of(filename: str) -> Language | None:
    # GitHub takes no .cu attachment, and Notepad adds .txt unasked.
    return _SUFFIXES.get(PurePath(filename.strip().lower().removesuffix(".txt")).suffix)


def decode(
    data: bytes, name: str, most: int = MAX_SCRIPT_BYTES, not_utf8: list[str] | None = None
) -> str:
    """The text of a file, with Unix line ends.

    Most legacy encodings pass for Windows-1252, so the user must be told where that is assumed: the
    name is added to `not_utf8`, for the job's notes, or else a warning is logged.
    """
    if len(data) > most:
        raise BadInput(f"{name} is over {most >> 20} MB. Cut it down to what shows the bug.")
    if not data:  # the library would warn that it could not be decoded
        return ""
    from bs4.dammit import UnicodeDammit  # loaded late: a command's start should not wait for it

    # A byte order mark wins over both.
    read = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, is_western = read.unicode_markup or "", read.original_encoding == "windows-1252"
    coding = _CODING.match(text)
    if is_western and coding and not _WESTERN.fullmatch(coding[2].lower()):
        raise BadInput(f"{name} is in the encoding {coding[2][:30]}. Save it as UTF-8.")
    # Where neither fits, the library guesses another encoding, or replaces what it cannot read.
    fits = is_western or str(read.original_encoding).startswith("utf-")
    # A pasted log has a stray control character or two; a binary file is full of them.
    is_binary = "\0" in text or len(_CONTROL.findall(text)) > 2 + len(text) // 50
    if is_binary or read.contains_replacement_characters or not fits:
        raise BadInput(f"{name} is not a text file, or is in a rare encoding. Save it as UTF-8.")
    if is_western and not_utf8 is None:
        log.warning(note_on_encoding(name))
    elif is_western and not_utf8 is not None and len(not_utf8) < MAX_NOT_UTF8:
        not_utf8.append(PurePath(name).name[:200].encode(errors="replace").decode())
    # "\r\r\n" is one line end, left by converting a file twice.
    return re.sub("(?<!\r)\r++\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))


def note_on_encoding(name: str) -> str:
    return (
        f"{name} is not UTF-8, so it was read as Windows-1252. If it is in another encoding, its "
        "strings were garbled: save it as UTF-8, and try again."
    )


def declare_utf8(script: str) -> str:
    """A script is run as UTF-8, so a coding line that says otherwise would garble its strings."""
    coding = _CODING.match(script)
    if not coding or coding[2].lower() in ("utf-8", "utf8"):
        return script
    return f"{coding[1]}utf-8{script[coding.end() :]}"
