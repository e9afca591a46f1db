"""Files as people save them: their text and their language."""

import codecs
import re
from pathlib import PurePath

from bisectrix.model.checked import MAX_SCRIPT_BYTES
from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import Language

# UTF-32's marks come first, as one of them starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_COOKIE = re.compile(r"\A((?:[^\n]*\n)??[ \t\f]*#[^\n]*?coding[:=][ \t]*)([-\w.]+)", re.ASCII)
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


def decode(data: bytes, name: str) -> str:
    """The text of a file, with Unix line ends."""
    if len(data) > MAX_SCRIPT_BYTES:
        raise BadInput(f"{name} is over 1 MB. Cut it down to what shows the bug.")
    text = next(filter(None, (_decoded(data, encoding) for encoding in _encodings(data))), "")
    if re.search("[\0\ud800-\udfff]", text) or len(_CONTROL.findall(text)) > 2 + len(text) // 50:
        raise BadInput(f"{name} is not a text file. Give the source itself, saved as UTF-8.")
    return re.sub("\r+\n?", _line_ends, text.lstrip("\ufeff").removesuffix("\x1a"))


def declare_utf8(script: str) -> str:
    """A script is run as UTF-8, so a coding line that says otherwise would garble its strings."""
    cookie = _COOKIE.match(script)
    if not cookie or cookie[2].lower() in ("utf-8", "utf8"):
        return script
    return f"{cookie[1]}utf-8{script[cookie.end() :]}"


def _line_ends(match: re.Match[str]) -> str:
    return "\n" if match[0].endswith("\n") else "\n" * len(match[0])


def _encodings(data: bytes) -> list[str]:
    encodings = [encoding for mark, encoding in _MARKS.items() if data.startswith(mark)][:1]
    for encoding, high_bytes in (("utf-16-le", data[1:200:2]), ("utf-16-be", data[0:200:2])):
        if high_bytes.count(0) > len(high_bytes) * 0.7:
            encodings.append(encoding)
    # UTF-8 goes before the coding line: an editor that converts a file leaves that line behind.
    encodings.append("utf-8")
    if cookie := _COOKIE.match(data[:500].decode("latin-1")):
        encodings.append(cookie[2])
    return [*encodings, "cp1252", "latin-1"]


def _decoded(data: bytes, encoding: str) -> str | None:
    try:
        # These two are for host names, and take quadratic time.
        return (
            None if codecs.lookup(encoding).name in ("punycode", "idna") else data.decode(encoding)
        )
    except (ValueError, LookupError):
        return None
