"""Checks whether a report's reproducer can be run, and says what to ask the reporter for."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from bisectrix.inputs.script import shell
from bisectrix.inputs.script.calls import Call, calls_in
from bisectrix.inputs.script.hub_calls import LOADS_FROM_HUB
from bisectrix.inputs.script.names import names_of
from bisectrix.inputs.script.syntax import dotted, keywords_of, literal, nodes_of, parse
from bisectrix.inputs.script.tests import only_defines
from bisectrix.model.extraction import Extraction
from bisectrix.model.hub import is_name
from bisectrix_runner.contract import Language

TOO_LONG = (
    "The report's code is too long to be read as a report. Ask for it to be cut down to what shows "
    "the bug, or submit it as a script."
)
_VARIABLE = re.compile(r"[a-z]++(?>_[a-z]{2,}+)++|self|df|data|model")
_READS = re.compile(
    r"(?:.*\.)?(?:load(?!s$)\w*|read\w*|open\w*|im(?:age)?read|genfromtxt|from_?file|scan_\w+|File|"
    r"InferenceSession|ImageFolder|ParquetFile)|"
    # Other parsers take the text itself, which may well be a path or an address.
    r"l?xml\..*\.parse"
)
_PATH = re.compile(
    r"(?:[~.]{0,2}/|[A-Z]:\\)\S.*|[\w./\\ -]+\.(?:pth?|ckpt|bin|safetensors|onnx|np[yz]|pkl|"
    r"pickle|h5|hdf5|nc|[ct]sv|jsonl?|parquet|feather|xlsx?|txt|ya?ml|toml|xml|png|jpe?g|tiff?|"
    r"gif|wav|mp[34]|flac|mat|zarr|gz|zip|dat|db|pb|keras|pdf|fits|shp)"
)
_SYSTEM = ("/dev/", "/proc/", "/sys/", "/etc/", "/usr/")
_URL = re.compile(r"(?:https?|s3|gs|hf|ftp)://(?!localhost|127\.|0\.0\.0\.0|test)")
_FETCHES_URL = re.compile(
    r"(?:requests|httpx)\.(?:get|post|head|put|request|stream)|"
    r".*\b(?:urlopen|urlretrieve|\w*download\w*)"
)
_FETCHES_BY_NAME = re.compile(
    r"torch\.hub\.load\w*|sklearn\.datasets\.fetch_\w+|seaborn\.load_dataset|nltk\.download|"
    r".*keras\.datasets\.\w+\.load_data|xarray\.tutorial\.\w+"
)


class Lack(NamedTuple):
    why: str
    question: str = ""  # for the reporter


def no_code(launches: list[list[str]]) -> Lack:
    started = [word for words in launches for word in words if word.endswith((".py", ".cu"))]
    only = f", only a command that runs {_listed(started)}" if started else ""
    return Lack(
        f"The report has no code that shows the bug{only}.",
        "Could you post a short script, with its imports, that makes its own data and fails or "
        "prints the wrong result?",
    )


def faults_in(
    script: str, language: Language, files: Collection[str], found: Extraction
) -> Iterator[Lack]:
    if language is Language.CUDA and not re.search(r"\bmain *\(", script):
        yield Lack(
            "The CUDA code has no `main`.", "Could you post a whole .cu file that shows the bug?"
        )
    elif language is Language.SHELL:
        yield from _missing_scripts(shell.without_comments(script), files)
    elif language is Language.PYTHON:
        try:
            tree = parse(script)[0]
        except SyntaxError as problem:
            where = f"line {problem.lineno}: " if problem.lineno else ""
            yield Lack(
                f"The code does not compile ({where}{problem.msg}).",
                "Could you post the whole script, with its imports, in a fenced code block?",
            )
        else:
            yield from _missing_code(tree, found.error or "", has_package=bool(found.package))
            yield from _outside_data(tree, files, found.error or "")


def own_modules(unknown: list[str], report: str, builds: list[str]) -> Iterator[Lack]:
    """Of the imports that may be on no index. Only the report can show one to be its own."""
    built = " ".join(builds).lower().replace("-", "_")
    files = set(re.findall(r"(?<![\w.])(?<!-packages[/\\])(\w++)\.py\b", report))
    if re.search(r"(?i)\b(?:re)?buil[dt]\b", report):
        files.update(re.findall(r"-packages/(\w++)\.cpython-", report))
    claimed = re.findall(r"(?i)\b(?:my|our)(?: own| internal| private)? `?(\w++)", report)
    claimed += re.findall(r"\b(?:my|our|your)_\w++", report)
    own = [m for m in unknown if m in files or m in claimed or m.lower().split("_")[0] in built]
    if own:
        yield Lack(
            f"The code imports {_listed(own)}, which seems to be the reporter's own module or an "
            "extension built from another repository.",
            "Could you post one script that needs only released packages, with the code that "
            "matters copied into it?",
        )


def _listed(names: list[str]) -> str:
    shown = [f"`{name[:80]}`" for name in list(dict.fromkeys(names))[:8]]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _missing_code(tree: ast.Module, error: str, has_package: bool) -> Iterator[Lack]:
    names = names_of(tree)
    missing = [name for name in names.free[:100] if f"name '{name}'" not in error]
    if has_package or names.stars:
        # A job looks the others up in the package. A function is called; a variable is only passed.
        called = {dotted(node.func) for node in nodes_of(tree, ast.Call)}
        missing = [n for n in missing if _VARIABLE.fullmatch(n) and n not in called]
    for node in tree.body:
        if isinstance(node, ast.Assign) and literal(node.value) is ...:
            missing.append(dotted(node.targets[0]))
    if missing:
        yield Lack(
            f"The code uses {_listed(missing)}, which it never defines or imports.",
            "Could you post the whole script, with its imports and definitions?",
        )
    elif only_defines(tree) and (not error or isinstance(tree.body[-1], ast.FunctionDef)):
        yield Lack(
            "The code defines things but runs nothing.",
            "Could you post the call that shows the bug?",
        )


def _outside_data(tree: ast.Module, files: Collection[str], error: str) -> Iterator[Lack]:
    """The files that the script reads and never writes, and what it downloads."""
    # A dictionary's keys may name files that exist only in memory, as for a template loader.
    keys = [key for node in nodes_of(tree, ast.Dict) for key in node.keys]
    read, downloads, written = [], [], {*files, *(str(literal(key)) for key in keys)}
    for call in calls_in(tree):
        name, node = call.name[-200:], call.node
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        values = [*owner, *node.args, *keywords_of(node).values()]
        given = [text for value in values for text in call.constants.texts(value)[:1]]
        writes = any(re.fullmatch(r"[wax][bt+]*(?:[:|]\w*)?", text) for text in given[1:])
        if LOADS_FROM_HUB.fullmatch(name):
            # A job fetches what is named on the hub. Only a path can be missing.
            read += [text for text in given[:1] if not is_name(text)]
        elif _downloads(call):
            downloads.append((given or [name])[0])
        elif _READS.fullmatch(name) and not writes:
            read += given[:1]
        elif _FETCHES_URL.fullmatch(name):
            downloads += filter(_URL.match, given)
        elif call.method not in ("Path", "print"):
            written.update(text.removeprefix("./") for text in given)
    downloads += filter(_URL.match, read)
    outside = [text for text in read + downloads if text.removeprefix("./") not in written]
    paths = [text for text in outside if _PATH.fullmatch(text) and not text.startswith(_SYSTEM)]
    if paths := [path for path in paths if path not in error and path.split("/")[0] not in written]:
        yield Lack(
            f"The code reads {_listed(paths)}, which the report does not hold.",
            "Could you post a script that makes its own data and weights, or these files if they "
            "are not private?",
        )
    if fetched := [text for text in outside if text in downloads and not _PATH.fullmatch(text)]:
        yield Lack(
            f"The code downloads {_listed(fetched)}, and runs have no network.",
            "Could you post a script that needs no download, such as one with a small random model "
            "and made-up data?",
        )


def _downloads(call: Call) -> bool:
    weights = keywords_of(call.node).get("weights")
    has_weights = weights and not (isinstance(weights, ast.Constant) and weights.value is None)
    if has_weights and re.search(r"torchvision|keras\.applications", call.name):
        return True
    is_asked = call.flag("download") is True or call.flag("pretrained") is True
    return is_asked or bool(_FETCHES_BY_NAME.fullmatch(call.name[-200:]))


def _missing_scripts(script: str, files: Collection[str]) -> Iterator[Lack]:
    known = {*files, *shell.files_written(script)}
    started = re.findall(r"(?m)^[^\n\"']{0,200}? ([\w./-]++)(?<=\.py)(?=\s|$)", script)
    if missing := [path for path in started if path.removeprefix("./") not in known]:
        yield Lack(
            f"The commands run {_listed(missing)}, which the report does not hold.",
            "Could you post that code, cut down to one script that shows the bug?",
        )
