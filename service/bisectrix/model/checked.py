"""Field types for pydantic that tidy a value, or refuse it and say how to write it."""

import base64
import re
from collections.abc import Callable
from datetime import datetime
from functools import partial
from re import _parser  # type: ignore[attr-defined]
from typing import Annotated
from urllib.parse import urlsplit

from packaging import requirements
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import AfterValidator, BeforeValidator, Field

from bisectrix.model.cell import CUDA, ENV_PREFIX, GCC, GPU, OS, PLATFORM_AXES, PYTHON
from bisectrix.model.sizes import parse_size

MAX_SCRIPT_BYTES = 1 << 20
MAX_FILES, MAX_FILES_BYTES = 100, 8 << 20  # within a request
MAX_ATTACHMENTS = 1000
_MIN_MEMORY = 16 << 20
_MAX_UNROLLED_REGEX = 50_000
_QUOTES = "'\"\u2018\u2019\u201c\u201d"


def _text(value: str) -> str:
    if re.search("[\0\ud800-\udfff]", value):
        raise ValueError("It holds a NUL or bytes that are not text. Save it as UTF-8.")
    return value


def _number_as_text(value: object) -> object:
    if isinstance(value, float):
        # 3.10 has already become 3.1, and 2.20 has become 2.2: a guess would be a wrong answer.
        raise ValueError(f'Put the version in quotes, as in "3.10": {value} is a number.')
    return str(value) if type(value) is int else value


def _bare(value: str) -> str:
    """Without the spaces and quotes that a paste brings along."""
    return value.strip().strip(_QUOTES).strip()


def _script(value: str) -> str:
    if len(value) > MAX_SCRIPT_BYTES or len(_text(value).encode()) > MAX_SCRIPT_BYTES:
        raise ValueError("The script is over 1 MB. Cut it down, or move its data to a file.")
    value = value.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not value.strip():
        raise ValueError("The script is empty. Give code that shows the bug.")
    return value if value.endswith("\n") else value + "\n"


