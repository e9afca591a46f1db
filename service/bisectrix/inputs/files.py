"""Reads an uploaded or named file: its bytes as text, and its language from its name."""

import math
import re
from pathlib import PurePath

from bisectrix.model.checked import MAX_SCRIPT_BYTES
from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import Language

# A PEP 263 line, such as "# coding: latin-1".
_CODING = re.compile(r"\A((?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*)([-\w.]+)", re.ASCII)
_CONTROL = re.compile("[\x01-\x06\x0e-\x19\x1c-\x1f]")
_SUFFIXES = {
    ".py": Language.PYTHON,
    ".pyw": Language.PYTHON,
    ".cu": Language.CUDA,
    ".sh": Language.SHELL,
    ".bash": Language.SHELL,
}


def language_of(filename: str) -> Language | None:
    # GitHub takes no .cu attachment, and Notepad adds .txt unasked.
    return _SUFFIXES.get(PurePath(filename.strip().lower().removesuffix(".txt")).suffix)


def decode(data: bytes, name: str, most: int = MAX_SCRIPT_BYTES) -> str:
    """The text of a file, with Unix line ends."""
    if len(data) > most:
        raise BadInput(f"{name} is over {most >> 20} MB. Cut it down to what shows the bug.")
    text = _text(data)
    # A pasted log has a stray control character or two; a binary file is full of them.
    if "\0" in text or len(_CONTROL.findall(text)) > 2 + len(text) // 50:
        raise BadInput(f"{name} is not a text file. Give the source itself, saved as UTF-8.")
    # "\r\r\n" is one line end, left by converting a file twice.
    return re.sub("(?<!\r)\r++\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))


def declare_utf8(script: str) -> str:
    """A script is run as UTF-8, so a coding line that says otherwise would garble its strings."""
    coding = _CODING.match(script)
    if not coding or coding[2].lower() in ("utf-8", "utf8"):
        return script
    return f"{coding[1]}utf-8{script[coding.end() :]}"


def _text(data: bytes) -> str:
    """The first encoding that fits wins. The library's own ranking is meant for prose: in code it
    takes "\u00b0" in UTF-8 for two Latin-1 letters, and overrides a coding line.
    """
    from charset_normalizer import from_bytes, utils

    coding = _CODING.match(data[:500].decode("latin-1"))
    # UTF-8 goes before the coding line: an editor that converts a file leaves that line behind.
    order = ["utf_32", "utf_16", "utf_8", utils.iana_name(coding[2] if coding else "cp1252", False)]
    order += ["cp1252", "latin_1"]
    # UTF-16 with no byte order mark shows in its NULs. Without them any bytes would pass for it.
    unmarked = ["utf_16_le", "utf_16_be"] if data[:200].count(0) * 4 > len(data[:200]) else []
    allowed = order[:2] + unmarked if unmarked else order
    fits = from_bytes(data, cp_isolation=allowed, threshold=math.inf, preemptive_behaviour=False)
    first = (fit for name in order for fit in fits if name in fit.could_be_from_charset)
    return str(next(first, fits.best() or "\0"))
