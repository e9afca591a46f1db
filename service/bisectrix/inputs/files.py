"""Reads an uploaded or named file: its bytes as text, and its language from its name."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from bisectrix.model.checked import MAX_SCRIPT_BYTES
from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import Language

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


def decode(data: bytes, name: str, most: int = MAX_SCRIPT_BYTES) -> str:
    """The text of a file, with Unix line ends."""
    if len(data) > most:
        raise BadInput(f"{name} is over {most >> 20} MB. Cut it down to what shows the bug.")
    if not data:  # the library would warn that it could not be decoded
        return ""
    from bs4.dammit import UnicodeDammit  # loaded late: a command's start should not wait for it

    # A byte order mark wins over both.
    read = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, coding = read.unicode_markup or "", _CODING.match(read.unicode_markup or "")
    declared = coding[2].lower() if coding and read.original_encoding == "windows-1252" else ""
    if declared and not _WESTERN.fullmatch(declared):
        raise BadInput(f"{name} is in the encoding {declared[:30]}. Save it as UTF-8.")
    # A pasted log has a stray control character or two; a binary file is full of them.
    if "\0" in text or len(_CONTROL.findall(text)) > 2 + len(text) // 50:
        raise BadInput(f"{name} is not a text file, or is in a rare encoding. Save it as UTF-8.")
    # "\r\r\n" is one line end, left by converting a file twice.
    return re.sub("(?<!\r)\r++\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))


def declare_utf8(script: str) -> str:
    """A script is run as UTF-8, so a coding line that says otherwise would garble its strings."""
    coding = _CODING.match(script)
    if not coding or coding[2].lower() in ("utf-8", "utf8"):
        return script
    return f"{coding[1]}utf-8{script[coding.end() :]}"