def _read_by(parse: Callable[[str], str], what: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        try:
            return parse(_bare(value))
        except ValueError:
            raise ValueError(f"{value!r} is not {what}.") from None

    return check


def _matching(pattern: str, what: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        match = re.fullmatch(pattern, _bare(value).lower(), re.ASCII)
        if not match:
            raise ValueError(f"{value!r} is not {what}.")
        return match[1]

    return check


def _range_as_written(text: str) -> str:
    text = text.replace("\u2265", ">=").replace("\u2264", "<=")
    SpecifierSet(text)  # which would sort its clauses
    return text


_package = _read_by(
    partial(canonicalize_name, validate=True), "a package name. Give the name alone, as in torch"
)
_specifier = _read_by(_range_as_written, "a version range. Write it like '>=2.1,<2.4'")
_release = _read_by(lambda text: Version(text).public, "a version. Write it like 2.4.1")
_python = _matching(r"(?:python ?)?(3\.\d\d?(?:\.\d\d?)?)", "a Python version. Write it like 3.11")
_gcc = _matching(r"(?:g(?:cc|\+\+)[- ]?)?(\d\d?)(?:\.\d+){0,2}", "a gcc version. Write it like 9")
_cuda_version = _matching(r"(cpu|\d\d?\.\d)(?:\.\d+)?", "a CUDA version. Write 12.1, or cpu")
_name = _matching(r"([a-z0-9][a-z0-9 .:_-]{0,63})", "a name. Write it like ubuntu22.04")


def _cuda(value: str) -> str:
    return _cuda_version(re.sub(r"(?i)^cu(\d\d)(\d)$", r"\1.\2", _bare(value)))


def _requirement(value: str) -> str:
    advice = "Give a name and an optional range, as in 'numpy<2'; URLs and paths are not allowed."
    try:
        parsed = requirements.Requirement(value.strip())
    except requirements.InvalidRequirement:
        raise ValueError(f"{value!r} is not a requirement. {advice}") from None
    # Installers read a name with an archive's ending as a path, and a new line as a new entry.
    is_file = re.search(r"\.(whl|zip|tar|t?gz|t?bz2?|t?xz|t?lz|lzma|zst)$", parsed.name, re.I)
    if parsed.url or is_file or not str(parsed).isprintable():
        raise ValueError(f"{value!r} is a URL or a path. {advice}")
    return str(parsed)


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,127}", name):
        raise ValueError(f"{name!r} is not a variable's name. Use letters, digits and '_'.")
    if name.upper().startswith("NVIDIA_"):
        raise ValueError(f"{name} is the operator's to set. Ask for GPUs with `gpus` instead.")
    return name


def _axis_name(name: str) -> str:
    name = name.strip()
    if name.lower().startswith(ENV_PREFIX):
        return ENV_PREFIX + _variable_name(name[len(ENV_PREFIX) :])
    return name.lower() if name.lower() in PLATFORM_AXES else _package(name)


def is_range(value: str) -> bool:
    return _bare(value).startswith(("<", ">", "=", "!", "~", "\u2265", "\u2264"))


def _axis_values(name: str, values: list[str]) -> list[str]:
    if not values:
        raise ValueError(f"The axis {name} has no values. Write it like {name}=A,B.")
    if not name.startswith(ENV_PREFIX):
        if name not in (OS, GPU) and all(map(is_range, values)):
            return [_specifier(",".join(map(_bare, values)))]
        checks = {PYTHON: _python, CUDA: _cuda, GCC: _gcc, OS: _name, GPU: _bare}
        values = [checks.get(name, _release)(value) for value in values]
    return list(dict.fromkeys(values))


def _axes(axes: dict[str, list[str]]) -> dict[str, list[str]]:
    merged: dict[str, list[str]] = {}
    for name, values in axes.items():
        merged.setdefault(_axis_name(name), []).extend(values)
    return {name: _axis_values(name, values) for name, values in merged.items()}


def _listed(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


def _regex(value: str) -> str:
    import regex  # unlike `re`, it can be given a deadline

    try:
        re.compile(value)
        if _unrolled_size(_parser.parse(value)) > _MAX_UNROLLED_REGEX:
            raise ValueError(f"{value!r} counts too many repeats. Use + or * in place of {{n}}.")
        pattern = regex.compile(value)
        # One that matches the empty string and is found in any text would make every run the bug.
        matches_all = pattern.search("x", timeout=1) and pattern.fullmatch("", timeout=1)
    except (re.error, regex.error, RecursionError, OverflowError) as error:
        raise ValueError(
            f"{value!r} is not a regular expression: {error}. Put \\ before ( ) [ ] * + ? to "
            "match them as text."
        ) from None
    except (TimeoutError, MemoryError):
        raise ValueError(f"{value!r} takes too long to match. Remove its nested repeats.") from None
    if matches_all:
        raise ValueError(f"{value!r} matches every output. Give text that only the bug prints.")
    return value


def _unrolled_size(node: object) -> int:
    """`regex` writes each repeat out in full, so that a{100000000} would take gigabytes."""
    match node:
        case (int(least), int(), _parser.SubPattern() as repeated):
            return (least + 1) * _unrolled_size(repeated)
        case tuple() | list() | _parser.SubPattern():
            return sum(map(_unrolled_size, node))
    return 1


def _memory(value: str) -> str:
    if not _MIN_MEMORY <= parse_size(value) < 1 << 50:
        raise ValueError(f"{value!r} is not a usable amount of memory. Give 16M or more, as in 4G.")
    return value.strip()


def _url(value: str) -> str:
    value = value.strip()
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"[\s<>]", value):
        raise ValueError(f"{value!r} is not a web address. Start it with https://.")
    return value


def _paths(files: dict[str, str]) -> dict[str, str]:
    for path in files:
        parts = path.split("/")
        # macOS puts a narrow space, which is not printable, in the names of screenshots.
        is_plain = path.replace("\u202f", " ").isprintable() and "\\" not in path
        is_short = len(path) <= 200 and all(
            len(part.encode(errors="replace")) < 256 for part in parts
        )
        if not (is_plain and is_short) or {"", ".", ".."}.intersection(parts):
            raise ValueError(f"{path!r} is not a plain relative path. Write it like data/x.csv.")
    return files


def _check_inline_size(size: int) -> None:
    if size > MAX_FILES_BYTES:
        raise ValueError("The files are over 8 MB together. Upload them, as attachments.")


def _files(files: dict[str, str]) -> dict[str, str]:
    _check_inline_size(sum(map(len, files.values())))
    return _paths(files)


def _base64_files(files: dict[str, str]) -> dict[str, str]:
    size = 0
    for path, content in _paths(files).items():
        try:
            size += len(base64.b64decode(content, validate=True))
        except ValueError:
            raise ValueError(f"{path!r} is not base64. Send text files in `files`.") from None
    _check_inline_size(size)
    return files


def _day(value: object) -> str:
    try:
        return datetime.fromisoformat(str(value).strip()).date().isoformat()
    except ValueError:
        raise ValueError(f"{value!r:.40} is not a date. Write it as 2025-03-27.") from None


_NumberAsText = BeforeValidator(_number_as_text)
_Text = Annotated[str, AfterValidator(_text)]
Line = Annotated[str, Field(max_length=2000), AfterValidator(_text)]
_Word = Annotated[str, Field(max_length=500), _NumberAsText, AfterValidator(_text)]
_Value = Annotated[str, Field(max_length=4096), _NumberAsText, AfterValidator(_text)]

QuotedText = Annotated[str, Field(max_length=8000), AfterValidator(_text)]
Script = Annotated[str, AfterValidator(_script)]
Files = Annotated[dict[str, _Text], Field(max_length=MAX_FILES), AfterValidator(_files)]
BinaryFiles = Annotated[dict[str, str], Field(max_length=MAX_FILES), AfterValidator(_base64_files)]
_sha256 = _matching("([0-9a-f]{64})", "a SHA-256. Give the one that the upload answered with")
Attachments = Annotated[
    dict[str, Annotated[_Word, AfterValidator(_sha256)]],
    Field(max_length=MAX_ATTACHMENTS),
    AfterValidator(_paths),
]
PackageName = Annotated[_Word, AfterValidator(_package)]
Specifier = Annotated[_Word, AfterValidator(_specifier)]
ReleaseVersion = Annotated[_Word, AfterValidator(_release)]
PythonVersion = Annotated[_Word, AfterValidator(_python)]
CudaVersion = Annotated[_Word, AfterValidator(_cuda)]
GccVersion = Annotated[_Word, AfterValidator(_gcc)]
Name = Annotated[_Word, AfterValidator(_name)]
AxisName = Annotated[_Word, AfterValidator(_axis_name)]
Axes = Annotated[
    dict[_Word, Annotated[list[_Value], Field(max_length=2000), BeforeValidator(_listed)]],
    Field(max_length=16),
    AfterValidator(_axes),
]
Requirement = Annotated[_Word, AfterValidator(_requirement)]
_VariableName = Annotated[_Word, AfterValidator(_variable_name)]
Variables = Annotated[dict[_VariableName, _Value], Field(max_length=100)]
Regex = Annotated[Line, AfterValidator(_regex)]
Memory = Annotated[_Word, AfterValidator(_memory)]
Day = Annotated[str, BeforeValidator(_day)]
Title = Annotated[Line, AfterValidator(lambda title: " ".join(title.split())[:300])]
Url = Annotated[Line, AfterValidator(_url)]
