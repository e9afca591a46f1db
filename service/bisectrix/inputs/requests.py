"""Makes a job's request of a script and its files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import decode_source
from pathlib import Path
from tempfile import TemporaryDirectory

from bisectrix.inputs import bundle, notebooks
from bisectrix.inputs.archives import is_archive, unpack
from bisectrix.inputs.beside import Keeper, read_start, with_files
from bisectrix.inputs.commands import without_set_up
from bisectrix.inputs.files import Script, declare_utf8, decode, language_of
from bisectrix.inputs.folders import from_the_top, paths_in
from bisectrix.inputs.options import parse_request, with_options
from bisectrix.inputs.requirements import REQUIREMENTS, requirements_in, with_requirements
from bisectrix.model.checked import MAX_SCRIPT_BYTES
from bisectrix.model.errors import BadInput
from bisectrix.model.request import JobRequest
from bisectrix_runner.contract import SCRIPT_NAMES, Language

Files = Mapping[str, Path]  # by name


def script_request(
    options: Mapping[str, object], main: tuple[str, Path] | None, files: Files, keeper: Keeper
) -> JobRequest:
    """`main` is a script, a notebook, a folder or an archive. Without it the script is the one in
    `options`, or else is found among the `files`. `options` win over what the files say.
    """
    with scratch_folder() as scratch:
        typed, not_utf8 = options.get("script"), list[str]()
        if main and is_bundle(*main):
            contents = unpacked(dict([main]), scratch, keeper)
            script = script_among(contents, main[0], scratch, not_utf8)
        elif main:
            script = script_of(main[0], text_of(*main, not_utf8))
        elif isinstance(typed, str):
            script = script_of("The script", typed)
        elif typed is None and files:
            contents, files = unpacked(files, scratch, keeper), {}
            script = script_among(contents, "the files", scratch, not_utf8)
        else:
            return parse_request(options)
        given = {name: value for name, value in options.items() if value is not None}
        given |= {"not_utf8": not_utf8} if not_utf8 else {}
        request = parse_request({"language": script.language} | given | {"script": script.text})
        request = with_options(request, {"files": script.written | request.files})
        files = {**script.files, **files}
        request = with_files(request, files, keeper)
        listed = requirements_text(files) or request.files.get(REQUIREMENTS, "")
        return with_requirements(request, requirements_in(listed) + script.installs)


def is_bundle(name: str, path: Path) -> bool:
    return is_archive(name) or path.is_dir()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with TemporaryDirectory(prefix="bisectrix-inputs-") as folder:
        yield Path(folder)


def text_of(name: str, path: Path, not_utf8: list[str] | None = None) -> str:
    is_large = notebooks.has_notebook_name(name)
    most = notebooks.MAX_NOTEBOOK_BYTES if is_large else MAX_SCRIPT_BYTES
    return decode(read_start(path, most), name, most, not_utf8)


def script_of(name: str, text: str) -> Script:
    if notebooks.has_notebook_name(name) or notebooks.is_notebook(text):
        return notebooks.read_notebook(text, name)
    return Script(name, text, language_of(name))


def unpacked(files: Files, scratch: Path, keeper: Keeper) -> dict[str, Path]:
    """With each archive's files in its place. An archive within one stays as it is."""
    found: dict[str, Path] = {}
    room = keeper.most_bytes
    for name, path in files.items():
        if not is_bundle(name, path):
            # GitHub takes few kinds of file, so people add .txt to the others.
            found[name.removesuffix(".txt") if language_of(name) else name] = path
            continue
        if path.is_dir():
            contents = {one.relative_to(path).as_posix(): one for one in paths_in(path)}
        else:
            read_start(path, 0)  # for the same message as any other file that cannot be read
            contents = unpack(name, path, scratch, room)
        room -= sum(one.stat().st_size for one in contents.values())
        found |= from_the_top(contents)
    return found


def script_among(files: Files, place: str, scratch: Path, not_utf8: list[str]) -> Script:
    name = bundle.script_among(files, place)
    script = script_of(name, text_of(name, files[name], not_utf8))
    if script.language is Language.SHELL:
        script.text, script.installs = without_set_up(script.text)
    for number, (other, path) in enumerate(bundle.beside(name, files).items()):
        if other == SCRIPT_NAMES[script.language or Language.PYTHON]:
            continue  # another form of the script, whose name a run keeps for that
        script.files[other] = path
        # Python reads fewer encodings than editors write. Any other file stays as it is.
        if other.endswith(".py") and not _is_readable_by_python(path):
            with suppress(BadInput):
                text = declare_utf8(text_of(other, path, not_utf8))
                script.files[other] = scratch / f"module-{number}"
                script.files[other].write_bytes(text.encode())
    return script


def _is_readable_by_python(path: Path) -> bool:
    with suppress(SyntaxError, UnicodeError, LookupError):
        return "\0" not in decode_source(read_start(path, MAX_SCRIPT_BYTES))
    return False


def requirements_text(files: Files) -> str:
    """Its encoding needs no note, since only a comment can be other than ASCII."""
    return "".join(text_of(name, files[name], []) for name in files if name.lower() == REQUIREMENTS)
