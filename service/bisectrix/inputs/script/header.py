"""Reads the options in a script's PEP 723 header, and merges them into its request."""

import re
import tomllib
from itertools import groupby
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bisectrix.inputs.options import check_door, parse_request
from bisectrix.inputs.script.typography import PLAIN
from bisectrix.model.cell import PLATFORM_AXES
from bisectrix.model.errors import BadInput
from bisectrix.model.request import Door, JobRequest

_COMMENT = re.compile(r"(?:#|//(?!/))[ \u00a0]?(.*)")
# xarray's issue form fills in `xarray[complete]@git+https://…`. It is taken from the index.
_FROM_GIT = re.compile(r" ?@ *git\+\S+")
# tomllib takes memory by the square of a key's depth.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?>[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){30}""")


def merge_header(request: JobRequest) -> JobRequest:
    """What the request itself says wins, option by option and name by name."""
    try:
        options = _options(_table(request.script))
        if not options:
            return request
        header = parse_request({**options, "script": "pass"}).model_dump(exclude_defaults=True)
    except BadInput as error:
        raise BadInput(f"In the script's header: {error}", "script") from None
    given = request.model_dump(exclude_defaults=True)
    named = {requirement_name(text) for text in request.with_}
    inherited = [text for text in header.get("with", []) if requirement_name(text) not in named]
    fixed = [axis for axis in PLATFORM_AXES if axis in given]
    axes = {name: values for name, values in header.get("axes", {}).items() if name not in fixed}
    return parse_request(
        {name: value for name, value in header.items() if name not in request.axes}
        | given
        | {
            "with": inherited + request.with_,
            "env": header.get("env", {}) | request.env,
            "axes": axes | request.axes,
        }
    )


def requirement_name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _table(script: str) -> dict[str, Any]:
    blocks = []
    comments = (_COMMENT.fullmatch(line) for line in script.split("\n"))
    for _, run in groupby(comments, key=bool):
        lines = [comment[1].rstrip() for comment in run if comment]
        if "/// script" in lines:
            lines = lines[lines.index("/// script") + 1 :]
            if "///" not in lines:
                raise BadInput("It is never closed. End it with a line that is '# ///'.")
            blocks.append("\n".join(lines[: lines.index("///")]))
    if len(blocks) > 1:
        raise BadInput("There are two '/// script' blocks. Keep one.")
    return _toml(blocks[0]) if blocks else {}


def _toml(text: str) -> dict[str, Any]:
    if len(text) > 20_000:
        raise BadInput("It is over 20,000 characters. Shorten it.")
    if _DEEP_KEY.search(text):
        raise BadInput("A key has too many dots. Shorten it.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if text.translate(PLAIN) != text:
            return _toml(text.translate(PLAIN))
        raise BadInput(f"It is not valid TOML: {error}. Text goes in quotes.") from None


def _options(table: dict[str, Any]) -> dict[str, object]:
    tools = table.get("tool", {})
    ours = tools.get("bisectrix", {}) if isinstance(tools, dict) else None
    if not isinstance(ours, dict):
        raise BadInput("tool.bisectrix is not a table. Start it with [tool.bisectrix].")
    if stray := sorted(table.keys() - {"tool", "dependencies", "requires-python"}):
        raise BadInput(
            f"{stray[0]!r} is neither dependencies nor requires-python. Options go below a "
            "[tool.bisectrix] line."
        )
    options = {key.replace("-", "_").rstrip("_"): value for key, value in ours.items()}
    check_door(options, Door.HEADER)
    requirements = []
    for part, key in ((table, "dependencies"), (options, "with"), (options, "dependencies")):
        if not isinstance(listed := part.pop(key, []), list):
            raise BadInput('Requirements are a list, as in dependencies = ["numpy<2"].')
        requirements += [_FROM_GIT.sub("", one) if isinstance(one, str) else one for one in listed]
    if requirements:
        options["with"] = requirements
    if "requires-python" in table:
        options.setdefault("requires_python", table["requires-python"])
    return options
