"""Finds the script among the files of a folder or an archive, and lays the others beside it."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from bisectrix.inputs.beside import read_start
from bisectrix.inputs.commands import read_commands
from bisectrix.inputs.files import language_of
from bisectrix.inputs.notebooks import has_notebook_name
from bisectrix.inputs.script.typography import PLAIN
from bisectrix.model.checked import MAX_SCRIPT_BYTES
from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import Language

_NEVER_THE_SCRIPT = {"__init__.py", "conftest.py", "setup.py", "noxfile.py"}
_IMPORT = re.compile(r"(?m)^[ \t]*+(?:from ++([\w.]++) ++)?import ++(\([^()]*+\)|[^\n#;]*+)")
_MOST_READ = 16 << 20  # of all the code, to see what imports what


def is_code(name: str) -> bool:
    is_script = language_of(name) or has_notebook_name(name)
    return bool(is_script) and PurePosixPath(name).name not in _NEVER_THE_SCRIPT


def is_named_repro(name: str) -> bool:
    return is_code(name) and PurePosixPath(name).name.lower().partition(".")[0] == "repro"


def script_among(files: Mapping[str, Path], place: str) -> str:
    """The one named repro, else the one that no other imports. Python goes before the rest,
    but for a shell script that sets the scene for it.
    """
    code = [name for name in files if is_code(name)]
    if not code:
        raise BadInput(f"There is no .py, .ipynb, .cu or .sh file in {place}. Add the script.")
    if named := list(filter(is_named_repro, code)):
        least = min(name.count("/") for name in named)
        code = [name for name in named if name.count("/") == least]
    elif len(code) > 1:
        imported = _imported(files)
        code = [name for name in code if name not in imported] or code
    first = min(map(_rank, code))
    found = [name for name in code if _rank(name) == first]
    if len(found) > 1:
        raise BadInput(
            f"Which is the script in {place}: {', '.join(found[:8])}{', ...' * (len(found) > 8)}? "
            "Name it repro.py, or give it as the script and the others as its files."
        )
    starters = (name for name in files if language_of(name) is Language.SHELL)
    return next((name for name in starters if _sets_the_scene(files[name], found[0])), found[0])


def _sets_the_scene(shell_script: Path, script: str) -> bool:
    """Whether it starts the script with variables, packages, flags or other steps."""
    read = read_commands(read_start(shell_script, 20_000).decode(errors="replace"))
    started = {PurePosixPath(word).name for words in read.launches for word in words}
    is_plain = len(read.launches) == 1 and len(read.launches[0]) == 2
    does_more = read.variables or read.installs or read.others or not is_plain
    return PurePosixPath(script).name in started and bool(does_more)


def beside(script: str, files: Mapping[str, Path]) -> dict[str, Path]:
    """The script runs at the top, so the files of its own folder are there too."""
    folder = script.removesuffix(script.rpartition("/")[2])
    others = {name: path for name, path in files.items() if name != script}
    own = {name.removeprefix(folder): others[name] for name in others if name.startswith(folder)}
    if folder:
        own.pop("__init__.py", None)  # or pytest would take the work folder for a package
    return others | own


def _rank(name: str) -> int:
    if is_named_repro(name) and has_notebook_name(name):
        return 1
    return {Language.CUDA: 2, Language.SHELL: 3}.get(language_of(name) or Language.PYTHON, 0)


def _imported(files: Mapping[str, Path]) -> set[str]:
    """The files that another imports, or names as one that it starts or compiles."""
    users: dict[str, set[str]] = {}  # of each module
    room = _MOST_READ
    for name, path in files.items():
        if room <= 0 or not (language_of(name) is Language.PYTHON or has_notebook_name(name)):
            continue
        data = read_start(path, MAX_SCRIPT_BYTES).replace(b"\0", b"")  # NULs: of UTF-16
        text, room = data.decode(errors="ignore").translate(PLAIN), room - len(data)
        # In a notebook, each line of code is a string of JSON.
        text = text.replace('"' if has_notebook_name(name) else "\r", "\n")
        words = re.findall(r"\w++", " ".join(map(" ".join, _IMPORT.findall(text))))
        for word in words + re.findall(r"\b(\w++)\.(?:py|cu|sh)[\"']", text):
            users.setdefault(word, set()).add(name)
    return {
        name
        for name, path in zip(files, map(PurePosixPath, files), strict=True)
        if users.get(path.stem, set()) - {name}
        or (f"{path.parent}/__init__.py" in files and "test" not in path.stem)
    }
