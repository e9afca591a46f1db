"""Where the templates, base tables and examples are, in a wheel and in a checkout."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from bisectrix.model.errors import BadInput
from bisectrix_runner.contract import SCRIPT_NAMES

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parents[1]

WEB = _ROOT / "web"
DOCKERFILES = _ROOT / "dockerfiles"
REPRODUCERS = _ROOT / "reproducers"
QUICKEST = "packaging-epoch-wildcard"  # the example that is listed first


@dataclass(frozen=True)
class Example:
    name: str
    title: str
    package: str
    path: Path
    options: dict[str, str]  # the script and its language; its header holds the rest

    @property
    def needs(self) -> str:
        """`small`, `torch`, `gpu` or `two gpus`."""
        return str(json.loads(self.path.with_name("answer.json").read_text())["needs"])


def examples() -> list[Example]:
    found = []
    for language, filename in SCRIPT_NAMES.items():
        for path in REPRODUCERS.glob(f"*/{filename}"):
            name, script = path.parent.name, path.read_text(encoding="utf-8")
            header = dict(re.findall(r'(?m)^(?:#|//) (\w+) = "(.*)"$', script))
            title, package = header.get("title", name), header.get("package", "")
            options = {"script": script, "language": language.value}
            found.append(Example(name, title, package, path, options))
    return sorted(found, key=lambda example: (example.name != QUICKEST, example.name))


def examples_named(names: list[str]) -> list[Example]:
    """Each name is an example's, what it needs, or `all`."""

    def names_of(example: Example) -> set[str]:
        return {"all", example.name, "gpu" if "gpu" in example.needs else example.needs}

    known = sorted({name for example in examples() for name in names_of(example)})
    if unknown := [name for name in names if name not in known]:
        raise BadInput(f"There is no reproducer {unknown[0]!r}. Choose from {', '.join(known)}.")
    return [example for example in examples() if names_of(example).intersection(names)]
